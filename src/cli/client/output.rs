//! Everything that the client commands print. The instance may be anyone's, so nothing here relies
//! on its sweep to keep escape sequences from the terminal.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use crate::protocol::is_swept;

/// Writes to standard error. Later lines are indented, so none can pass for a notice of its own.
pub fn notify(text: &str) {
    let text = visible(text.trim_end(), &['\n']).replace('\n', "\n  ");
    // A closed standard error is no reason to stop the work.
    let _ = io::stderr().write_all(format!("technocore-chat: {text}\n").as_bytes());
}

pub fn print_line(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", visible(line, &[]))
}

/// Prints one line of JSON. Escaping more than JSON requires leaves its meaning exact.
pub fn print_json(value: &Value) -> io::Result<()> {
    let mut line = String::new();
    for c in value.to_string().chars() {
        if is_swept(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                line += &format!("\\u{unit:04x}");
            }
        } else {
            line.push(c);
        }
    }
    writeln!(io::stdout(), "{line}")
}

/// A file or a pipe gets the exact bytes. On a terminal even a CR could overwrite a line.
pub fn print_value(value: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        let shown = visible(&value.replace("\r\n", "\n"), &['\n', '\t']);
        writeln!(stdout, "{}", shown.strip_suffix('\n').unwrap_or(&shown))?;
    } else {
        stdout.write_all(value.as_bytes())?;
    }
    stdout.flush()
}

/// Replaces each control or invisible character with U+FFFD, except those in `kept`.
fn visible(text: &str, kept: &[char]) -> String {
    text.replace(|c| is_swept(c) && !kept.contains(&c), "\u{fffd}")
}
