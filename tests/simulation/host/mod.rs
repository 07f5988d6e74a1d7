//! One server on a fake disk and a fake clock.
//!
//! The real shards and workers do all the work. This only plays the threads and the queues between
//! them. It knows nothing of the model: it says what happens in [`Report`]s, for others to judge.

mod member;
mod threads;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use technocore_chat::cluster::Replica;
use technocore_chat::config::Settings;
use technocore_chat::protocol::{Name, Now, Timestamp};
use technocore_chat::shard::{
    Call, Event, Job, Lane, Load, Outcome, Promise, Shard, Shared, Subject, Ticket, reply_channel,
};
use technocore_chat::storage::catalog::Catalog;
use technocore_chat::storage::journal::{
    BatchNumber, JournalStatus, REPLAYED_BATCH, StreamId, Stretch, list_streams,
};
use technocore_chat::storage::slab::FreeSlots;
use technocore_chat::storage::{self, Error, Reader, RingUpdate};
use technocore_chat::workers::{self, CheckpointWorker, JournalJob, JournalWorker, LoadQueue};

pub use self::threads::CoreStep;
use crate::disk::{FakeDisk, Fault, Phase};

/// More than a small server has, so that loads overtake each other more.
const READERS: usize = 8;

/// Something that has happened in a host.
pub enum Report {
    /// A core has closed a batch.
    Journalled {
        batch: BatchNumber,
        entries: Vec<u8>,
    },
    /// The promise with this ticket holds its reply.
    Answered { core: usize, ticket: Ticket },
    /// The barrier with this ticket is passed.
    Passed(Ticket),
    /// A checkpoint has saved a core's batches, and left its rooms so.
    Saved {
        core: usize,
        rooms: Vec<RingUpdate>,
        through: BatchNumber,
    },
    /// A core has wholly taken in the checkpoints that saved these batches.
    Absorbed { core: usize, through: BatchNumber },
    /// A core may now refuse a call, because a load has met an I/O error.
    LoadFailed,
    /// This is only counted, to show that a run reached it.
    Reached(&'static str),
}

/// How a call reaches its shard.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    SameCore,
    Queue,
}

/// The threads that are stuck in the disk, and so take no step.
#[derive(Clone, Copy, Default)]
pub struct Hung {
    pub journals: bool,
    pub readers: bool,
}

/// What a crash has left of the journals.
pub struct Survivors {
    shared: Arc<Shared>,
    through: Vec<BatchNumber>,
}

impl Survivors {
    /// The last batch that is kept, of the core that owned `name`.
    pub fn last_batch(&self, name: &Name) -> BatchNumber {
        self.through[self.shared.owner(name)]
    }
}

struct Mail {
    event: Event,
    is_failed_load: bool,
}

impl From<Event> for Mail {
    fn from(event: Event) -> Self {
        Self {
            event,
            is_failed_load: false,
        }
    }
}

/// A core with its journal thread.
pub struct Core {
    pub shard: Shard,
    /// The last batch that the journal thread has finished with.
    pub committed: BatchNumber,
    /// Whether the last grant that the shard has heard said that the disk is full.
    pub is_full: bool,
    /// Whether the shard has heard that its host is the primary of a cluster.
    pub is_promoted: bool,
    queue: VecDeque<Mail>,
    /// A member's replica has the journals.
    journal: Option<JournalWorker>,
    journal_jobs: Vec<JournalJob>,
    /// Where each frame ends in the stream, and its last batch.
    frames: Vec<(u64, BatchNumber)>,
    /// When each batch was closed for which the shard has heard no grant.
    in_flight: VecDeque<(BatchNumber, Duration)>,
    /// A checkpoint that the shard has heard of, and may not have taken in yet.
    absorbing: Option<BatchNumber>,
    /// The shard has heard of a failed load, and may not have acted on it yet.
    has_failed_load: bool,
}

impl Core {
    fn new(shard: Shard, journal: Option<JournalWorker>) -> Self {
        Self {
            shard,
            committed: REPLAYED_BATCH,
            is_full: false,
            is_promoted: false,
            queue: VecDeque::new(),
            journal,
            journal_jobs: Vec::new(),
            frames: Vec::new(),
            in_flight: VecDeque::new(),
            absorbing: None,
            has_failed_load: false,
        }
    }

    /// Whether every entry that the shard has made is committed.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && !self.shard.has_output()
    }

    /// How long the oldest batch in flight has been so.
    pub fn commit_wait(&self, now: Now) -> Duration {
        let oldest = self.in_flight.front();
        oldest.map_or(Duration::ZERO, |(_, closed_at)| now.steady - *closed_at)
    }
}

/// All that a crash takes away.
pub struct Process {
    pub shared: Arc<Shared>,
    pub cores: Vec<Core>,
    pub journal_status: Arc<JournalStatus>,
    /// A cluster's member has this.
    replica: Option<Replica>,
    checkpoints: CheckpointWorker,
    loads: LoadQueue,
    /// The loads that readers have taken, each with its core.
    taken_loads: Vec<(usize, Load)>,
    /// The loads that readers have run, and not yet sent back.
    finished_loads: Vec<(usize, Lane, Mail)>,
    /// The process has ended itself, as it does when a journal fails.
    pub has_exited: bool,
}

