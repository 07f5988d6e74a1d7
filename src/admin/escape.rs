//! Making strangers' text safe to print.
//!
//! The sweep is not enough: a note can keep line breaks and tabs, and imported data can hold
//! anything. So whatever the sweep would take, such as an escape or a change of direction, is spelt out.

use std::fmt::Write;

use crate::protocol::is_swept;

pub(super) fn escape_line(line: &str, out: &mut String) {
    for c in line.chars() {
        if is_swept(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
}

/// Compact JSON has such code points only in its strings, where the escape means the same.
pub(super) fn escape_json(json: &str, out: &mut String) {
    for c in json.chars() {
        if !is_swept(c) {
            out.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            write!(out, "\\u{unit:04x}").expect("writing to memory cannot fail");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}\u{e0041} 한";

    #[test]
    fn a_line_holds_no_control() {
        let mut line = String::new();
        escape_line(HOSTILE, &mut line);
        assert_eq!(line, r"\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}\u{e0041} 한");
    }

    #[test]
    fn json_holds_no_control_and_means_the_same() {
        let mut json = String::new();
        escape_json(&serde_json::to_string(HOSTILE).unwrap(), &mut json);
        assert_eq!(json, r#""\u001b[2J\r\n\u007f\u009b\u202e\udb40\udc41 한""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
