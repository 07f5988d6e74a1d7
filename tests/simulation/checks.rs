//! Checks of a whole host against the model, and what the model must know of a host.

use std::collections::BTreeSet;

use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, RoomNote};
use technocore_chat::shard::{ListRooms, RoomOrder, Totals};
use technocore_chat::storage::catalog::Tally;
use technocore_chat::storage::journal::Removal;

use crate::disk::{Fault, Phase};
use crate::host::Host;
use crate::model::{Change, Leeway, Model};
use crate::operation::Operation;
use crate::world::DEFAULTS;

/// Tells the model which of the refusals that depend on more than one name have a cause now.
pub fn note_causes(model: &mut Model, host: &Host, core: usize) {
    let caps = &host.process.shared.caps;
    // A claim needs two notes at once.
    let notes_are_full = caps.notes.used() + 2 > caps.notes.max
        || RoomNote::ALL
            .iter()
            .any(|kind| caps.room_notes(*kind).is_spent());
    let causes = [
        (Kind::RoomLimit, caps.rooms.is_spent()),
        (Kind::NoteLimit, notes_are_full),
        (Kind::StorageFull, may_squeeze(model)),
        (Kind::CannotStore, host.process.cores[core].is_full),
    ];
    for (kind, holds) in causes {
        if holds {
            model.excuse(kind);
        }
    }
}

pub fn leeway(model: &Model, host: &Host) -> Leeway {
    let last_fault = host.disk.volume().struck.last().copied();
    Leeway {
        is_squeezed: may_squeeze(model),
        is_short_of_space: host.disk.volume().is_filled(),
        has_met_error: last_fault == Some((Fault::Error, Phase::Checkpoint)),
    }
}

fn may_squeeze(model: &Model) -> bool {
    model.settings.max_total_room_bytes < DEFAULTS.max_total_room_bytes
}

/// The reads that show all that was ever stored.
pub fn reads_of_everything(model: &Model) -> Vec<Operation> {
    let mut reads = Vec::new();
    for (name, history) in &model.names {
        let set = history.changes().filter_map(|change| match change {
            Change::SetNote(id, _) | Change::SpendNonce(id, ..) => Some(*id),
            _ => None,
        });
        reads.extend(set.collect::<BTreeSet<_>>().into_iter().map(Operation::get));
        reads.push(Operation::Export(*name));
    }
    reads
}

/// No file holds a record that was erased or reaped, or would after a power cut.
pub fn check_erased(model: &Model, host: &Host) {
    let left = host
        .disk
        .volume()
        .reachable_contents()
        .collect::<Vec<_>>()
        .concat();
    for record in model.erased_records() {
        assert_eq!(
            memchr::memmem::find(&left, record.as_bytes()),
            None,
            "a scrub left {record}"
        );
    }
}

/// `has_lost` says whether a crash may have lost answered writes.
pub fn check_caps(model: &Model, host: &Host, has_lost: bool) {
    let caps = &host.process.shared.caps;
    let shared = RoomNote::ALL.map(|kind| {
        (
            caps.room_notes(kind),
            model.notes().filter(|id| id.ns == kind.namespace()).count() as u64,
        )
    });
    let totals = [
        (&caps.rooms, model.rooms()),
        (&caps.notes, model.notes().count() as u64),
    ];
    for (quota, held) in totals.into_iter().chain(shared) {
        assert_eq!(quota.used(), held, "a cap is miscounted: {caps:?}");
        assert!(
            held <= quota.max || has_lost,
            "a crash left more than a cap allows: {caps:?}"
        );
    }
}

/// What `/stats` and the head of `/rooms` are made from.
pub fn check_totals(model: &Model, host: &mut Host) {
    let mut totals = Totals::default();
    for core in &mut host.process.cores {
        let order = RoomOrder::Recent;
        let list = ListRooms { order, count: 0 };
        let responder = || panic!("a listing had to wait");
        let outcome = core.shard.call(list, 0, false, host.now, responder);
        totals.add(&outcome.unwrap().unwrap().totals);
    }
    let Totals { census, tally } = totals;
    let live = model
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
        model.room_bytes()
    );
    let published = host
        .process
        .shared
        .caps
        .room_bytes
        .load(std::sync::atomic::Ordering::Relaxed);
    assert_eq!(published as u64, model.room_bytes());
    assert_eq!(tally, expected_tally(model));
}

fn expected_tally(model: &Model) -> Tally {
    let mut tally = Tally::default();
    for (name, history) in &model.names {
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
