//! Everything that the client commands print. The instance may be anyone's, so nothing here relies
//! on its sweep to keep escape sequences from the terminal.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use crate::protocol::reply::{TextView, write_json};
use crate::protocol::{Style, is_swept};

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
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    write_json(value, &mut line);
    line.push(b'\n');
    io::stdout().write_all(&line)
}

/// Prints a reply as the server would have.
pub fn print_view(view: &impl TextView) -> io::Result<()> {
    print_lines(&line_of(|out| view.write_text(Style::Urls, out)))
}

/// Keeps line breaks and tabs, so any stranger's lines in `text` must be marked already.
pub fn print_lines(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", visible(text, &['\n', '\t']))
}

/// Returns what one of the server's renderings writes, without the end of its last line.
pub fn line_of(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes);
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned()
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
pub fn visible(text: &str, kept: &[char]) -> String {
    text.replace(|c| is_swept(c) && !kept.contains(&c), "\u{fffd}")
}
