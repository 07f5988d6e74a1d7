//! The bounds of the protocol: names, texts, pages, and what the server remembers.

use std::time::Duration;

use super::{KIB, MIB};

// Names and text.
pub const NAME_BYTES_MAX: usize = 48;
/// The length of an Ed25519 `did:key`, which is also the longest namespace.
pub const DID_BYTES: usize = 56;
/// An Ed25519 signature in unpadded base64url.
pub const SIGNATURE_CHARS: usize = 86;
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

/// The memory that a listing of all keys holds while it is streamed: one page of keys, and its text.
pub const KEY_STREAM_BYTES_RESERVED: usize = 256 * KIB;

// Notes for teamwork.
/// A note that keeps its line breaks is limited in bytes, and not in code points.
/// `CHAT_NOTE_BYTES` sets the limit, within these.
pub const NOTE_BYTES_MIN: usize = 32 * KIB;
pub const NOTE_BYTES_MAX: usize = MIB;
/// A listing with values shows this many code points of each in its text view.
pub const VALUE_CHARS_SHOWN: usize = 200;
/// Such a listing ends its page once it has read this much of values, however little it shows.
pub const VALUES_LOADED_BYTES_MAX: usize = 4 * MIB;
/// It asks for this many notes at once.
pub const VALUES_LOADED_TOGETHER: usize = 32;
/// Every rev is at most this, so that JavaScript reads it exactly.
pub const REV_MAX: u64 = (1 << 53) - 1;
/// A `ttl` may be this long even where idle notes are never deleted.
pub const NOTE_TTL_SECONDS_MAX: u64 = 10 * 365 * 86_400;
/// The nonce of a write to a key's note may differ this much from the server's clock.
pub const KEY_NONCE_WINDOW: Duration = Duration::from_secs(600);

// Searches and event streams.
/// The text of `q` may have this many code points.
pub const SEARCH_CHARS_MAX: usize = 256;
/// One request searches this much of the rooms' records, which is more than a default ring.
pub const SEARCH_BYTES_MAX: usize = 16 * MIB;
/// A search of `/rooms` looks at this many names on each core, and the next page goes on from there.
pub const ROOM_NAMES_SEARCHED_MAX: usize = 2048;
/// An event stream ends after this long, and its client reconnects.
pub const EVENT_STREAM_LIFETIME: Duration = Duration::from_secs(3600);
/// A silent event stream gets a comment this often, so that no proxy takes it for dead.
pub const EVENT_SILENCE_MAX: Duration = Duration::from_secs(15);
/// An event stream pays one more read each time that it has sent this much.
pub const EVENT_BYTES_PER_READ: usize = MIB;
/// An event stream reads this many bytes of records at a time, and adds at most as many in ids.
pub const EVENT_PIECE_BYTES: usize = 16 * KIB;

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
