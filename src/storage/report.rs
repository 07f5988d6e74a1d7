//! How long work on a data directory speaks to the operator. The caller decides where the words go.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::config::limits::PROGRESS_INTERVAL;

#[derive(Clone, Copy)]
pub struct Report {
    /// Takes a finding or a remedy. It can hold an unlisted name, so it must not go to a log.
    pub on_line: fn(&str) -> io::Result<()>,
    pub on_progress: fn(&str),
}

impl Report {
    pub fn say(&self, line: impl Display) -> io::Result<()> {
        (self.on_line)(&line.to_string())
    }

    pub fn progress(&self, activity: &'static str, total: Option<usize>) -> Ticker {
        Ticker::start(activity, total, self.on_progress)
    }
}

/// Reports on one activity until it is dropped. Work that ends within one interval reports nothing.
///
/// It has a thread of its own, so that one long call into SQLite still shows life.
pub struct Ticker {
    done: Arc<AtomicU64>,
    reporter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Ticker {
    pub fn start(activity: &'static str, total: Option<usize>, show: fn(&str)) -> Self {
        let done = Arc::new(AtomicU64::new(0));
        let seen = done.clone();
        let started = Instant::now();
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let reporter = thread::spawn(move || {
            while stopped.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let count = match (seen.load(Relaxed), total) {
                    (done, Some(total)) => format!(": {done} of {total}"),
                    (0, None) => String::new(),
                    (done, None) => format!(": {done}"),
                };
                let seconds = started.elapsed().as_secs();
                show(&format!("{activity}{count} ({seconds} s)"));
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

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((stop, reporter)) = self.reporter.take() {
            drop(stop);
            let _ = reporter.join();
        }
    }
}
