//! The bounds of the binary as a client: `technocore-chat mcp`, and commands such as `say`.

use std::time::Duration;

use super::{KIB, MIB};

/// A client waits this long for a name to resolve, and as long again for a connection.
pub const CLIENT_CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// A client waits this long for an answer, on top of the wait that it asked for.
pub const CLIENT_ANSWER_TIME_MAX: Duration = Duration::from_secs(30);
/// The longest wait that a client asks for. An instance has its own cap, which is usually lower.
pub const CLIENT_WAIT_SECONDS_MAX: f64 = 3600.0;
/// This is far above a page, because an instance without `list-paging` sends a namespace whole.
pub const CLIENT_REPLY_BYTES_MAX: u64 = 32 * MIB as u64;
/// A client shows this much of an error page from something in front of the instance.
pub const CLIENT_FOREIGN_ERROR_CHARS_MAX: usize = 500;
/// The stdio client reads this far ahead of the calls that it has started.
pub const CLIENT_STDIN_BUFFER_BYTES: usize = 64 * KIB;
/// The pause before a request is sent for the second time.
pub const CLIENT_RETRY_PAUSE_MIN: Duration = Duration::from_millis(250);
