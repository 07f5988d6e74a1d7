//! The bounds on journals, checkpoints and the tools that work on a data directory.

use std::time::Duration;

use super::{KIB, MIB, NOTE_CHARS_MAX, RULE_BYTES_MAX, WRITE_BYTES_MAX};

/// Journal space that a core keeps reserved ahead of its writes.
pub const JOURNAL_RESERVE_BYTES: u64 = 4 * MIB as u64;
/// What it keeps instead while the disk is full, for the deletions that make space.
pub const JOURNAL_SPARE_BYTES: u64 = 256 * KIB as u64;
/// Removals leave this much of that, so that the operator can still ban, freeze or remove a token.
pub const JOURNAL_RULES_BYTES: u64 = 32 * KIB as u64;
/// The most that one rule journals.
pub const RULE_ENTRY_BYTES_MAX: u64 = RULE_BYTES_MAX as u64 + 16;
/// The least reserve with which a core takes writes, as it has on a disk that is nearly full.
pub const JOURNAL_RESERVE_BYTES_MIN: u64 = JOURNAL_SPARE_BYTES + WRITE_BYTES_MAX;
/// The free space that must stand behind each unsaved byte. Saving one can take two in the catalog
/// and two in its log, and the ballast then grows by twice what the catalog has.
pub const FREE_BYTES_AN_UNSAVED_BYTE: u64 = 8;
pub const JOURNAL_SEGMENT_BYTES: u64 = 32 * MIB as u64;
/// A journal is read this much at a time, which takes about one piece of a checkpoint.
pub const JOURNAL_READ_BYTES: usize = 256 * KIB;
/// Journal bytes, all cores together, at which a checkpoint starts early.
pub const CHECKPOINT_BYTES: u64 = 32 * MIB as u64;
/// Journal bytes, all cores together, at which writers wait for the checkpoint.
pub const CHECKPOINT_LAG_BYTES_MAX: u64 = 2 * CHECKPOINT_BYTES;
/// A changed room or note stays in memory until it is saved, and takes more in the checkpoint: about this much.
pub const PINNED_ROOM_BYTES: u64 = 2 * KIB as u64;
pub const PINNED_NOTE_BYTES: u64 = KIB as u64 / 2;
/// Among this many notes, two that are overwritten or deleted seldom share a page, and each adds one to
/// SQLite's log. Each then counts for this much, which keeps that log within about 128 MiB.
pub const LARGE_STORE_NOTES: u64 = 500_000;
pub const PINNED_SCATTERED_NOTE_BYTES: u64 = 5 * PINNED_NOTE_BYTES;
/// Of those, the totals at which a checkpoint starts early, and at which writers wait for it.
pub const CHECKPOINT_PINNED_BYTES: u64 = 40 * MIB as u64;
pub const CHECKPOINT_PINNED_BYTES_MAX: u64 = 2 * CHECKPOINT_PINNED_BYTES;
/// The longest that a journal pauses between two commits, to slow writers to a checkpoint's pace.
pub const THROTTLE_PAUSE_MAX: Duration = Duration::from_millis(40);
/// What a checkpoint that starts early is taken to last, until one has been timed.
pub const CHECKPOINT_TIME_GUESS: Duration = Duration::from_secs(1);
/// After a checkpoint of this much pinned memory, what is free goes back to the kernel at once.
pub const CHECKPOINT_PURGED_BYTES_MIN: u64 = CHECKPOINT_PINNED_BYTES / 4;
/// Rings are trimmed by the checkpoint, so this is under the five seconds that trimming may lag.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);
/// A checkpoint that nobody waits for works for this long at a time, and then rests for this long.
pub const CHECKPOINT_PIECE: Duration = Duration::from_micros(100);
pub const CHECKPOINT_REST: Duration = Duration::from_micros(400);
/// After this long it rests no more, which leaves it time to end within those five seconds.
pub const CHECKPOINT_PACED_TIME_MAX: Duration = Duration::from_secs(1);
/// What the ballast holds beyond the needs of an erasure. It is for the last checkpoint, should
/// another program fill the disk.
pub const BALLAST_BASE_BYTES_MAX: u64 = 128 * MIB as u64;
/// The ballast holds only that base while the volume has this much more than a whole ballast. The space is
/// reviewed every few seconds, and no writer fills this much between two reviews.
pub const BALLAST_FAR_FROM_FULL_BYTES: u64 = 8 * 1024 * MIB as u64;
/// A small volume gives one part in this many to that.
pub const BALLAST_VOLUME_SHARE: u64 = 16;
/// The ballast grows and shrinks by at least this much.
pub const BALLAST_STEP_BYTES: u64 = MIB as u64;
/// Space is counted in blocks of this size.
pub const DISK_BLOCK_BYTES: u64 = 4 * KIB as u64;
/// Work on a whole ring reads and writes this much at a time, whatever the size of the room.
pub const RING_CHUNK_BYTES: usize = 256 * KIB;
/// The sizes of the slab's slots are the powers of two between these. Reading and checking the
/// largest costs about as much as opening a file.
pub const SLOT_BYTES_MIN: u64 = 256;
pub const SLOT_BYTES_MAX: u64 = 16 * KIB as u64;
/// What has been reaped and trimmed is summed up in the log at most this often.
pub const ATTRITION_LOG_INTERVAL: Duration = Duration::from_secs(60);
/// How often long work on a data directory says how far it has come.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// How far a restore moves a seq or a rev that is past the clock. The most keeps seqs below 2^53, which any JSON parser reads exactly.
pub const RESTORE_SKIP_DEFAULT: u64 = 1_000_000_000;
pub const RESTORE_SKIP_MAX: u64 = 1_000_000_000_000_000;
/// A checkpoint that writes more ring files than this syncs the whole volume instead, if it can.
pub const FILES_SYNCED_SINGLY_MAX: usize = 16;
/// SQLite's log is emptied after a checkpoint that leaves it longer than this.
pub const CATALOG_LOG_BYTES_MAX: u64 = 64 * MIB as u64;
/// The same while a backup copies the catalog. Emptying the log then makes the backup fail.
pub const CATALOG_LOG_HELD_BYTES_MAX: u64 = 1024 * MIB as u64;
/// How long emptying that log waits for the reads that use it. No checkpoint runs meanwhile.
pub const CATALOG_READERS_WAIT: Duration = Duration::from_secs(3);
/// How long any other use of the catalog waits for a lock.
pub const CATALOG_LOCK_WAIT: Duration = Duration::from_secs(30);
/// The locator's table is sized for no more notes than this, at 13 bytes each.
pub const LOCATOR_NOTES_MAX: u64 = 5_000_000;
/// A load that it cannot help reads this many keys for it, which takes as long as a few loads.
pub const LOCATOR_SCAN_KEYS: usize = 128;
/// Measuring the largest namespace takes at most one part in this many of the checkpoint thread's time.
pub const MEASURING_SHARE: u32 = 1000;
pub const MEASURING_INTERVAL_MIN: Duration = Duration::from_secs(1);
/// A step of a bisection reads this much first, which holds a usual record.
pub const RING_PROBE_BYTES: u64 = 2 * KIB as u64;
/// The first read for a page allows at least this much for each record.
pub const TYPICAL_RECORD_BYTES: u64 = 256;
/// No message's entry is this short, since its record alone is longer.
pub const MESSAGE_ENTRY_BYTES_MIN: u64 = 64;
/// A note with no rev gets one from its time. A wild time must not push all later revs out of range.
pub const BARE_NOTE_REV_MAX: u64 = 1 << 52;
/// Twice the longest note, so that a file which an import cuts here is still too long to be one.
pub const IMPORT_NOTE_BYTES_MAX: u64 = 2 * 4 * NOTE_CHARS_MAX as u64;
/// Far above any real seq or count, and far enough below SQLite's largest integer to go on counting.
pub const IMPORT_NUMBER_MAX: u64 = 1 << 53;
