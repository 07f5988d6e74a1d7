//! The bounds on the operator's commands.

use std::time::Duration;

use super::{KIB, MIB};

/// One command on the admin socket may be this long.
pub const ADMIN_COMMAND_BYTES_MAX: u64 = 4 * KIB as u64;
/// The longest time that a command takes as an argument: a century.
pub const ADMIN_DURATION_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);
/// After this much silence, the command line says that the server is still working.
pub const ADMIN_PATIENCE: Duration = Duration::from_secs(5);
/// The server tries again at this interval when it cannot make its socket or accept on it.
pub const ADMIN_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A scrub looks this often whether the cores have taken in its checkpoint.
pub const ADMIN_CATCH_UP_PAUSE: Duration = Duration::from_millis(10);
/// There can be this many pins, and as many freezes. Each step of reaping passes over the pinned rooms.
pub const TARGETS_MAX: usize = 4096;
/// A command has at most this many calls under way. They share syncs, and delay no core for long.
pub const ADMIN_CALLS_MAX: usize = 256;
/// A command reads this many notes in one query. No checkpoint can empty SQLite's log during one.
pub const ADMIN_PAGE_NOTES: usize = 256;
/// A large removal goes in rounds, with a checkpoint after each, since a checkpoint writes new files
/// before it deletes the old. One round may rewrite half the free space, within these bounds.
pub const ROUND_BYTES_MIN: u64 = 256 * KIB as u64;
pub const ROUND_BYTES_MAX: u64 = 64 * MIB as u64;
/// A round counts this much more for each room or note, which is a block of a file or of the catalog.
pub const ROUND_ITEM_BYTES: u64 = 4 * KIB as u64;
