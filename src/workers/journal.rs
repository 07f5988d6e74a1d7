//! One core's journal thread: it commits batches, and tells the core with a grant.

use std::io;

use crate::shard::{Responder, Ticket};
use crate::storage::journal::{Batch, Grant, Journal};

pub enum JournalJob {
    Commit(Batch),
    /// Something that a grant depends on may have changed, as it does after a checkpoint.
    Review,
    /// The reply says whether the journal has left its segment, which a checkpoint can then delete.
    StartSegment(Responder<bool>),
}

pub enum JournalOutput {
    /// This many entries were made durable. The core learns of it from a later step's grant.
    Committed(usize),
    /// The core must get this grant.
    Granted(Grant),
    /// The caller of a `StartSegment` must get this ticket back.
    Answered(Ticket),
}

pub struct JournalWorker {
    journal: Journal,
    batches: Vec<Batch>,
    turns: Vec<Responder<bool>>,
    needs_review: bool,
    /// The last grant that the core was sent.
    told: Option<Grant>,
}

impl JournalWorker {
    pub fn new(journal: Journal) -> Self {
        Self {
            journal,
            batches: Vec::new(),
            turns: Vec::new(),
            needs_review: true,
            told: None,
        }
    }

    pub fn accept(&mut self, job: JournalJob) {
        match job {
            JournalJob::Commit(batch) => self.batches.push(batch),
            JournalJob::StartSegment(responder) => self.turns.push(responder),
            JournalJob::Review => {}
        }
        self.needs_review = true;
    }

    /// Whether `step` has nothing to do until the next job.
    pub fn is_idle(&self) -> bool {
        !self.needs_review
    }

    /// Does the next thing. After an error the process must exit, since memory is ahead of the disk.
    ///
    /// All batches that have arrived go into one frame, so those that come during one sync share the
    /// next. No timer is involved.
    pub fn step(&mut self) -> io::Result<Option<JournalOutput>> {
        if let Some(committed) = self.commit()? {
            return Ok(Some(committed));
        }
        // Replies must not wait for the journal's upkeep, which uses the disk too and may hang.
        let committed = self.journal.committed();
        if let Some(told) = self.told
            && told.committed < committed
            && (self.journal.needs_upkeep() || !self.turns.is_empty())
        {
            return Ok(self.tell(Grant { committed, ..told }));
        }
        if let Some(responder) = self.turns.pop() {
            let has_left = self.journal.start_segment()?;
            return Ok(Some(JournalOutput::Answered(responder.fill(has_left))));
        }
        if !std::mem::take(&mut self.needs_review) {
            return Ok(None);
        }
        let grant = self.journal.grant()?;
        Ok(self.tell(grant))
    }

    /// Does only the first thing that `step` would: it commits the batches that have arrived, if any.
    pub fn commit(&mut self) -> io::Result<Option<JournalOutput>> {
        if self.batches.is_empty() {
            return Ok(None);
        }
        self.journal.commit(&self.batches)?;
        let entries = self.batches.drain(..).map(|batch| batch.entry_count).sum();
        Ok(Some(JournalOutput::Committed(entries)))
    }

    fn tell(&mut self, grant: Grant) -> Option<JournalOutput> {
        assert!(
            self.told
                .is_none_or(|told| told.committed <= grant.committed && told.bytes <= grant.bytes),
            "a grant took back what an earlier one gave"
        );
        let is_news = self.told.replace(grant) != Some(grant);
        is_news.then_some(JournalOutput::Granted(grant))
    }
}
