//! The bounds on connections, their buffers, and the threads that serve them.

use std::time::Duration;

use super::{KIB, MIB};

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
