//! The bounds on the operator's commands.

use std::time::Duration;

use super::KIB;

/// One command on the admin socket may be this long.
pub const ADMIN_COMMAND_BYTES_MAX: u64 = 4 * KIB as u64;
/// The longest time that a command takes as an argument: a century.
pub const ADMIN_DURATION_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);
/// After this much silence, the command line says that the server is still working.
pub const ADMIN_PATIENCE: Duration = Duration::from_secs(5);
/// The server tries again at this interval when it cannot make its socket or accept on it.
pub const ADMIN_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A scrub looks this often whether the cores have taken in its checkpoint.
pub const ADMIN_CATCH_UP_PAUSE: Duration = Duration::from_millis(10);
