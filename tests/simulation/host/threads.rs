//! The steps that the server's threads take. Any order of them is one that the real threads could give.

use std::io::{self, ErrorKind};

use technocore_chat::config::limits::CHECKPOINT_LOOK_INTERVAL;
use technocore_chat::shard::{Event, Ticket, reply_channel};
use technocore_chat::storage::catalog::Scrub;
use technocore_chat::storage::disk::SLAB_FILE;
use technocore_chat::storage::journal::frame::HEADER_BYTES;
use technocore_chat::storage::{self, Error};
use technocore_chat::workers::{JournalJob, JournalOutput, JournalWorker, Notice, Stage};

use super::{Core, Host, Mail, READERS, Report};
use crate::disk::Phase;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CoreStep {
    /// The core hands its open batch to its journal.
    Seal,
    /// The core's journal thread takes one step.
    Journal,
    /// The core takes the first event in its queue.
    Hear,
    Maintain,
    /// A reader runs any one of the core's loads that readers have taken.
    Load,
    /// Like `Load`, but the reader meets an I/O error, as it may in the catalog too.
    FailLoad,
    /// A reader sends back any one of the core's loads that have run.
    ReturnLoad,
    /// The journal is asked to leave its segment.
    StartSegment,
}

impl CoreStep {
    /// Enough, in this order and repeated, to answer every request.
    pub const ROUND: [Self; 8] = [
        Self::Seal,
        Self::Journal,
        Self::Journal,
        Self::Hear,
        Self::Maintain,
        Self::Load,
        Self::ReturnLoad,
        Self::Hear,
    ];
}

impl Host {
    /// Returns whether there was anything to do.
    pub fn step(&mut self, index: usize, step: CoreStep) -> bool {
        if self.is_down() {
            return false;
        }
        let core = &mut self.process.cores[index];
        let has_worked = match step {
            CoreStep::Seal => self.seal(index),
            CoreStep::Journal => !self.hung.journals && self.step_journal(index),
            CoreStep::Hear => self.hear(index),
            CoreStep::Maintain => core.shard.maintain(self.now),
            CoreStep::Load => !self.hung.readers && self.run_load(index, false),
            CoreStep::FailLoad => self.run_load(index, true),
            CoreStep::ReturnLoad => self.return_load(index),
            CoreStep::StartSegment => {
                let (responder, _) = reply_channel(Ticket::NOBODY);
                core.journal_jobs.push(JournalJob::StartSegment(responder));
                true
            }
        };
        self.empty_outbox(index) || has_worked
    }

    /// The checkpoint thread takes one step.
    pub fn step_checkpoints(&mut self) {
        if self.is_down() {
            return;
        }
        let stage = self.process.checkpoints.stage();
        let faults = self.disk.volume().struck.len();
        self.disk.volume().phase = match stage {
            Stage::Checkpoint => Phase::Checkpoint,
            Stage::Clean => Phase::Cleanup,
            Stage::Scan => Phase::Reaping,
        };
        let process = &mut self.process;
        let mut notify = |notice| pass_on(notice, &mut process.cores, &mut self.reports);
        match process.checkpoints.step(self.now, &mut notify) {
            Ok(()) => {}
            Err(error) if error.is_disk_full() => {
                self.reports
                    .push(Report::Reached("checkpoint on a full disk"));
            }
            Err(error) => {
                let has_struck = self.disk.volume().struck.len() > faults;
                let has_catalog_fault = self.disk.volume().catalog_fault.is_some();
                let has_slab_fault = self.disk.volume().fault_of(SLAB_FILE).is_some();
                let is_injected = (has_struck || has_catalog_fault || has_slab_fault)
                    && !matches!(error, Error::Damage(_));
                assert!(is_injected, "{stage:?} failed: {error}");
            }
        }
    }

    /// Steps the checkpoint thread until a checkpoint is its next step, and makes that one due.
    pub fn hurry_checkpoint(&mut self) {
        while !self.is_down() && self.process.checkpoints.stage() != Stage::Checkpoint {
            self.step_checkpoints();
        }
        self.process.checkpoints.hurry();
    }

    /// Whether the checkpoint thread has cleaned up after its last checkpoint, and ended its scans.
    pub fn checkpoints_rest(&self) -> bool {
        self.is_down() || self.process.checkpoints.pause() == CHECKPOINT_LOOK_INTERVAL
    }

    /// The last step of an operator's erasure.
    pub fn scrub(&mut self) -> storage::Result<()> {
        self.disk.volume().phase = Phase::Scrub;
        self.process.checkpoints.checkpointer.scrub(Scrub::Files)
    }

    /// Returns whether it held anything.
    pub(super) fn empty_outbox(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        if core.has_failed_load {
            self.reports.push(Report::LoadFailed);
        }
        if core.shard.is_up_to_date() {
            core.has_failed_load = false;
            if let Some(through) = core.absorbing.take() {
                let core = index;
                self.reports.push(Report::Absorbed { core, through });
            }
        }
        let outbox = &mut core.shard.outbox;
        if outbox.loads.is_empty() && outbox.answered.is_empty() {
            return false;
        }
        for load in outbox.loads.drain(..) {
            self.process.loads.push(index, load);
        }
        for ticket in outbox.answered.drain(..) {
            if ticket != Ticket::NOBODY {
                let core = index;
                self.reports.push(Report::Answered { core, ticket });
            }
        }
        true
    }

