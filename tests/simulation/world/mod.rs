//! One server on a fake disk and a fake clock. The real shards, journals, checkpointer and reader do the work; this plays the
//! threads and queues between them, and shows the model all that goes in and out.

mod audit;
mod clients;
mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::protocol::{Name, Now, Timestamp};
use technocore_chat::shard::{self, Shard, Shared, Started};
use technocore_chat::storage::journal::{
    Batch, BatchNumber, Grant, Journal, JournalStatus, REPLAYED_BATCH, Stream, StreamId,
    list_streams,
};
use technocore_chat::storage::{self, Checkpointer, Error, Reader};

use self::clients::Pending;
pub use self::threads::{CheckpointerStep, CoreStep};
use self::threads::{News, Reading};
use crate::disk::{FakeDisk, Fault, Phase};
use crate::model::{Model, Tick};
use crate::operation::Answer;

const START: Timestamp = Timestamp(1_800_000_000_000_000);

pub static DEFAULTS: LazyLock<Settings> =
    LazyLock::new(|| Settings::from_variables([("CHAT_CORES", "2")]).unwrap());

struct Core {
    shard: Shard,
    journal: Journal,
    batches: Vec<Batch>,
    grants: VecDeque<Grant>,
    last_grant: Option<Grant>,
    news: VecDeque<News>,
    readings: Vec<Reading>,
    /// Where each frame ends in the stream, and its last batch.
    frames: Vec<(u64, BatchNumber)>,
    committed: BatchNumber,
    is_full: bool,
    /// A checkpoint that the shard has heard of, and may not have taken in yet.
    absorbing: Option<u64>,
}

struct Process {
    shared: Arc<Shared>,
    cores: Vec<Core>,
    checkpointer: Checkpointer,
    journal_status: Arc<JournalStatus>,
    /// A journal has failed.
    exited: bool,
}

impl Process {
    fn start(
        disk: &Arc<FakeDisk>,
        settings: Arc<Settings>,
        rng: &mut Rng,
    ) -> storage::Result<Self> {
        disk.volume().phase = Phase::Recovery;
        let shared = Arc::new(Shared::new(settings, [(); 4].map(|()| rng.u64(..))));
        let Started {
            shards,
            checkpointer,
            journal_status,
        } = shard::start(disk.clone(), &shared)?;
        let cores = shards.into_iter().enumerate().map(|(index, shard)| {
            let journal = Journal::new(
                disk.clone(),
                journal_status.clone(),
                index,
                shared.settings.fsync,
            );
            let (batches, grants, last_grant, news, readings, frames, is_full, absorbing) =
                Default::default();
            Core {
                shard,
                journal,
                batches,
                grants,
                last_grant,
                news,
                readings,
                frames,
                committed: REPLAYED_BATCH,
                is_full,
                absorbing,
            }
        });
        Ok(Self {
            cores: cores.collect(),
            shared,
            checkpointer,
            journal_status,
            exited: false,
        })
    }
}

pub struct World {
    pub disk: Arc<FakeDisk>,
    pub model: Model,
    pub rng: Rng,
    pub now: Now,
    /// How often each notable thing has happened, to show that a run reached it.
    pub events: BTreeMap<String, u64>,
    pub is_traced: bool,
    /// A test has changed stored bytes, so reads may be refused.
    pub is_damaged: bool,
    reader: Reader,
    process: Process,
    pending: BTreeMap<Tick, Pending>,
    last_answer: Option<Answer>,
    /// Whether a crash may have lost answered writes, which only `CHAT_FSYNC=0` allows.
    has_lost: bool,
}

impl World {
    pub fn new(settings: Settings, mut rng: Rng) -> Self {
        let disk = Arc::new(FakeDisk::new(rng.fork()));
        let settings = Arc::new(settings);
        Self {
            process: Process::start(&disk, settings.clone(), &mut rng)
                .expect("an empty disk starts"),
            reader: Reader::open(disk.clone()).expect("the catalog opens"),
            model: Model::new(settings, START),
            now: Now {
                wall: START,
                steady: Duration::ZERO,
            },
            events: BTreeMap::new(),
            is_traced: false,
            is_damaged: false,
            pending: BTreeMap::new(),
            last_answer: None,
            has_lost: false,
            disk,
            rng,
        }
    }

