//! Faults that last, so that no retry gets past them. The host fails any test in which a fault of
//! one ring file makes a checkpoint fail.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId};

use crate::damage::{HURT, REFUSED, WHOLE, expect_whole_room_served, path_of, two_rooms};
use crate::disk::{CatalogFault, FileFault};
use crate::operation::{Answer, Operation};
use crate::world::{DEFAULTS, World};

fn note() -> NoteId {
    NoteId {
        ns: Namespace::constant("ns"),
        key: Name::constant("key"),
    }
}

fn say(world: &mut World, room: Name, times: usize) {
    for _ in 0..times {
        let answer = world.ask(Operation::say(room, "hello"));
        assert!(matches!(answer, Answer::Page(_)), "{answer:?}");
    }
}

/// Gives the hurt room a saved file with `fault`, and then enough messages for a trim to need that file.
fn trim_with(fault: FileFault) -> (World, String) {
    let mut world = two_rooms();
    say(&mut world, HURT, 7);
    world.run_background_work();
    let ring = path_of(&world, "rooms/hurt.");
    world.disk.volume().break_file(&ring, fault);
    say(&mut world, HURT, 4);
    world.run_background_work();
    expect_whole_room_served(&mut world);
    (world, ring)
}

fn exists(world: &World, path: &str) -> bool {
    world.disk.volume().paths().any(|other| other == path)
}

#[test]
fn an_unreadable_ring_costs_its_room_until_it_can_be_read() {
    let (mut world, _) = trim_with(FileFault::Unreadable);
    world.restart(true, 1, None).unwrap();
    assert_eq!(world.ask(Operation::Export(HURT)), REFUSED);
    expect_whole_room_served(&mut world);

    world.disk.volume().mend_files();
    world.restart(true, 1, None).unwrap();
    assert_ne!(world.ask(Operation::Export(HURT)), REFUSED);
    world.audit();
}

#[test]
fn a_ring_that_cannot_be_written_is_replaced_and_costs_nothing() {
    let mut world = two_rooms();
    world.run_background_work();
    let ring = path_of(&world, "rooms/hurt.");
    world.disk.volume().break_file(&ring, FileFault::ReadOnly);
    say(&mut world, HURT, 1);
    world.run_background_work();
    assert!(!exists(&world, &ring));

    world.is_damaged = false;
    world.restart(true, 1, None).unwrap();
    world.audit();
}

#[test]
fn a_ring_that_cannot_be_opened_is_set_aside() {
    let (mut world, _) = trim_with(FileFault::Forbidden);
    world.restart(true, 1, None).unwrap();
    assert!(path_of(&world, "damaged/").contains("hurt"));
    assert_eq!(world.ask(Operation::Export(HURT)), REFUSED);
    expect_whole_room_served(&mut world);
}

#[test]
fn files_that_cannot_be_deleted_stop_no_other_deletion_and_no_reaping() {
    let (mut world, ring) = trim_with(FileFault::Undeletable);
    let stuck_journal = path_of(&world, "journal/1-");
    let mut volume = world.disk.volume();
    volume.break_file(&stuck_journal, FileFault::Undeletable);
    drop(volume);
    world.restart(false, 1, None).unwrap();
    world.ask(Operation::set(note(), "value", None));
    let later_journal = path_of(&world, "journal/2-");
    world.restart(false, 1, None).unwrap();

    world.pass_time(Duration::from_secs(2 * DEFAULTS.idle_seconds));
    world.run_background_work();
    assert!(exists(&world, &ring) && exists(&world, &stuck_journal));
    assert!(!exists(&world, &later_journal));
    assert_eq!(world.events.get("note reaped"), Some(&1));

    world.disk.volume().mend_files();
    world.restart(false, 1, None).unwrap();
    world.audit();
    world.check_recovery_of_space();
}

fn set_catalog_fault(world: &World, fault: Option<CatalogFault>) {
    world.disk.set_catalog_fault(fault);
    let writer = world.host.catalog();
    world.disk.limit_growth(writer.connection()).unwrap();
}

#[test]
fn a_failing_catalog_stops_the_writes_and_loses_none() {
    for fault in [
        CatalogFault::CommitsFail,
        CatalogFault::Unreadable,
        CatalogFault::Full { leaving_pages: 0 },
    ] {
        for ends_in_power_cut in [false, true] {
            let settings = Settings {
                cores: 1,
                ..DEFAULTS.clone()
            };
            let mut world = World::new(settings, Rng::with_seed(1));
            say(&mut world, WHOLE, 2);
            // The note needs pages that a full catalog does not have.
            world.ask(Operation::set(note(), &"x".repeat(8000), None));

            set_catalog_fault(&world, Some(fault));
            for _ in 0..3 {
                world.checkpoint();
                world.run_until_quiet();
                let write = world.ask(Operation::say(WHOLE, "refused"));
                assert!(
                    matches!(write, Answer::Refused(Kind::CannotStore, _)),
                    "{fault:?}: {write:?}"
                );
                let read = world.ask(Operation::newest(WHOLE));
                assert!(matches!(read, Answer::Page(_)), "{fault:?}: {read:?}");
            }

            set_catalog_fault(&world, None);
            if ends_in_power_cut {
                world.restart(true, 1, None).unwrap();
            }
            world.check_recovery_of_space();
            say(&mut world, WHOLE, 1);
            world.audit();
        }
    }
}
