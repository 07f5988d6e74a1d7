//! The bounds on connections, their buffers, the threads that serve them, and the settings.

use std::time::Duration;

use super::{KIB, MIB};

// The size of a request.
/// A write by GET carries its text in the URL, at up to twelve bytes a code point.
pub const REQUEST_LINE_BYTES_MAX: usize = 128 * KIB;
/// A request may have this many header lines.
pub const HEADERS_MAX: usize = 48;
/// All header lines together may take this much, and so may a chunked body's trailer.
pub const HEADER_BYTES_MAX: usize = 8 * KIB;
/// A body may be this large, not counting the framing of its chunks.
pub const BODY_BYTES_MAX: usize = 256 * KIB;
/// A body that may hold a note can also be this many times a note's size, for JSON's escapes.
pub const NOTE_BODY_FACTOR: usize = 2;
/// A chunk's size line, or one line of a trailer, may be this long.
pub const CHUNK_LINE_BYTES_MAX: usize = KIB;
/// A `Host` that is longer than any DNS name is not echoed in documents.
pub const HOST_BYTES_MAX: usize = 253;

// Timeouts.
/// A request's head must arrive within this time of its first byte.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// A request's body must arrive within this time of the end of its head.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection on which no request begins for this long is closed.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// A reply is abandoned when the client takes none of it for this long.
pub const STALLED_REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// A large reply that is held in memory is abandoned after this long, however steadily it is read.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// A streamed reply is abandoned after this long, however steadily it is read.
pub const STREAM_TIMEOUT: Duration = Duration::from_secs(300);
/// After its last reply, a connection discards input for this long before it closes.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// A stop may take this long.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// A process that must exit at once gives its log this long to write the reason.
pub const LAST_WORDS_TIME: Duration = Duration::from_millis(100);
/// At a stop, an idle connection stays open this long, since a request may be on its way. The
/// shipped nginx.conf gives up its idle connections sooner, and so never sends on a closed one.
pub const STOP_GRACE_IDLE: Duration = Duration::from_millis(300);
/// At a stop, any other connection has this long to finish what it is sending or receiving.
pub const STOP_GRACE_BUSY: Duration = Duration::from_secs(2);
/// A core looks for overdue connections this often, so a timeout can be this late.
pub const TIMEOUT_SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// A held request whose connection cannot be read any further is checked for a hang-up this often.
pub const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A request that has run for this long is dropped if its client has hung up. A quicker one is
/// answered, since some clients close their sending half as soon as the request is out.
pub const ABANDONED_REQUEST_AGE: Duration = Duration::from_secs(3);

// The connection cap.
/// A client with more than the cap divided by this loses its connections before any other does.
pub const CLIENT_CONNECTIONS_DIVISOR: usize = 8;
/// A new connection has this long to send its first byte before it may be closed for another.
pub const NEWCOMER_GRACE: Duration = Duration::from_millis(100);
/// A request that has run for this long may be dropped, if no other connection can be closed.
pub const STALLED_REQUEST_AGE: Duration = Duration::from_secs(1);
/// A newcomer waits this long for a place before it is closed itself.
pub const ACCEPT_WAIT_MAX: Duration = Duration::from_millis(1200);
/// The acceptor tries again at this interval while it has no place or no descriptor.
pub const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(2);

// The kernel's memory for one socket. Linux doubles the two buffer sizes for its own bookkeeping.
/// The kernel takes this much from a client ahead of the server's reads.
pub const SOCKET_RECEIVE_BYTES: usize = 64 * KIB;
/// This much of a reply may be on its way and not yet acknowledged.
pub const SOCKET_SEND_BYTES: usize = 128 * KIB;
/// The kernel takes no more of a reply while this much waits for the client's window to open.
pub const SOCKET_UNSENT_BYTES_MAX: u32 = 16 * 1024;

