//! The rules by which ordinary notes serve as tasks, as reservations of paths, and as kept cursors.

mod cursors;
mod paths;
mod task;

pub use cursors::{Cursors, WatchCursor};
pub use paths::{Overlap, ReservedPath};
pub use task::{Needs, Obstacle, TASK_KEY_BYTES_MAX, TaskState, hold_key, task_of_hold};