    fn seal(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        let Some(batch) = core.shard.take_batch(self.now.steady) else {
            return false;
        };
        self.reports.push(Report::Journalled {
            batch: batch.number,
            entries: batch.entries.clone(),
        });
        core.in_flight.push_back((batch.number, self.now.steady));
        core.journal_jobs.push(JournalJob::Commit(batch));
        true
    }

    fn step_journal(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        let Some(journal) = &core.journal else {
            return false;
        };
        let mut phase = Phase::Grant;
        if journal.is_idle() {
            if core.journal_jobs.is_empty() {
                return false;
            }
            if core.accept_journal_jobs() {
                phase = Phase::Commit;
            }
        }
        self.disk.volume().phase = phase;
        match core.journal().step() {
            Ok(Some(JournalOutput::Committed(_))) => {
                (_, core.committed) = *core.frames.last().expect("a commit writes a frame");
            }
            Ok(Some(JournalOutput::Granted(grant))) => {
                core.queue.push_back(Event::Grant(grant).into());
            }
            Ok(Some(JournalOutput::Answered(_)) | None) => {}
            Err(error) => {
                let is_full = error.kind() == ErrorKind::StorageFull;
                assert!(!is_full, "a full disk ended the process");
                self.process.has_exited = true;
            }
        }
        true
    }

    fn hear(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        let Some(mail) = core.queue.pop_front() else {
            return false;
        };
        core.has_failed_load |= mail.is_failed_load;
        match &mail.event {
            Event::Grant(grant) => {
                core.is_full = grant.full;
                core.in_flight.retain(|(batch, _)| *batch > grant.committed);
            }
            Event::Promote => core.is_promoted = true,
            Event::Saved { through, .. } => core.absorbing = Some(*through),
            _ => {}
        }
        core.shard.handle(mail.event, self.now);
        true
    }

    fn run_load(&mut self, index: usize, fails: bool) -> bool {
        let process = &mut self.process;
        while process.taken_loads.len() + process.finished_loads.len() < READERS
            && let Some(next) = process.loads.take()
        {
            process.taken_loads.push(next);
        }
        let cores = process.taken_loads.iter().map(|(core, _)| *core);
        let Some(place) = pick(&mut self.rng, cores, index) else {
            return false;
        };
        let (_, load) = process.taken_loads.remove(place);
        let lane = load.lane;

        let mut volume = self.disk.volume();
        volume.phase = Phase::Load;
        let faults = volume.struck.len();
        let missed_opens = volume.missed_opens;
        drop(volume);
        let loaded = if fails {
            load.fail(io::Error::from(rustix::io::Errno::IO).into())
        } else {
            load.run(&self.reader)
        };
        let volume = self.disk.volume();
        if volume.missed_opens > missed_opens {
            self.reports
                .push(Report::Reached("load of a replaced file"));
        }
        let mail = Mail {
            event: Event::Loaded(loaded),
            is_failed_load: fails || volume.struck.len() > faults,
        };
        process.finished_loads.push((index, lane, mail));
        true
    }

    fn return_load(&mut self, index: usize) -> bool {
        let process = &mut self.process;
        let cores = process.finished_loads.iter().map(|(core, ..)| *core);
        let Some(place) = pick(&mut self.rng, cores, index) else {
            return false;
        };
        let (_, lane, mail) = process.finished_loads.remove(place);
        process.loads.finish(lane);
        process.cores[index].queue.push_back(mail);
        true
    }
}

impl Core {
    fn journal(&mut self) -> &mut JournalWorker {
        self.journal.as_mut().expect("the host is a single node")
    }

    /// Returns whether there is a batch among them, so that the next step writes a frame.
    fn accept_journal_jobs(&mut self) -> bool {
        let start = self.frames.last().map_or(0, |(end, _)| *end);
        let mut end = start + HEADER_BYTES as u64;
        let mut last_batch = None;
        for job in std::mem::take(&mut self.journal_jobs) {
            if let JournalJob::Commit(batch) = &job {
                end += batch.entries.len() as u64;
                last_batch = Some(batch.number);
            }
            self.journal().accept(job);
        }
        self.frames.extend(last_batch.map(|batch| (end, batch)));
        last_batch.is_some()
    }
}

/// Any one of the places in `cores` that hold `index`.
fn pick(
    rng: &mut fastrand::Rng,
    cores: impl Iterator<Item = usize>,
    index: usize,
) -> Option<usize> {
    let places: Vec<_> = cores
        .enumerate()
        .filter(|(_, core)| *core == index)
        .collect();
    rng.choice(places).map(|(place, _)| place)
}

fn pass_on(notice: Notice, cores: &mut [Core], reports: &mut Vec<Report>) {
    match notice {
        Notice::ToShard(core, events) => {
            for event in events {
                if let Event::Saved { rooms, through } = &event {
                    reports.push(Report::Saved {
                        core,
                        rooms: rooms.clone(),
                        through: *through,
                    });
                }
                cores[core].queue.push_back(event.into());
            }
        }
        Notice::ReviewJournals => {
            for core in cores {
                core.journal_jobs.push(JournalJob::Review);
            }
        }
        Notice::Checkpointed { .. } => {}
    }
}
