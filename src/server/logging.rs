//! Logs: JSON lines on stderr, written by a thread of their own.

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// Past this many waiting lines new ones are dropped, so that a slow reader of the log stalls no core.
const BUFFERED_LINES_MAX: usize = 16_384;

/// Dropping the guard flushes what is buffered.
pub fn start() -> WorkerGuard {
    let builder = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(BUFFERED_LINES_MAX);
    let (writer, guard) = builder.thread_name("log").finish(std::io::stderr());
    let lines = tracing_subscriber::fmt().json().flatten_event(true).with_current_span(false).with_span_list(false);
    lines.with_target(false).with_writer(writer).init();
    guard
}
