//! The handlers of the operations on notes.

mod keys;
mod read;
mod values;
mod write;

pub use keys::KeyStream;
pub(super) use keys::list;
pub(super) use read::read;
pub(super) use write::{delete, set};
