//! Long polls. A waiter costs an entry here and nothing else, until its subject changes.

use std::collections::BTreeMap;

use ahash::AHashMap;

use super::{Job, Shard, Subject, Ticket};
use crate::protocol::Now;

#[derive(Default)]
pub(super) struct Waiters {
    by_subject: AHashMap<Subject, BTreeMap<Ticket, Job>>,
    count: usize,
}

impl Waiters {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn has_any(&self, subject: &Subject) -> bool {
        self.by_subject.contains_key(subject)
    }

    pub fn add(&mut self, subject: Subject, ticket: Ticket, job: Job) {
        let waiters = self.by_subject.entry(subject).or_default();
        let replaced = waiters.insert(ticket, job);
        assert!(replaced.is_none(), "a ticket belongs to one call");
        self.count += 1;
    }

    fn remove(&mut self, subject: &Subject, ticket: Ticket) -> Option<Job> {
        let waiters = self.by_subject.get_mut(subject)?;
        let job = waiters.remove(&ticket)?;
        if waiters.is_empty() {
            self.by_subject.remove(subject);
        }
        self.count -= 1;
        Some(job)
    }

    fn remove_all(&mut self, subject: &Subject) -> Option<BTreeMap<Ticket, Job>> {
        if self.count == 0 {
            return None;
        }
        let waiters = self.by_subject.remove(subject)?;
        self.count -= waiters.len();
        Some(waiters)
    }
}

impl Shard {
    /// Runs each of the subject's long polls again. Those that find nothing new go on waiting.
    pub(super) fn wake_waiters(&mut self, subject: &Subject, now: Now) {
        let Some(waiters) = self.waiters.remove_all(subject) else {
            return;
        };
        self.outbox.answered.reserve(waiters.len());
        // No room is written to during this loop, so waiters that ask the same can share one page.
        self.state.shared_pages = (waiters.len() > 1).then(AHashMap::new);
        for job in waiters.into_values() {
            job.run(self, now);
        }
        self.state.shared_pages = None;
    }

    /// A poll that is not here has been answered, or will see its promise forbid it to wait.
    pub(super) fn end_wait(&mut self, subject: &Subject, ticket: Ticket, now: Now) {
        if let Some(job) = self.waiters.remove(subject, ticket) {
            job.run(self, now);
        }
    }
}
