//! Faults of the slab, which small rooms share. Damage to one slot or one row must cost one room.

use std::ops::Range;

use fastrand::Rng;
use technocore_chat::config::limits::SLOT_BYTES_MAX;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::storage::disk::{Disk, Mode, SLAB_FILE};
use technocore_chat::storage::slab::used_offsets;

use crate::damage::{
    HURT, REFUSED, WHOLE, expect_whole_room_served, save_and_restart, two_rooms_with,
};
use crate::disk::{Barrier, Fault, FileFault, Phase};
use crate::operation::{Answer, Operation};
use crate::world::World;

/// Returns two small rooms that are saved, and the offsets of the hurt one's label and records.
fn two_slots() -> (World, Range<usize>) {
    let mut world = two_rooms_with(SLOT_BYTES_MAX);
    save_and_restart(&mut world);
    // A run's first checkpoint would finish any erasure by itself.
    world.run_background_work();
    let room = world.host.catalog().room(&HURT).unwrap().unwrap();
    let offsets = used_offsets(&HURT, &room.ring).unwrap();
    (world, offsets.start as usize..offsets.end as usize)
}

fn flip(world: &World, offset: usize) {
    let mut volume = world.disk.volume();
    volume.tamper(SLAB_FILE, |bytes| bytes[offset] ^= 1);
}

fn slab_holds(world: &World, text: &str) -> bool {
    let volume = world.disk.volume();
    memchr::memmem::find(volume.content(SLAB_FILE), text.as_bytes()).is_some()
}

#[test]
fn any_flipped_byte_of_a_slot_stops_the_reads_of_its_room_alone() {
    let (mut world, offsets) = two_slots();
    for offset in offsets {
        flip(&world, offset);
        world.restart(false, 1, None).unwrap();
        for read in [Operation::newest(HURT), Operation::Export(HURT)] {
            assert_eq!(world.ask(read), REFUSED, "offset {offset}");
        }
        assert_ne!(world.ask(Operation::Export(WHOLE)), REFUSED);
        flip(&world, offset);
    }
}

#[test]
fn a_checkpoint_neither_hides_the_damage_of_a_slot_nor_stops_at_it() {
    // One message fits in the slot, four outgrow it, and twelve make a trim.
    for messages in [1, 4, 12] {
        for is_label_hurt in [false, true] {
            let (mut world, offsets) = two_slots();
            // The room is in memory, so that it takes writes.
            world.ask(Operation::newest(HURT));
            flip(
                &world,
                if is_label_hurt {
                    offsets.start
                } else {
                    offsets.end - 5
                },
            );
            for _ in 0..messages {
                let answer = world.ask(Operation::say(HURT, "from memory"));
                assert!(matches!(answer, Answer::Page(_)));
            }
            save_and_restart(&mut world);
            let export = world.ask(Operation::Export(HURT));
            // A trim that keeps only new messages leaves no damage.
            assert_eq!(export == REFUSED, messages < 12, "{messages}: {export:?}");
            expect_whole_room_served(&mut world);
        }
    }
}

#[test]
fn a_row_that_points_at_another_rooms_slot_neither_shows_nor_harms_that_room() {
    for last in [Operation::say(HURT, "more"), Operation::Purge(HURT)] {
        let (mut world, _) = two_slots();
        world.ask(Operation::newest(HURT));
        let sql = "UPDATE rooms SET (slot, bytes, checksum) = \
                   (SELECT slot, bytes, checksum FROM rooms WHERE name = 'whole') WHERE name = 'hurt'";
        assert_eq!(world.disk.catalog.lock().unwrap().execute(sql, []), Ok(1));
        let is_purged = matches!(world.ask(last), Answer::Found(true));
        world.run_background_work();
        save_and_restart(&mut world);
        assert_eq!(world.ask(Operation::Export(HURT)) == REFUSED, !is_purged);
        expect_whole_room_served(&mut world);
    }
}

#[test]
fn a_lost_slab_is_never_an_empty_room_and_new_rooms_work() {
    let (mut world, _) = two_slots();
    world.disk.remove(SLAB_FILE).unwrap();
    world.restart(false, 1, None).unwrap();
    assert_eq!(world.ask(Operation::Purge(WHOLE)), Answer::Found(true));
    world.ask(Operation::say(WHOLE, "again"));
    save_and_restart(&mut world);
    assert_eq!(world.ask(Operation::newest(HURT)), REFUSED);
    expect_whole_room_served(&mut world);
}

#[test]
fn a_slab_that_cannot_be_used_stops_the_writes_and_loses_none() {
    for fault in [
        FileFault::Unreadable,
        FileFault::ReadOnly,
        FileFault::Forbidden,
    ] {
        let (mut world, _) = two_slots();
        world.ask(Operation::say(HURT, "more"));
        world.disk.volume().break_file(SLAB_FILE, fault);
        world.checkpoint();
        world.run_until_quiet();
        let write = world.ask(Operation::say(HURT, "refused"));
        assert!(
            matches!(write, Answer::Refused(Kind::CannotStore, _)),
            "{fault:?}: {write:?}"
        );

        world.disk.volume().mend_files();
        world.is_damaged = false;
        world.check_recovery_of_space();
        world.restart(true, 1, None).unwrap();
        world.audit();
    }
}

#[test]
fn a_slot_is_wiped_once_its_ring_has_moved_or_gone() {
    for punches_holes in [true, false] {
        let (mut world, _) = two_slots();
        world.disk.volume().punches_holes = punches_holes;
        for _ in 0..6 {
            world.ask(Operation::say(HURT, "outgrows the slot"));
        }
        world.run_background_work();
        for room in [HURT, WHOLE] {
            assert!(slab_holds(&world, "hello"));
            world.ask(Operation::Purge(room));
            world.run_background_work();
        }
        assert!(!slab_holds(&world, "hello") && !slab_holds(&world, "outgrows"));
    }
}

/// The failed sync leaves zeros in the page cache, and some of the records on the disk.
#[test]
fn a_scrub_wipes_what_a_failed_sync_has_left_on_the_disk() {
    let leaves_records = |omitted, seed| {
        let (mut world, offsets) = two_slots();
        world.ask(Operation::Purge(HURT));
        world.run_background_work();
        let slab = world.disk.open(SLAB_FILE, Mode::Write).unwrap();
        world.disk.volume().rng = Rng::with_seed(seed);
        world.disk.volume().armed = Some((Fault::Error, 0));
        slab.sync().unwrap_err();
        world.disk.volume().omitted = omitted;
        world.host.scrub().unwrap();
        let mut volume = world.disk.volume();
        volume.cut_power();
        let slot = &volume.content(SLAB_FILE)[offsets];
        slot.iter().any(|byte| *byte != 0)
    };
    let omitted = Some((Phase::Scrub, Barrier::DropCachedPages));
    assert!((0..8).any(|seed| leaves_records(omitted, seed)));
    assert!(!(0..8).any(|seed| leaves_records(None, seed)));
}
