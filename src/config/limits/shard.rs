//! The bounds on what a shard keeps in memory, and on the work of one step.

use std::time::Duration;

use super::{KIB, NOTE_CHARS_MAX};

/// The most that one request journals: the largest note, and the small entries that go with it.
pub const WRITE_BYTES_MAX: u64 = (4 * NOTE_CHARS_MAX + KIB) as u64;
/// The most that one removal or one rule journals.
pub const REMOVAL_BYTES_MAX: u64 = 4 * KIB as u64;
/// The most that the subject and the terms of one rule hold together.
pub const RULE_BYTES_MAX: usize = 2 * KIB;

/// Rooms, notes or cache entries that one step of maintenance may touch on a core.
pub const MAINTENANCE_STEP_ITEMS: usize = 256;
/// Freeing a line costs far less than visiting a room, so one step may free this many.
pub const MAINTENANCE_STEP_LINES: usize = 16 * MAINTENANCE_STEP_ITEMS;
/// Cache entries looked at after each load. A load adds fewer, so eviction keeps up with loading.
pub const EVICTION_STEPS_A_LOAD: usize = 32;

/// A full cache keeps this many newly loaded rooms and notes on probation.
pub const CACHE_PROBATION_ENTRIES: usize = 256;
/// It remembers about this many keys that it has evicted.
pub const CACHE_GHOSTS: usize = 32_768;

/// A cached room keeps its last page if that has this many messages.
pub const KEPT_PAGE_MESSAGES_MIN: usize = 10;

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

/// A commit or a load that takes this long is slow. New writes are not numbered behind a slow commit.
pub const SLOW_DISK: Duration = Duration::from_millis(500);
/// A request that has waited this long for the disk gets 503, unless it is a numbered write.
pub const DISK_WAIT_MAX: Duration = Duration::from_secs(4);
/// `/readyz` fails while any write has waited this long for the journal.
pub const READY_WAIT_MAX: Duration = Duration::from_secs(3);

/// How much of a ring a search reads at a time.
pub const SEARCH_CHUNK_BYTES: u64 = 256 * KIB as u64;
/// A search of no more than this, all in memory, costs less than handing it to a reader thread.
pub const SEARCH_ON_CORE_BYTES_MAX: usize = 8 * KIB;

/// A scan waits this long before it looks again whether its last page has been dealt with.
pub const SCAN_PAUSE: Duration = Duration::from_millis(2);
/// A core deletes a cached note itself when its ttl ends. A scan leaves it this long to be saved.
pub const EXPIRY_SCAN_DELAY: Duration = Duration::from_secs(1);

/// How often the checkpoint thread looks whether the journals have grown enough for a checkpoint.
pub const CHECKPOINT_LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How soon a checkpoint that failed is tried again.
pub const CHECKPOINT_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The reader threads sleep on the disk, so there are at least this many, however few CPUs there are.
pub const READERS_MIN: usize = 4;
/// A reader sends its results in batches, which share the core's wake-up. A batch ends at this many
/// loads, or when its first has waited this long.
pub const READER_BATCH_LOADS_MAX: usize = 64;
pub const READER_BATCH_TIME_MAX: Duration = Duration::from_millis(1);
/// A load that takes this long has not found all its pages in memory.
pub const READER_SLOW_LOAD: Duration = Duration::from_micros(80);
/// Readers that are awake count as stuck once none has finished a load for this long, which is
/// longer than a core's turn on the same CPU.
pub const READER_STALL: Duration = Duration::from_millis(2);

/// A core remembers who sent its latest writes, in this many full blocks of this many writes each.
pub const SENDER_BLOCKS_MAX: usize = 128;
pub const SENDER_BLOCK_WRITES: usize = 1024;
/// One entry removes at most this many messages. A seq takes up to ten bytes of `REMOVAL_BYTES_MAX`.
pub const REMOVED_SEQS_MAX: usize = 256;
