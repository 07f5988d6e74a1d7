//! The journals: one stream of checksummed frames for each core of each run, cut into segment files.

mod encoding;
mod entry;
pub mod frame;
mod position;
mod segments;
mod status;
mod throttle;
mod writer;

pub use encoding::{Deletion, Removal, RuleKind};
pub use entry::{Entry, MessageEntry, Signer};
pub use position::LogPosition;
pub use segments::{SegmentFile, StreamId, Stretch, list_streams};
pub use status::{JournalMark, JournalStatus};
pub use throttle::Throttle;
pub use writer::{Batch, BatchNumber, Grant, Journal, REPLAYED_BATCH};
