//! What surrounds a tool's request: who makes the call, and how its result is presented.

use crate::protocol::request::Signer;
use crate::protocol::{BANNER, Name, Style};

/// What a transport adds to a call's arguments.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// For a `say` that names none.
    pub nick: Option<Name>,
    /// Only the stdio client ever has one.
    pub key: Option<&'a Signer>,
    /// For a signed write that names none.
    pub nonce: u64,
    pub wait_seconds_max: f64,
    /// A tool adds a parameter of its own accord only if the server has its extension.
    pub has_extension: &'a dyn Fn(&str) -> bool,
}

/// What the text of a reply is.
#[derive(Clone, Copy, Default)]
pub enum Content {
    /// The server's own lines, with any stranger's line marked.
    #[default]
    View,
    /// A listing of keys, which has no text at all if there are none.
    Keys,
    /// The banner, and then a note's value with no mark.
    Value,
    /// A note's value alone. Unless it is to be exact, its last line gets an end.
    BareValue { is_exact: bool },
}

pub struct Presentation {
    pub style: Style,
    pub content: Content,
    /// A line that says which arguments were ignored, or nothing.
    pub notice: String,
}

impl Presentation {
    /// Returns the result of the call, given the text of its reply.
    pub fn present(&self, text: String) -> String {
        let notice = &self.notice;
        match self.content {
            Content::Keys if text.trim().is_empty() => format!("(no notes to list)\n{notice}"),
            Content::View | Content::Keys => text + notice,
            // Whatever followed a value would pass for a part of it.
            Content::Value => format!("{notice}{text}"),
            Content::BareValue { is_exact } => {
                let end = if is_exact || text.ends_with('\n') {
                    ""
                } else {
                    "\n"
                };
                format!("{notice}{BANNER}\n\n{text}{end}")
            }
        }
    }
}
