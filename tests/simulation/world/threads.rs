//! The steps that the server's threads take. Any order of them is one that the real threads could give.

use std::io::ErrorKind;

use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, NoteId};
use technocore_chat::shard::LoadId;
use technocore_chat::storage::journal::frame::HEADER_BYTES;
use technocore_chat::storage::journal::{BatchNumber, Entry};
use technocore_chat::storage::{self, Error, Load, Loaded, RingUpdate};

use super::World;
use crate::disk::Phase;
use crate::operation::Operation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CoreStep {
    /// The core hands its open batch to its journal.
    Seal,
    Commit,
    Grant,
    HearJournal,
    HearCheckpointer,
    Maintain,
    /// A reader runs any one of the loads that wait.
    Load,
    /// The core hears of any one load that has run.
    HearReader,
    StartSegment,
    /// Like `Load`, but the reader meets an I/O error, as it may in the catalog too.
    FailLoad,
}

impl CoreStep {
    /// Enough, in this order, to answer every request.
    pub const ROUND: [Self; 8] = [
        Self::Seal,
        Self::Commit,
        Self::Grant,
        Self::HearJournal,
        Self::HearCheckpointer,
        Self::Maintain,
        Self::Load,
        Self::HearReader,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckpointerStep {
    Checkpoint,
    DeleteObsolete,
    FindIdleNotes,
    ForgetNames,
}

pub enum News {
    Saved {
        rooms: Vec<RingUpdate>,
        through: BatchNumber,
        number: u64,
    },
    Idle(NoteId),
    Forgotten(Vec<Name>),
}

pub struct Reading {
    pub id: LoadId,
    pub load: Box<Load>,
    pub result: Option<storage::Result<Loaded>>,
}

impl World {
    /// Returns whether there was anything to do.
    pub fn step(&mut self, index: usize, step: CoreStep) -> bool {
        if self.is_down() {
            return false;
        }
        let now = self.now;
        let core = &mut self.process.cores[index];
        let worked = match step {
            CoreStep::Seal => self.seal(index),
            CoreStep::Commit => self.commit(index),
            CoreStep::Grant | CoreStep::StartSegment => {
                self.disk.volume().phase = Phase::Grant;
                let turned = if step == CoreStep::Grant {
                    Ok(false)
                } else {
                    core.journal.start_segment()
                };
                let granted = turned.and_then(|_| core.journal.grant());
                let news = granted
                    .as_ref()
                    .ok()
                    .copied()
                    .filter(|grant| core.last_grant.replace(*grant) != Some(*grant));
                core.grants.extend(news);
                self.exit_on_error(granted.map(drop));
                news.is_some()
            }
            CoreStep::HearJournal => {
                let Some(grant) = core.grants.pop_front() else {
                    return false;
                };
                core.is_full = grant.full;
                core.shard.on_grant(grant, now);
                true
            }
            CoreStep::HearCheckpointer => self.hear_checkpointer(index),
            CoreStep::Maintain => core.shard.maintain(now),
            CoreStep::Load | CoreStep::FailLoad => self.load(index, step == CoreStep::FailLoad),
            CoreStep::HearReader => self.hear_reader(index),
        };
        if worked {
            self.trace(format_args!("core {index}: {step:?}"));
        }
        self.empty_outbox(index) || worked
    }

    /// Runs every thread but the checkpointer until none has anything left to do.
    pub fn run_until_quiet(&mut self) {
        for _ in 0..10_000 {
            let mut worked = false;
            for index in 0..self.cores() {
                worked |= CoreStep::ROUND
                    .iter()
                    .fold(false, |worked, step| self.step(index, *step) | worked);
                worked |= self.process.cores[index].shard.has_output();
            }
            if !worked || self.is_down() {
                return;
            }
        }
        panic!("the server never comes to rest");
    }

    pub fn keep(&mut self, step: CheckpointerStep) {
        if self.is_down() {
            return;
        }
        let faults = self.disk.volume().struck.len();
        let outcome = match step {
            CheckpointerStep::Checkpoint => self.checkpoint(),
            CheckpointerStep::DeleteObsolete => {
                self.disk.volume().phase = Phase::Cleanup;
                self.process.checkpointer.delete_obsolete()
            }
            CheckpointerStep::FindIdleNotes => self.find_idle_notes(),
            CheckpointerStep::ForgetNames => self.forget_names(),
        };
        self.trace(format_args!("checkpointer: {step:?}: {outcome:?}"));
        match outcome {
            Err(error) if error.is_disk_full() => self.count("checkpoint on a full disk"),
            Err(error) => {
                let was_injected =
                    self.disk.volume().struck.len() > faults && !matches!(error, Error::Damage(_));
                assert!(was_injected, "{step:?} failed: {error}");
            }
            Ok(()) => {}
        }
    }

    fn seal(&mut self, index: usize) -> bool {
        let Some(batch) = self.process.cores[index].shard.take_batch() else {
            return false;
        };
        let mut rest = &batch.entries[..];
        while !rest.is_empty() {
            let entry;
            (entry, rest) = Entry::decode(rest).expect("a batch holds whole entries");
            self.model.journalled(&entry, batch.number);
            self.trace(format_args!(
                "  batch {}: {:?}",
                batch.number,
                crate::model::Change::of(&entry)
            ));
        }
        self.process.cores[index].batches.push(batch);
        true
    }

    fn commit(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        let batches = std::mem::take(&mut core.batches);
        let Some(last) = batches.last() else {
            return false;
        };
        let bytes = HEADER_BYTES
            + batches
                .iter()
                .map(|batch| batch.entries.len())
                .sum::<usize>();
        core.frames.push((
            core.frames.last().map_or(0, |(end, _)| *end) + bytes as u64,
            last.number,
        ));
        self.disk.volume().phase = Phase::Commit;
        let outcome = core
            .journal
            .commit(&batches)
            .map(|()| core.committed = last.number);
        self.exit_on_error(outcome);
        true
    }

    fn exit_on_error(&mut self, outcome: std::io::Result<()>) {
        if let Err(error) = outcome {
            assert_ne!(
                error.kind(),
                ErrorKind::StorageFull,
                "a full disk ended the process"
            );
            self.process.exited = true;
        }
    }

    fn hear_checkpointer(&mut self, index: usize) -> bool {
        let core = &mut self.process.cores[index];
        match core.news.pop_front() {
            None => return false,
            Some(News::Saved {
                rooms,
                through,
                number,
            }) => {
                core.shard.on_saved(rooms, through, self.now);
                core.absorbing = Some(number);
            }
            Some(News::Forgotten(names)) => core.shard.on_forgotten(&names),
            Some(News::Idle(id)) => self.send(Operation::ExpireNote(id)),
        }
        true
    }

    fn pick_reading(&mut self, index: usize, has_run: bool) -> Option<usize> {
        let readings = self.process.cores[index].readings.iter().enumerate();
        let places: Vec<_> = readings
            .filter(|(_, reading)| reading.result.is_some() == has_run)
            .collect();
        self.rng.choice(places).map(|(place, _)| place)
    }

    fn load(&mut self, index: usize, fails: bool) -> bool {
        let Some(place) = self.pick_reading(index, false) else {
            return false;
        };
        let reading = &mut self.process.cores[index].readings[place];
        self.disk.volume().phase = Phase::Load;
        let failure = || Err(std::io::Error::from(rustix::io::Errno::IO).into());
        reading.result = Some(if fails {
            failure()
        } else {
            self.reader.load(&reading.load)
        });
        true
    }

    fn hear_reader(&mut self, index: usize) -> bool {
        let Some(place) = self.pick_reading(index, true) else {
            return false;
        };
        let Reading { id, load, result } = self.process.cores[index].readings.remove(place);
        let result = result.expect("it has run");
        self.trace(format_args!(
            "  loaded {load:?}: {:?}",
            result.as_ref().err()
        ));
        if let Err(error) = &result {
            // A core has one mailbox, and the checkpointer writes to it before it deletes a file.
            while self.step(index, CoreStep::HearCheckpointer) {}
            match error {
                Error::Io(_) => self.model.excuse(Kind::CannotRead),
                _ => self.count("load of a replaced file"),
            }
        }
        self.process.cores[index]
            .shard
            .on_loaded(id, &load, result, self.now);
        true
    }

    fn checkpoint(&mut self) -> storage::Result<()> {
        self.disk.volume().phase = Phase::Checkpoint;
        let Some(saved) = self.process.checkpointer.checkpoint(self.now.wall)? else {
            return Ok(());
        };
        let shared = &self.process.shared;
        let may_squeeze = self.may_squeeze();
        self.model.checkpointed(
            &saved,
            |name| shared.owner(name),
            self.now.wall,
            may_squeeze,
        );
        for (index, core) in self.process.cores.iter_mut().enumerate() {
            let rooms = saved
                .rooms
                .iter()
                .filter(|update| shared.owner(&update.room.name) == index)
                .copied()
                .collect();
            core.news.push_back(News::Saved {
                rooms,
                through: saved.through[index],
                number: self.model.checkpoints,
            });
        }
        for update in saved
            .rooms
            .iter()
            .filter(|update| update.trimmed || update.redacted)
        {
            self.count(if update.redacted {
                "redaction"
            } else {
                "compaction"
            });
        }
        Ok(())
    }

    fn find_idle_notes(&mut self) -> storage::Result<()> {
        self.disk.volume().phase = Phase::Reaping;
        for id in self.process.checkpointer.idle_notes(self.now.wall)?.0 {
            let owner = self.owner(&id.home());
            self.process.cores[owner].news.push_back(News::Idle(id));
        }
        Ok(())
    }

    fn forget_names(&mut self) -> storage::Result<()> {
        self.disk.volume().phase = Phase::Reaping;
        for name in self.process.checkpointer.forget_names(self.now.wall)?.0 {
            self.model.forgot(&name, self.now.wall);
            self.count("name forgotten");
            let owner = self.owner(&name);
            self.process.cores[owner]
                .news
                .push_back(News::Forgotten(vec![name]));
        }
        Ok(())
    }
}
