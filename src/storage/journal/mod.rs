//! The journals: one stream of checksummed frames for each core of each run, cut into segment files.

mod entry;
pub mod frame;
mod position;
mod segments;
mod writer;

pub use entry::{Deletion, Entry, Message, Removal, RuleKind, Signer};
pub use position::LogPosition;
pub use segments::{Segment, Stream, StreamId, list_streams};
pub use writer::{Batch, BatchNumber, Grant, Journal, JournalStatus, Mark, REPLAYED_BATCH};
