//! The bounds on watching notes, taking tasks and reserving paths.

use super::{KIB, MIB};

// Watching notes.
/// One request watches this many namespaces.
pub const WATCH_NAMESPACES_MAX: usize = 8;
/// A namespace's log remembers this many changed notes. A watcher who is further behind gets a reset.
pub const CHANGE_LOG_NOTES_MAX: usize = 4096;
/// A core keeps this many logs, besides those that have waiters.
pub const CHANGE_LOGS_A_CORE_MAX: usize = 16_384;
/// All of a core's logs together remember this many changed notes, at about 200 bytes each.
pub const CHANGED_NOTES_A_CORE_MAX: usize = 65_536;

// Taking tasks.
/// A hold lasts this long, unless its request has a `ttl`.
pub const HOLD_SECONDS_DEFAULT: u64 = 300;
/// The keys that one task needs may take this much. A task with more counts as blocked.
pub const TASK_NEEDS_BYTES_MAX: usize = 4 * KIB;
/// Under a prefix, held tasks and blocked tasks are each counted one by one, up to this many.
pub const TASKS_COUNTED_MAX: usize = 10_000;
/// A reply with no task names this many blocked tasks, and this many needs of each.
pub const BLOCKED_TASKS_SHOWN: usize = 5;
pub const NEEDS_SHOWN: usize = 8;
/// A take that must load its task also loads this many of the next, for the takes that follow.
pub const TASKS_LOADED_AHEAD: usize = 64;
/// It loads no more of them once it has read this much.
pub const TASK_BYTES_LOADED_AHEAD_MAX: usize = MIB;

// Reserving paths.
/// One note reserves this many paths, each of up to this length, in a value of up to this size.
pub const RESERVED_PATHS_MAX: usize = 256;
pub const PATH_BYTES_MAX: usize = KIB;
pub const PATH_LIST_BYTES_MAX: usize = 32 * KIB;
/// `if_free` works in a namespace of up to this many notes.
pub const RESERVING_NOTES_MAX: u64 = 1024;
/// A refusal names this many overlaps.
pub const OVERLAPS_SHOWN: usize = 256;

// The index behind both.
/// One load for an index brings this many notes, and ends early once it has this much of values.
pub const INDEX_PAGE_NOTES_MAX: usize = 128;
pub const INDEX_PAGE_BYTES_MAX: usize = 32 * KIB;
/// An index does about this many lookups to catch up, and then lets the core serve others.
pub const INDEX_STEP_LOOKUPS_MAX: usize = 2048;
