//! Checks of the whole server, for moments at which nothing is in flight.

use std::collections::BTreeSet;

use technocore_chat::protocol::{Name, RoomNote};
use technocore_chat::shard::{ListRooms, RoomOrder, Totals};
use technocore_chat::storage::catalog::Tally;
use technocore_chat::storage::journal::{Removal, list_streams};

use super::World;
use super::clients::Patience;
use crate::host::{CoreStep, Hung};
use crate::model::Change;
use crate::operation::Operation;

impl World {
    /// Mends the disk, waits for every answer, and then reads everything back.
    pub fn audit(&mut self) {
        self.trace(format_args!("audit"));
        self.mend();
        self.model.settle();
        for pending in self.pending.values() {
            let is_held = pending.patience == Patience::Waiting
                && self.model.may_stay_held(&pending.operation);
            assert!(is_held, "never answered: {:?}", pending.operation);
        }
        let waiters: usize = self
            .host
            .process
            .cores
            .iter()
            .map(|core| core.shard.gauges().waiters)
            .sum();
        assert_eq!(waiters, self.pending.len(), "a waiter was leaked");
        self.check_caps();
        self.check_totals();

        let mut reads = Vec::new();
        for (name, history) in &self.model.names {
            let set = history.changes().filter_map(|change| match change {
                Change::SetNote(id, _) | Change::SpendNonce(id, ..) => Some(*id),
                _ => None,
            });
            reads.extend(set.collect::<BTreeSet<_>>().into_iter().map(Operation::get));
            reads.push(Operation::Export(*name));
        }
        for read in reads {
            self.send(read);
        }
        self.run_until_quiet();
    }

    /// After a checkpoint on a sound disk, writes are taken again, and no file is left that nothing needs.
    pub fn check_recovery_of_space(&mut self) {
        self.run_until_quiet();
        self.checkpoint();
        self.step_checkpoints();
        self.run_until_quiet();
        assert!(
            self.host.process.cores.iter().all(|core| !core.is_full),
            "writes are still refused"
        );
        let rooms = self.host.catalog().rooms().unwrap();
        let needed: BTreeSet<_> = rooms
            .iter()
            .map(|room| room.ring.path(&room.name))
            .collect();
        let held = self
            .disk
            .volume()
            .paths()
            .filter(|path| path.starts_with("rooms/"))
            .cloned()
            .collect();
        assert_eq!(needed, held);
        assert!(
            list_streams(&*self.disk)
                .unwrap()
                .keys()
                .all(|id| id.run == self.host.process.journal_status.run)
        );
    }

    /// What an operator's purge ends with. Afterwards not even a power cut brings an erased record back.
    pub fn scrub(&mut self) {
        self.mend();
        for core in 0..self.host.cores() {
            self.step(core, CoreStep::StartSegment);
        }
        self.run_until_quiet();
        self.checkpoint();
        self.host.scrub().unwrap();
        self.check_erased();
    }

    /// No file holds a record that was erased or reaped, or would after a power cut.
    pub fn check_erased(&self) {
        let left = self
            .disk
            .volume()
            .reachable_contents()
            .collect::<Vec<_>>()
            .concat();
        for record in self.model.erased_records() {
            assert_eq!(
                memchr::memmem::find(&left, record.as_bytes()),
                None,
                "a scrub left {record}"
            );
        }
    }

    fn mend(&mut self) {
        self.disk.volume().heal();
        self.host.hung = Hung::default();
        self.run_until_quiet();
    }

    pub(super) fn check_caps(&self) {
        let caps = &self.host.process.shared.caps;
        let shared = RoomNote::ALL.map(|kind| {
            (
                caps.room_notes(kind),
                self.model
                    .notes()
                    .filter(|id| id.ns == kind.namespace())
                    .count() as u64,
            )
        });
        let totals = [
            (&caps.rooms, self.model.rooms()),
            (&caps.notes, self.model.notes().count() as u64),
        ];
        for (quota, held) in totals.into_iter().chain(shared) {
            assert_eq!(quota.used(), held, "a cap is miscounted: {caps:?}");
            assert!(
                held <= quota.max || self.has_lost,
                "a crash left more than a cap allows: {caps:?}"
            );
        }
    }

    /// What `/stats` and the head of `/rooms` are made from.
    fn check_totals(&mut self) {
        let mut totals = Totals::default();
        for core in &mut self.host.process.cores {
            let order = RoomOrder::Recent;
            let list = ListRooms { order, count: 0 };
            let responder = || panic!("a listing had to wait");
            let outcome = core.shard.call(list, 0, false, self.host.now, responder);
            totals.add(&outcome.unwrap().unwrap().totals);
        }
        let Totals { census, tally } = totals;
        let live = self
            .model
            .names
            .iter()
            .filter(|(_, history)| history.latest().is_live());
        let (listed, unlisted): (Vec<_>, Vec<_>) = live.partition(|(name, _)| name.is_listed());
        assert_eq!(
            (census.listed, census.unlisted),
            (listed.len() as u64, unlisted.len() as u64)
        );
        assert_eq!(
            census.listed_bytes + census.unlisted_bytes,
            self.model.room_bytes()
        );
        let published = self
            .host
            .process
            .shared
            .caps
            .room_bytes
            .load(std::sync::atomic::Ordering::Relaxed);
        assert_eq!(published as u64, self.model.room_bytes());
        assert_eq!(tally, self.expected_tally());
    }

    fn expected_tally(&self) -> Tally {
        let mut tally = Tally::default();
        for (name, history) in &self.model.names {
            let notes = &history.latest().notes;
            let counters = &mut tally.counters;
            tally.notes += notes.len() as i64;
            tally.note_bytes += notes
                .values()
                .map(|note| note.value.len() as i64)
                .sum::<i64>();
            for (before, change) in history.revisions.iter().zip(history.changes()) {
                match change {
                    Change::Message(_) if *name != Name::EVENTS => {
                        counters.messages += 1;
                        counters.rooms_created += u64::from(!before.state.is_live());
                    }
                    Change::RemoveRoom(Removal::Idle, _) => counters.reaped_idle += 1,
                    Change::RemoveRoom(Removal::Stillborn, _) => counters.reaped_stillborn += 1,
                    Change::SetNote(id, ..) if id.ns.as_str() != "room-nonce" => {
                        counters.notes_written += 1;
                        counters.topics_written += u64::from(id.ns.as_str() == "topic");
                    }
                    _ => {}
                }
            }
        }
        tally
    }
}
