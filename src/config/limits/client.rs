//! The bounds of the binary as a client: `technocore-chat mcp`, and commands such as `say`.

use std::time::Duration;

use super::{EVENT_SILENCE_MAX, KIB, MIB, WRITE_ID_LIFETIME};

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
/// The pause before a request is sent for the second time. A command doubles it for each later try.
pub const CLIENT_RETRY_PAUSE_MIN: Duration = Duration::from_millis(250);
/// No pause is doubled beyond this. An instance can ask for a longer one.
pub const CLIENT_RETRY_PAUSE_MAX: Duration = Duration::from_secs(5);
/// A command repeats a request this often after no answer or a 503, which outlasts a restart.
pub const CLIENT_FAULT_RETRIES_MAX: u32 = 4;
/// A command starts no try later than this, so that the instance still knows a message's id.
pub const CLIENT_RETRY_TIME_MAX: Duration = Duration::from_secs(WRITE_ID_LIFETIME.as_secs() / 2);
/// A command that loses a race for a nonce pauses for about this long, and longer each time.
pub const CLIENT_NONCE_PAUSE_MIN: Duration = Duration::from_millis(100);
/// `get --wait` asks for this long a wait each time, which is below most proxies' timeouts.
pub const CLIENT_POLL_SECONDS: f64 = 50.0;
/// `take --wait` asks for this long a wait while others work, and so sees the board's end at most this late.
pub const CLIENT_BOARD_POLL_SECONDS: f64 = 10.0;
/// `get --wait` starts its polls at least this far apart, in case the instance does not hold them.
pub const CLIENT_POLL_SPACING_MIN: Duration = Duration::from_secs(1);
/// A stream that has missed three of its comments is taken for broken.
pub const CLIENT_STREAM_SILENCE_MAX: Duration = EVENT_SILENCE_MAX.saturating_mul(3);
/// A stream is taken for broken at an event of this size, which is far above any message.
pub const CLIENT_EVENT_BYTES_MAX: u64 = MIB as u64;
/// `tail` holds a room's newest messages in memory until it has found the oldest one to print.
pub const CLIENT_TAIL_MESSAGES_MAX: u64 = 10_000;

// Running a command.
/// The lease of `lock` lasts this long without a renewal, unless `--ttl` says otherwise.
pub const CLIENT_LOCK_SECONDS_DEFAULT: u64 = 60;
/// A command that must stop has at most this long between SIGTERM and SIGKILL.
pub const CLIENT_STOP_GRACE_MAX: Duration = Duration::from_secs(10);
/// A running command, its lease and the signals are looked at this often.
pub const CLIENT_CHILD_CHECK_PERIOD: Duration = Duration::from_millis(20);

// The inbox.
/// `inbox --exec` pauses this long after a command's first failure, and twice as long after each next.
pub const CLIENT_EXEC_PAUSE_MIN: Duration = Duration::from_secs(1);
pub const CLIENT_EXEC_PAUSE_MAX: Duration = Duration::from_secs(60);
/// A coding tool stands still while its hook runs, so a hook gives up on an answer after this long.
pub const CLIENT_HOOK_ANSWER_TIME_MAX: Duration = Duration::from_secs(5);
/// Claude Code cuts a hook's text at 10,000 UTF-16 units. This leaves some for the banner and a footer.
pub const CLIENT_HOOK_TEXT_UNITS_MAX: usize = 9500;
/// A hook shows this many changed notes. With more, it says to list their namespaces.
pub const CLIENT_HOOK_NOTES_MAX: usize = 16;