impl Process {
    fn start(disk: &Arc<FakeDisk>, settings: Settings, rng: &mut Rng) -> storage::Result<Self> {
        disk.volume().phase = Phase::Recovery;
        let key = [(); 4].map(|()| rng.u64(..));
        let shared = Arc::new(Shared::new(settings.into(), key));
        let is_member = shared.settings.cluster.is_some();
        if is_member {
            storage::member::discard_journals(&**disk)?;
        }
        let mut started = workers::start(disk.clone(), &shared)?;
        let replica = is_member.then(|| {
            let journals = std::mem::take(&mut started.journals);
            Replica::new(shared.clone(), journals, started.journal_status.clone())
        });
        let mut journals = started.journals.into_iter();
        let cores = started
            .shards
            .into_iter()
            .map(|shard| Core::new(shard, journals.next()));
        Ok(Self {
            shared,
            cores: cores.collect(),
            replica,
            journal_status: started.journal_status,
            checkpoints: started.checkpoints,
            loads: LoadQueue::new(READERS),
            taken_loads: Vec::new(),
            finished_loads: Vec::new(),
            has_exited: false,
        })
    }
}

pub struct Host {
    pub disk: Arc<FakeDisk>,
    pub now: Now,
    pub process: Process,
    pub hung: Hung,
    /// What has happened since these were last taken, in order.
    pub reports: Vec<Report>,
    reader: Reader,
    rng: Rng,
}

impl Host {
    pub fn new(settings: Settings, wall: Timestamp, mut rng: Rng) -> Self {
        let disk = Arc::new(FakeDisk::new(rng.fork()));
        Self {
            process: Process::start(&disk, settings, &mut rng).expect("an empty disk starts"),
            reader: Reader::open(disk.clone()).expect("the catalog opens"),
            now: Now {
                wall,
                steady: Duration::ZERO,
            },
            hung: Hung::default(),
            reports: Vec::new(),
            disk,
            rng,
        }
    }

    pub fn cores(&self) -> usize {
        self.process.cores.len()
    }

    pub fn owner(&self, name: &Name) -> usize {
        self.process.shared.owner(name)
    }

    pub fn catalog(&self) -> &Catalog {
        self.process.checkpoints.checkpointer.catalog()
    }

    pub fn free_slots(&self) -> &FreeSlots {
        self.process.checkpoints.checkpointer.free_slots()
    }

    pub fn is_down(&self) -> bool {
        self.process.has_exited || self.disk.volume().crashed
    }

    pub fn has_mail(&self) -> bool {
        self.process.cores.iter().any(|core| !core.queue.is_empty())
    }

    /// The reply can be taken once a report brings the ticket back.
    pub fn call<C: Call>(
        &mut self,
        index: usize,
        call: C,
        ticket: Ticket,
        may_wait: bool,
        route: Route,
    ) -> Promise<Outcome<C::Reply>> {
        let core = &mut self.process.cores[index];
        let (responder, promise) = reply_channel(ticket);
        promise.set_may_wait(may_wait);
        if route == Route::Queue {
            let event = Event::Call(Job::new(call, responder));
            core.queue.push_back(event.into());
            return promise;
        }
        let mut responder = Some(responder);
        let mut take = || responder.take().expect("a call has one reply");
        let shard = &mut core.shard;
        if let Some(outcome) = shard.call(call, ticket.client, may_wait, self.now, &mut take) {
            shard.outbox.answered.push(take().fill(outcome));
        }
        self.empty_outbox(index);
        promise
    }

    /// The long poll's promise must have been forbidden to wait.
    pub fn end_wait(&mut self, subject: Subject, ticket: Ticket) {
        let owner = self.owner(&subject.home());
        let event = Event::EndWait(subject.into(), ticket);
        self.process.cores[owner].queue.push_back(event.into());
    }

    /// Ends the process, wherever it is, and starts another. It may be called again after an error.
    pub fn restart(
        &mut self,
        power_cut: bool,
        cores: usize,
        fault: Option<(Fault, u32)>,
    ) -> storage::Result<Survivors> {
        self.process.has_exited = true;
        self.hung = Hung::default();
        let mut volume = self.disk.volume();
        if power_cut {
            volume.cut_power();
        }
        volume.crashed = false;
        volume.armed = fault;
        drop(volume);
        let settings = Settings {
            cores,
            ..Settings::clone(&self.process.shared.settings)
        };
        let process = Process::start(&self.disk, settings, &mut self.rng)?;
        if self.disk.volume().crashed {
            let cause = std::io::Error::other("crashed as the start ended");
            return Err(Error::Io(cause));
        }
        self.disk.volume().armed = None;

        let old = std::mem::replace(&mut self.process, process);
        let through = (0..old.cores.len()).map(|core| self.last_surviving_batch(&old, core));
        Ok(Survivors {
            through: through.collect(),
            shared: old.shared,
        })
    }

    /// A crash may keep or lose a write that was not answered, so a model has to be told which. A
    /// wrong report hides nothing: it either drops an answered write, or makes later answers differ
    /// from the model's.
    fn last_surviving_batch(&self, old: &Process, core: usize) -> BatchNumber {
        if old.replica.is_some() {
            return REPLAYED_BATCH;
        }
        let id = StreamId {
            run: old.journal_status.run,
            core,
        };
        let ledger = self.catalog().ledger().unwrap();
        let applied = ledger.applied_position(id).unwrap();
        let mut streams = list_streams(&*self.disk).unwrap();
        let segments = streams.remove(&id).unwrap_or_default();
        let mut stream = Stretch::read(&*self.disk, id, &segments, applied..u64::MAX).unwrap();
        stream.cut_torn_end().unwrap();
        let frames = old.cores[core].frames.iter();
        let whole = frames.take_while(|(end, _)| *end <= stream.end());
        whole.last().map_or(REPLAYED_BATCH, |(_, batch)| *batch)
    }
}
