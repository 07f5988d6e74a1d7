//! The log thread of a host that is a cluster's member.

use std::io::ErrorKind;
use std::sync::Arc;

use technocore_chat::cluster::{LogOutcome, Replica, ReplicaFailure, ReplicaOutput, Transaction};
use technocore_chat::shard::{Event, Ticket, reply_channel};
use technocore_chat::storage::Reader;
use technocore_chat::storage::catalog::Catalog;
use technocore_chat::storage::disk::SLAB_FILE;
use technocore_chat::storage::journal::LogPosition;
use technocore_chat::workers::JournalOutput;

use super::{Core, Host, Report};
use crate::disk::{FakeDisk, Phase};

impl Host {
    pub fn ask_primary(&mut self, vouches_for: impl FnOnce(LogPosition) -> bool) {
        let now = self.now.steady;
        self.run_replica(|replica, mut send| {
            replica.ask_primary(now, vouches_for, &mut send);
            Ok(())
        });
    }

    /// Takes one step. If that gives a transaction, the next call must be `receive`.
    pub fn step_replica(&mut self) -> Option<Transaction> {
        for index in 0..self.cores() {
            for job in std::mem::take(&mut self.process.cores[index].journal_jobs) {
                self.replica().accept(index, job);
            }
        }
        let now = self.now.steady;
        self.run_replica(|replica, mut send| replica.step(now, &mut send))?
    }

    pub fn receive(&mut self, outcome: Option<LogOutcome>) {
        self.run_replica(|replica, mut send| replica.receive(outcome, &mut send));
    }

    /// A report brings the ticket back.
    pub fn ask_barrier(&mut self, ticket: Ticket) {
        let (responder, _) = reply_channel(ticket);
        self.replica().ask_barrier(responder);
    }

    pub fn replica(&mut self) -> &mut Replica {
        self.process.replica.as_mut().expect("the host is a member")
    }

    /// How much of the log the disk's checkpoint holds, whether or not the process runs.
    pub fn saved_log(&self) -> LogPosition {
        Catalog::open(&*self.disk).unwrap().ledger().unwrap().log
    }

    /// What the peer port gives: the catalog, the slab, and as much of each ring file as that names.
    pub fn give_copy(&mut self) -> FakeDisk {
        let copy = FakeDisk::new(self.rng.fork());
        copy.plant_catalog(&self.disk.catalog.lock().unwrap());
        if self.disk.volume().paths().any(|path| path == SLAB_FILE) {
            let volume = self.disk.volume();
            copy.volume().plant(SLAB_FILE, volume.content(SLAB_FILE));
        }
        let rooms = self.catalog().rooms().unwrap();
        for room in rooms.iter().filter(|room| room.ring.slot.is_none()) {
            let path = room.ring.path(&room.name);
            let volume = self.disk.volume();
            let content = &volume.content(&path)[..room.ring.bytes as usize];
            copy.volume().plant(&path, content);
        }
        copy
    }

    /// The process must have ended.
    pub fn replace_disk(&mut self, disk: FakeDisk) {
        self.disk = Arc::new(disk);
        self.reader = Reader::open(self.disk.clone()).expect("the catalog opens");
    }

    fn run_replica<T>(
        &mut self,
        method: impl FnOnce(&mut Replica, &mut dyn FnMut(ReplicaOutput)) -> Result<T, ReplicaFailure>,
    ) -> Option<T> {
        if self.is_down() {
            return None;
        }
        self.disk.volume().phase = Phase::Commit;
        let process = &mut self.process;
        let replica = process.replica.as_mut().expect("the host is a member");
        let mut send = |output| pass_on(output, &mut process.cores, &mut self.reports);
        let event = match method(replica, &mut send) {
            Ok(value) => return Some(value),
            Err(ReplicaFailure::Deposed) => "deposed by the log",
            Err(ReplicaFailure::LeftBehind) => "left behind",
            Err(ReplicaFailure::Journal(error)) if error.kind() != ErrorKind::StorageFull => {
                "journal failed"
            }
            Err(failure) => panic!("the replica failed: {failure}"),
        };
        self.reports.push(Report::Reached(event));
        process.has_exited = true;
        None
    }
}

fn pass_on(output: ReplicaOutput, cores: &mut [Core], reports: &mut Vec<Report>) {
    match output {
        ReplicaOutput::ToShard(core, event) => {
            if core == 0 && matches!(event, Event::Promote) {
                reports.push(Report::Reached("promotion"));
            }
            cores[core].queue.push_back(event.into());
        }
        ReplicaOutput::FromJournal(core, JournalOutput::Granted(grant)) => {
            cores[core].queue.push_back(Event::Grant(grant).into());
        }
        ReplicaOutput::FromJournal(..) => {}
        ReplicaOutput::Answered(ticket) => reports.push(Report::Passed(ticket)),
    }
}