// Memory for requests and replies.
/// All large requests and replies together may hold this much memory.
pub const BUFFER_BUDGET_BYTES: usize = 64 * MIB;
/// Only the replies of writes may go past this, so that readers who stall cannot stop a write.
pub const BUFFER_BUDGET_READS_BYTES: usize = BUFFER_BUDGET_BYTES / 4 * 3;
/// Requests may hold this much, so that uploads which stall cannot stop a large read.
pub const BUFFER_BUDGET_REQUESTS_BYTES: usize = BUFFER_BUDGET_BYTES / 2;
/// Pages in flight are counted in this many accounts, so that two clients rarely share one. The
/// number is prime, because clients are numbered by their addresses in memory.
pub const PAGE_ACCOUNTS: u16 = 1021;
/// A request up to this size needs no share of the budget.
pub const SMALL_REQUEST_BYTES_MAX: usize = 16 * KIB;
/// A reply up to this size needs no share of the budget.
pub const SMALL_REPLY_BYTES_MAX: usize = 32 * KIB;
/// Large replies are looked up by this many of their first bytes, to find one that they can share.
pub const SHARED_BODY_KEY_BYTES: usize = 512;
/// A streamed reply is read and sent in pieces of about this size.
pub const STREAM_CHUNK_BYTES: usize = 64 * KIB;

// One connection's buffers.
/// The input buffer starts at this size, which holds most requests whole.
pub const INPUT_BYTES_MIN: usize = 384;
/// An input buffer that has grown keeps up to this size, which saves a read on the next request.
pub const INPUT_KEPT_BYTES_MAX: usize = 2 * KIB;
/// Replies to pipelined requests are sent together, as soon as there is this much of them.
pub const OUTPUT_GATHERED_BYTES_MAX: usize = 8 * KIB;
/// A client may send this much behind a held request before the rest is left in the socket.
pub const EARLY_INPUT_BYTES_MAX: usize = 4 * KIB;
/// Every held request has a read of this size pending. It is small, as it mostly sees a hang-up.
pub const READ_AHEAD_BYTES: usize = 32;

// The work of one step.
/// A connection that has had its core for this long lets the others run before its next step.
pub const TURN_TIME_MAX: Duration = Duration::from_millis(1);
/// A core checks this many signatures, and then serves whatever else has become ready.
pub const SIGNATURES_IN_A_ROW_MAX: usize = 1;
/// While signatures wait to be checked, a core closes a batch only this often. More writes are sure
/// to come, and a commit costs as much as checking several signatures. But a read waits behind the
/// replies of a whole batch.
pub const SIGNED_BATCH_INTERVAL: Duration = Duration::from_micros(1500);
/// Signers' keys that are kept ready for use. Each takes about 400 bytes.
pub const KNOWN_KEYS_MAX: usize = 32_768;
/// The acceptor takes this many connections before it looks for a signal again.
pub const ACCEPTS_IN_A_ROW_MAX: usize = 64;
/// At the connection cap, one search finds this many to close, so that a flood costs few searches.
pub const EVICTION_CANDIDATES_MAX: usize = 256;
/// Each core's io_uring has a submission queue of this length.
pub const IO_URING_ENTRIES: u32 = 1024;

// File descriptors that connections may not use, so that storage always has some.
/// This many are kept for the process as a whole.
pub const PROCESS_DESCRIPTORS: u64 = 64;
/// This many more are kept for each core.
pub const CORE_DESCRIPTORS: u64 = 12;
/// An export holds a file open, and the buffer budget admits at most this many large ones.
pub const EXPORT_DESCRIPTORS_MAX: u64 = (BUFFER_BUDGET_BYTES / STREAM_CHUNK_BYTES) as u64;

// The log.
/// Past this many waiting lines new ones are dropped, so that a slow reader stalls no core.
pub const LOG_BUFFERED_LINES_MAX: usize = 16_384;
/// At exit, the waiting lines have this long to be written.
pub const LOG_FLUSH_TIMEOUT: Duration = Duration::from_millis(300);

