//! Logs: JSON lines on stderr, written by a thread of their own.

use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};

/// Past this many waiting lines new ones are dropped, so that a slow reader of the log stalls no core.
const BUFFERED_LINES_MAX: usize = 16_384;
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_millis(300);

/// Dropping it flushes what is buffered.
pub struct Log {
    guard: Option<WorkerGuard>,
    pub dropped_lines: ErrorCounter,
}

pub fn start() -> Log {
    let builder = NonBlockingBuilder::default()
        .lossy(true)
        .buffered_lines_limit(BUFFERED_LINES_MAX);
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
    /// The guard reports a stuck log on stdout, which may be the same stuck pipe, so it gets a thread and a deadline.
    fn drop(&mut self) {
        let guard = self.guard.take();
        let (done, flushed) = crossbeam_channel::bounded::<()>(0);
        let _ = super::spawn("log-flush".into(), move || drop((guard, done)));
        let _ = flushed.recv_timeout(LAST_FLUSH_TIMEOUT);
    }
}
