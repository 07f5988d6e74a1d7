//! The parts of one checkpoint: fold the journals into net changes, write the ring files, update the catalog.

mod changes;
mod files;
mod rows;

pub(super) use changes::Changes;
pub use files::RingUpdate;
pub(super) use files::RingWriter;
pub(super) use rows::write_rows;
