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

// Routes.
/// The parameters that one operation of the table may list for its query.
pub const QUERY_PARAMETERS_MAX: usize = 12;
/// A disk that has taken this long over one commit is not storing writes, and `/readyz` says so.
pub const COMMIT_STALL_TIMEOUT: Duration = Duration::from_secs(10);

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
