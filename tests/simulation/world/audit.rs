//! Checks of the whole server, for moments at which nothing is in flight.

use std::collections::BTreeSet;

use technocore_chat::storage::disk::SLAB_FILE;
use technocore_chat::storage::journal::list_streams;
use technocore_chat::storage::slab::FreeSlots;

use super::World;
use crate::checks;
use crate::host::{CoreStep, Hung};
use crate::request::Patience;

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
        checks::check_caps(&self.model, &self.host, self.has_lost);
        checks::check_totals(&self.model, &mut self.host);
        for read in checks::reads_of_everything(&self.model) {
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
            .filter(|room| room.ring.slot.is_none())
            .map(|room| room.ring.path(&room.name))
            .collect();
        let held = self
            .disk
            .volume()
            .paths()
            .filter(|path| path.starts_with("rooms/") && *path != SLAB_FILE)
            .cloned()
            .collect();
        assert_eq!(needed, held);
        if !self.is_damaged {
            let free_slots = self.host.free_slots();
            assert_eq!(
                free_slots.taken_bytes(),
                FreeSlots::beside(&*self.disk, &rooms)
                    .unwrap()
                    .taken_bytes(),
                "a slot was leaked, or freed twice"
            );
        }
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

    pub fn check_erased(&self) {
        checks::check_erased(&self.model, &self.host);
    }

    fn mend(&mut self) {
        self.disk.volume().heal();
        self.host.hung = Hung::default();
        self.run_until_quiet();
    }
}
