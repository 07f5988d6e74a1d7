//! Logs: JSON lines on stderr, written by a thread of their own.

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};

use crate::config::limits::{LOG_BUFFERED_LINES_MAX, LOG_FLUSH_TIMEOUT};

/// Dropping the log flushes what is buffered.
pub struct Log {
    guard: Option<WorkerGuard>,
    pub dropped_lines: ErrorCounter,
}

pub fn start() -> Log {
    let builder = NonBlockingBuilder::default()
        .lossy(true)
        .buffered_lines_limit(LOG_BUFFERED_LINES_MAX);
    let (writer, guard) = builder.thread_name("log").finish(std::io::stderr());
    let log = Log {
        guard: Some(guard),
        dropped_lines: writer.error_counter(),
    };
    let lines = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false);
    lines.with_target(false).with_writer(writer).init();
    log
}

impl Drop for Log {
    /// The guard reports a stuck log on stdout, which may be the same stuck pipe, so the guard is
    /// dropped on a thread of its own, with a deadline.
    fn drop(&mut self) {
        let guard = self.guard.take();
        let (done, flushed) = crossbeam_channel::bounded::<()>(0);
        let _ = super::spawn("log-flush".into(), move || drop((guard, done)));
        let _ = flushed.recv_timeout(LOG_FLUSH_TIMEOUT);
    }
}
