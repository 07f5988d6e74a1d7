//! The rules by which ordinary notes serve as tasks, as reservations of paths, and as kept cursors.

mod cursors;
mod paths;
mod refusals;
mod task;

pub use cursors::{Cursors, WatchCursor};
pub use paths::{Overlap, ReservedPath};
pub use task::{Needs, Obstacle, TaskState, hold_key, task_of_hold};