// Rate limits.
/// A bucket forgives this much difference between the moments at which two cores read the clock.
pub const BUCKET_CLOCK_SKEW_NANOS_MAX: u64 = 10_000_000;
/// A client whose buckets are full is forgotten when it has made no request for this long.
pub const QUIET_CLIENT_LIFETIME: Duration = Duration::from_secs(60);

// Core time for requests that spend no token, such as documents, pings and refusals.
/// Each read that a client may make in a minute also gives it this much time in that minute.
pub const UNPAID_TIME_PER_READ: Duration = Duration::from_millis(100);
/// However low `CHAT_RATE_READ` is, a client may have this much time in a minute.
pub const UNPAID_TIME_MIN: Duration = Duration::from_secs(12);
/// A client may be this far ahead of its allowance before its requests wait.
pub const UNPAID_LEAD_MAX: Duration = Duration::from_millis(100);
/// A request counts for this much more than its handler took, which stands for its system calls.
pub const UNPAID_REQUEST_TIME: Duration = Duration::from_micros(20);
/// Each KiB that it received or sent counts for this much.
pub const UNPAID_KIB_TIME: Duration = Duration::from_micros(1);
/// A handler counts for this much at most, since a slower one was waiting rather than working.
pub const UNPAID_HANDLER_TIME_MAX: Duration = Duration::from_millis(5);
/// A request that waits is this much work ahead of the next, so that they do not all wake at once.
pub const UNPAID_PAUSE_SPACING: Duration = Duration::from_micros(100);
/// A body for `/mcp` up to this size is parsed for no token.
pub const MCP_FREE_BODY_BYTES_MAX: usize = 8 * KIB;
/// A larger one costs one read for each piece of this size.
pub const MCP_BODY_BYTES_PER_READ: usize = 16 * KIB;
/// A batch of JSON-RPC messages holds at most this many.
pub const MCP_BATCH_MESSAGES_MAX: usize = 16;
/// A result names this many of the arguments that its tool does not have.
pub const MCP_IGNORED_NAMED_MAX: usize = 8;
/// Once a batch's reply is this long, the tool calls that remain are not run.
pub const MCP_BATCH_REPLY_BYTES_MAX: usize = super::PAGE_BYTES_MAX;
/// A tool that waits does so for this long, unless the call says otherwise.
pub const MCP_WAIT_SECONDS_DEFAULT: f64 = 10.0;
/// A client may keep a list this long. The lists change only with the binary.
pub const MCP_LIST_FRESH_MS: u64 = 300_000;

// The operator's tokens.
/// A token's secret has this many random bytes.
pub const TOKEN_RANDOM_BYTES: usize = 20;
/// This many tokens may exist at once.
pub const TOKENS_MAX: usize = 10_000;
/// Each of a token's budgets may be this large.
pub const TOKEN_BUDGET_MAX: u64 = 1_000_000_000;
/// A scope has at most this many patterns. The longest of them still fit in `RULE_BYTES_MAX`.
pub const SCOPE_PATTERNS_MAX: usize = 24;

// Settings.
/// This is far above any real setting, and low enough that sums and small multiples fit 64 bits.
pub const SETTING_INTEGER_MAX: i128 = 1_000_000_000_000_000;
/// A total of rooms' bytes that is more than any disk holds, and so stands for no limit.
pub const ROOM_BYTES_UNLIMITED: u64 = SETTING_INTEGER_MAX as u64;
/// `CHAT_CORES` may be this large.
pub const SETTING_CORES_MAX: i64 = 1024;
/// A larger `CHAT_MAX_WAIT` is lowered to this, so that a deadline cannot overflow.
pub const SETTING_WAIT_SECONDS_MAX: f64 = 1e9;
/// A reap may be late by a tenth of its period, and never by more than this.
pub const REAP_SLACK_SECONDS_MAX: u64 = 600;

/// Every held poll keeps its handler's state, so ten thousand of them show each byte of it.
pub const HELD_POLL_BYTES_MAX: usize = 896;
