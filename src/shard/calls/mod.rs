//! Everything that can be asked of a shard, with one file for each family of calls.

mod erase;
mod export;
mod keys;
mod listing;
mod note_writes;
mod notes;
mod ownership;
mod post;
mod read;
mod reap;
mod reserve;
mod rules;
mod search;
mod senders;
mod take;
mod watch;

pub use crate::protocol::request::Condition;
pub use erase::{DropBefore, EraseNote, PurgeIfUnchanged, PurgeRoom, Redact, RemoveMessages};
pub use export::{Export, OpenExport, ReadExportBytes};
pub use keys::{ListKeyChanges, ListKeys};
pub use listing::{Details, ListRooms, ListRoomsWithin, RoomList, RoomOrder, Summarize};
pub use notes::{DeleteNote, ReadNote, SetNote, Written};
pub use post::Post;
pub use read::Read;
pub use reap::{ForgetName, ReapNote, ReapRoom, ScanReceipt};
pub use reserve::Reserve;
pub use rules::{SetRule, TargetExists};
pub use search::{Matches, Search};
pub use senders::{CopySenders, Traced};
pub use take::{HeldTask, Take, Taken};
pub use watch::{KeepCursors, NoteChanges, WatchNotes};