    pub fn cores(&self) -> usize {
        self.process.cores.len()
    }

    pub fn is_down(&self) -> bool {
        self.process.exited || self.disk.volume().crashed
    }

    /// A negative amount steps the wall clock back.
    pub fn pass_micros(&mut self, micros: i64) {
        self.now.wall.0 += micros;
        self.now.steady += Duration::from_micros(micros.max(0) as u64);
        self.model.set_clock(self.now.wall);
        self.trace(format_args!("the time is {:?}", self.now.wall));
    }

    /// Ends the process, wherever it is, and starts another. It may be called again after an error.
    pub fn restart(
        &mut self,
        power_cut: bool,
        cores: usize,
        fault: Option<(Fault, u32)>,
    ) -> storage::Result<()> {
        self.trace(format_args!(
            "restart on {cores} cores; power cut: {power_cut}; fault: {fault:?}"
        ));
        self.count(if power_cut { "power cut" } else { "kill" });
        self.process.exited = true;
        let mut volume = self.disk.volume();
        if power_cut {
            volume.cut_power();
        }
        volume.crashed = false;
        volume.armed = fault;
        drop(volume);
        let settings = Arc::new(Settings {
            cores,
            ..Settings::clone(&self.model.settings)
        });
        let process = Process::start(&self.disk, settings, &mut self.rng)?;
        if self.disk.volume().crashed {
            return Err(Error::Io(std::io::Error::other(
                "crashed as the start ended",
            )));
        }
        self.disk.volume().armed = None;

        let old = std::mem::replace(&mut self.process, process);
        let survived: Vec<_> = (0..old.cores.len())
            .map(|core| self.last_surviving_batch(&old, core))
            .collect();
        let may_lose = std::mem::take(&mut self.disk.volume().lossy) && !self.model.settings.fsync;
        let pending = std::mem::take(&mut self.pending);
        let unanswered: Vec<_> = pending
            .into_iter()
            .map(|(sent, pending)| (pending.operation, sent))
            .collect();
        for change in self.model.restarted(
            &unanswered,
            |name| survived[old.shared.owner(name)],
            may_lose,
        ) {
            self.count(if change.is_reap() {
                "reap undone by a crash"
            } else {
                "write undone by a crash"
            });
        }
        self.has_lost |= may_lose;
        self.check_caps();
        Ok(())
    }

    /// A crash may keep or lose a write that was not answered, so the model has to be told which. A wrong report
    /// hides nothing: it either drops an answered write, or makes later answers differ from the model's.
    fn last_surviving_batch(&self, old: &Process, core: usize) -> BatchNumber {
        let id = StreamId {
            run: old.journal_status.run,
            core,
        };
        let applied = self
            .process
            .checkpointer
            .catalog()
            .ledger()
            .unwrap()
            .applied_position(id)
            .unwrap();
        let segments = list_streams(&*self.disk)
            .unwrap()
            .remove(&id)
            .unwrap_or_default();
        let mut stream = Stream::read(&*self.disk, id, &segments, applied..u64::MAX).unwrap();
        stream.cut_torn_end().unwrap();
        let whole = old.cores[core]
            .frames
            .iter()
            .take_while(|(end, _)| *end <= stream.end());
        whole.last().map_or(REPLAYED_BATCH, |(_, batch)| *batch)
    }

    fn owner(&self, name: &Name) -> usize {
        self.process.shared.owner(name)
    }

    fn count(&mut self, event: &str) {
        match self.events.get_mut(event) {
            Some(count) => *count += 1,
            None => _ = self.events.insert(event.to_owned(), 1),
        }
    }

    pub fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            eprintln!("{event}");
        }
    }
}
