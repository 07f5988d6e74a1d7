//! What the server answers. A reply is a value, and its text, its JSON and a tool's result are
//! renderings of it.
//!
//! The fields of a reply are its JSON keys, in wire order, and their doc comments are what OpenAPI
//! says of them. A field that serde skips shows only in the text.

mod hint;
mod json;
mod listing;
mod notes;
mod notices;
mod rights;
mod rooms;
mod tasks;
mod units;
mod watch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use hint::{Destination, Hint};
pub use json::{Rendered, write_json};
pub use listing::{Engagement, NoteTotals, RoomList, RoomRow, Untrusted};
pub use notes::{KeyList, NoteDeleted, NoteState, NoteWritten};
pub use notices::{Budget, WaitOutcome, WaiterLimit, Warning};
pub use rights::Rights;
pub use rooms::{Footer, Message, Posted, RoomPage, Shown};
pub use tasks::{Assignment, BlockedTask};
pub use units::shorten;
pub use watch::{NamespacePosition, WatchPage};

use super::Style;

/// What has a text view.
pub trait TextView {
    fn write_text(&self, style: Style, out: &mut Vec<u8>);
}

/// What one operation found or did, and what any reply can add to that.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Reply")]
pub struct Reply<T> {
    /// This host is cut off from its cluster, so newer messages may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    #[serde(flatten)]
    pub content: T,
    /// The signs that a stored write is not what its sender meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// After a wait that brought nothing: false if the server was too busy to hold it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<bool>")]
    pub wait_held: Option<WaitOutcome>,
}

impl<T: TextView> TextView for Reply<T> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        self.content.write_text(style, out);
        for warning in &self.warnings {
            push_all(out, ["# warning: ", warning.words(style), "\n"]);
        }
        if let Some(wait) = &self.wait_held {
            wait.write_text(style, out);
        }
        if let Some(budget) = &self.budget {
            budget.write_text(style, out);
        }
        if self.stale {
            push_all(
                out,
                [
                    "# stale: this host is cut off from its cluster, so newer messages may be missing\n",
                ],
            );
        }
    }
}

/// Most parts are constants, whose copies are single instructions once this is inlined and unrolled.
#[inline(always)]
pub fn push_all<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    for part in parts {
        out.extend_from_slice(part.as_bytes());
    }
}
