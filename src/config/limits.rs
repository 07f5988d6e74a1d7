//! Every fixed bound. The documents are rendered from these values.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Names and text.
pub const NAME_BYTES_MAX: usize = 48;
pub const MESSAGE_CHARS_MAX: usize = 4096;
pub const NOTE_CHARS_MAX: usize = 8192;
pub const TOPIC_CHARS_SHOWN: usize = 120;
pub const NONCE_DIGITS_MAX: usize = 19;
pub const WRITE_ID_BYTES_MAX: usize = 64;
/// A stored record: four bytes a code point at worst, and its other fields.
pub const RECORD_BYTES_MAX: usize = 4 * MESSAGE_CHARS_MAX + KIB;

// Pages.
pub const PAGE_MESSAGES_DEFAULT: usize = 50;
pub const PAGE_MESSAGES_MAX: usize = 200;
pub const PAGE_BYTES_MAX: usize = MIB;
pub const WRITE_REPLY_MESSAGES: usize = 20;
pub const PAGE_KEYS_DEFAULT: usize = 200;
pub const PAGE_KEYS_MAX: usize = 1000;
pub const WATCH_ROOMS_MAX: usize = 32;
pub const ENGAGEMENT_MESSAGES_MAX: usize = 200;
pub const ENGAGEMENT_BYTES_MAX: usize = 64 * KIB;

// What the server remembers.
pub const WRITE_ID_LIFETIME: Duration = Duration::from_secs(600);
pub const WRITE_ID_MESSAGES_MAX: u64 = 1000;
pub const REMEMBERED_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
pub const REMEMBERED_NAMES_PER_ROOM: u64 = 32;
/// Texts in the duplicate filter, all cores together. A flood past this makes it forget early.
pub const DUPLICATE_TEXTS_MAX: usize = 1 << 17;
pub const CLIENTS_MAX: usize = 1 << 17;
pub const HISTORY_INTERVAL: Duration = Duration::from_secs(300);
pub const HISTORY_LIFETIME: Duration = Duration::from_secs(30 * 3600);

// HTTP.
pub const REQUEST_LINE_BYTES_MAX: usize = 128 * KIB;
pub const HEADERS_MAX: usize = 48;
pub const HEADER_BYTES_MAX: usize = 8 * KIB;
pub const BODY_BYTES_MAX: usize = 256 * KIB;
pub const CHUNK_LINE_BYTES_MAX: usize = KIB;
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
pub const STALLED_REPLY_TIMEOUT: Duration = Duration::from_secs(30);
pub const STREAM_TIMEOUT: Duration = Duration::from_secs(300);
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

// Memory for requests and replies. A buffer up to the small size needs no share of the budget.
pub const BUFFER_BUDGET_BYTES: usize = 64 * MIB;
pub const SMALL_REQUEST_BYTES_MAX: usize = 16 * KIB;
pub const SMALL_REPLY_BYTES_MAX: usize = 32 * KIB;
pub const STREAM_CHUNK_BYTES: usize = 64 * KIB;

// Storage.
/// Journal space that a core keeps reserved ahead of its writes.
pub const JOURNAL_RESERVE_BYTES: u64 = 4 * MIB as u64;
/// What it keeps instead while the disk is full, for the deletions that make space.
pub const JOURNAL_SPARE_BYTES: u64 = 256 * KIB as u64;
pub const JOURNAL_SEGMENT_BYTES: u64 = 32 * MIB as u64;
/// Journal bytes, all cores together, at which a checkpoint starts early.
pub const CHECKPOINT_BYTES: u64 = 32 * MIB as u64;
/// Journal bytes, all cores together, at which writers wait for the checkpoint.
pub const CHECKPOINT_LAG_BYTES_MAX: u64 = 64 * MIB as u64;
/// A changed room or note stays in memory until it is saved, and takes more in the checkpoint: about this much.
pub const PINNED_ROOM_BYTES: u64 = 2 * KIB as u64;
pub const PINNED_NOTE_BYTES: u64 = KIB as u64 / 2;
/// Of those, the totals at which a checkpoint starts early, and at which writers wait for it.
pub const CHECKPOINT_PINNED_BYTES: u64 = 48 * MIB as u64;
pub const CHECKPOINT_PINNED_BYTES_MAX: u64 = 2 * CHECKPOINT_PINNED_BYTES;
/// Rings are trimmed by the checkpoint, so this is under the five seconds that trimming may lag.
pub const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);
/// Held in a file that a checkpoint deletes when the disk is full, since freeing space takes space. A small volume
/// gives a sixteenth of its size.
pub const BALLAST_BYTES_MAX: u64 = 128 * MIB as u64;
/// Rooms, notes or cache entries that one step of maintenance may touch on a core.
pub const MAINTENANCE_STEP_ITEMS: usize = 256;
