//! The bounds on what a shard keeps in memory, and on the work of one step.

use std::time::Duration;

use super::{KIB, NOTE_CHARS_MAX};

/// A key note's nonce is a time, and must be this close to the server's clock.
pub const KEY_NONCE_WINDOW: Duration = Duration::from_secs(600);

/// The most that one request journals: the largest note, and the small entries that go with it.
pub const WRITE_BYTES_MAX: u64 = (4 * NOTE_CHARS_MAX + KIB) as u64;
/// The most that one removal or one rule journals.
pub const REMOVAL_BYTES_MAX: u64 = 4 * KIB as u64;

/// Rooms, notes or cache entries that one step of maintenance may touch on a core.
pub const MAINTENANCE_STEP_ITEMS: usize = 256;
/// Freeing a line costs far less than visiting a room, so one step may free this many.
pub const MAINTENANCE_STEP_LINES: usize = 16 * MAINTENANCE_STEP_ITEMS;
/// Cache entries looked at after each load. A load adds fewer, so eviction keeps up with loading.
pub const EVICTION_STEPS_A_LOAD: usize = 32;

/// With very many cores, each one's duplicate filter still remembers this many texts.
pub const DUPLICATE_TEXTS_A_CORE_MIN: usize = 8192;
/// A room that this many keys have written to since it was cached loads all its nonces at once.
pub const NONCE_LOOKUPS_MAX: usize = 16;
/// How many of an ephemeral room's coming expiries one load brings, and how much it reads for them.
pub const EXPIRIES_LOADED_MAX: usize = 256;
pub const EXPIRY_BYTES_LOADED_MAX: usize = 64 * KIB;

/// Rows that one scan of the catalog looks at. Their owners answer before the next scan begins.
pub const SCAN_PAGE_ROWS_MAX: usize = 256;
/// Remembered names that are offered for forgetting after one checkpoint.
pub const FORGOTTEN_NAMES_MAX: usize = 32_768;
