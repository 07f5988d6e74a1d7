//! Progress on stderr. Work that ends within the first interval prints nothing.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender};

const INTERVAL: Duration = Duration::from_secs(2);

/// Reports from a thread of its own until it is dropped, so that one long call into SQLite still shows life.
pub struct Progress {
    done: Arc<AtomicU64>,
    reporter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn start(activity: &'static str, total: Option<usize>) -> Self {
        let done = Arc::new(AtomicU64::new(0));
        let started = Instant::now();
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let seen = done.clone();
        let reporter = thread::spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let count = match (seen.load(Relaxed), total) {
                    (done, Some(total)) => format!(": {done} of {total}"),
                    (0, None) => String::new(),
                    (done, None) => format!(": {done}"),
                };
                // The work matters more than whoever stopped watching it.
                let _ = writeln!(
                    std::io::stderr(),
                    "{activity}{count} ({} s)",
                    started.elapsed().as_secs()
                );
            }
        });
        Self {
            done,
            reporter: Some((stop, reporter)),
        }
    }

    pub fn step(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, reporter)) = self.reporter.take() {
            drop(stop);
            let _ = reporter.join();
        }
    }
}
