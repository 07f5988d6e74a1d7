//! The handlers of the operations on notes.

mod keys;
mod read;
mod take;
mod values;
mod write;

pub use keys::KeyStream;
pub(super) use keys::list;
pub(super) use read::read;
pub(super) use take::take;
pub(super) use write::{delete, set};
