//! Bytes that change behind the server's back. The model lets a read be refused here, and never lets it be wrong.

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId, RoomNote};
use technocore_chat::storage::Error;
use technocore_chat::storage::disk::Disk;

use crate::operation::{Answer, DIDS, Operation, Post, Signed};
use crate::world::{DEFAULTS, World};

pub const HURT: Name = Name::constant("hurt");
pub const WHOLE: Name = Name::constant("whole");
pub const REFUSED: Answer = Answer::Refused(Kind::CannotRead, None);

/// Two rooms on one core, with each message in a frame of its own and no checkpoint yet.
/// Each gets a file of its own.
pub fn two_rooms() -> World {
    two_rooms_with(0)
}

pub fn two_rooms_with(small_ring_bytes_max: u64) -> World {
    let mut world = World::new(
        Settings {
            cores: 1,
            room_ring_bytes: 1000,
            small_ring_bytes_max,
            ..DEFAULTS.clone()
        },
        Rng::with_seed(1),
    );
    for room in [HURT, WHOLE, HURT, WHOLE, HURT] {
        world.ask(Operation::say(room, "hello"));
    }
    world.is_damaged = true;
    world
}

/// Leaves nothing in memory or in a journal.
pub fn save_and_restart(world: &mut World) {
    world.checkpoint();
    world.restart(false, 1, None).unwrap();
}

pub fn path_of(world: &World, prefix: &str) -> String {
    world
        .disk
        .volume()
        .paths()
        .find(|path| path.starts_with(prefix))
        .unwrap()
        .clone()
}

pub fn expect_whole_room_served(world: &mut World) {
    for operation in [
        Operation::say(WHOLE, "more"),
        Operation::newest(WHOLE),
        Operation::Export(WHOLE),
    ] {
        assert!(!matches!(world.ask(operation), Answer::Refused(..)));
    }
}

#[test]
fn a_damaged_ring_file_is_never_an_empty_room() {
    let harms: [fn(&World, &str); 5] = [
        |world, path| world.disk.remove(path).unwrap(),
        |world, path| world.disk.volume().tamper(path, Vec::clear),
        |world, path| {
            world
                .disk
                .volume()
                .tamper(path, |bytes| bytes.truncate(bytes.len() / 3 * 2))
        },
        |world, path| world.disk.volume().tamper(path, |bytes| bytes.fill(0)),
        |world, path| world.disk.volume().tamper(path, |bytes| bytes.fill(b'\n')),
    ];
    for harm in harms {
        for first in [
            Operation::newest(HURT),
            Operation::Export(HURT),
            Operation::say(HURT, "more"),
        ] {
            let mut world = two_rooms();
            save_and_restart(&mut world);
            harm(&world, &path_of(&world, "rooms/hurt."));
            for operation in [first, Operation::newest(HURT), Operation::say(HURT, "more")] {
                assert_eq!(world.ask(operation), REFUSED);
            }
            let listing = world.ask(Operation::ListRooms(HURT));
            assert!(matches!(listing, Answer::Names(names) if names.contains(&HURT)));
            expect_whole_room_served(&mut world);

            // An operator can clear the damage away, and the seqs go on.
            assert_eq!(world.ask(Operation::Purge(HURT)), Answer::Found(true));
            assert!(
                matches!(world.ask(Operation::say(HURT, "again")), Answer::Page(page) if page.head == 4)
            );
            world.check_recovery_of_space();
        }
    }
}

#[test]
fn any_flipped_byte_of_a_ring_file_stops_its_export() {
    let mut world = two_rooms();
    save_and_restart(&mut world);
    let path = path_of(&world, "rooms/hurt.");
    let size = world.disk.volume().tamper(&path, |bytes| bytes.len());
    for offset in 0..size {
        world
            .disk
            .volume()
            .tamper(&path, |bytes| bytes[offset] ^= 1);
        world.restart(false, 1, None).unwrap();
        assert_eq!(
            world.ask(Operation::Export(HURT)),
            REFUSED,
            "offset {offset}"
        );
        world
            .disk
            .volume()
            .tamper(&path, |bytes| bytes[offset] ^= 1);
    }
    expect_whole_room_served(&mut world);
}

#[test]
fn a_compaction_neither_hides_damage_nor_stops_at_it() {
    let mut world = two_rooms();
    for _ in 0..7 {
        world.ask(Operation::say(HURT, "hello"));
    }
    world.checkpoint();
    let path = path_of(&world, "rooms/hurt.");
    // A letter of the last text, which leaves the record well-formed.
    world
        .disk
        .volume()
        .tamper(&path, |bytes| *bytes.iter_mut().nth_back(4).unwrap() ^= 1);
    for _ in 0..4 {
        assert!(matches!(
            world.ask(Operation::say(HURT, "from memory")),
            Answer::Page(_)
        ));
    }
    expect_whole_room_served(&mut world);
    save_and_restart(&mut world);
    assert_eq!(world.ask(Operation::Export(HURT)), REFUSED);
    expect_whole_room_served(&mut world);
}

#[test]
fn a_damaged_note_is_never_a_missing_one() {
    let club = Name::constant("d-club");
    let plain = NoteId {
        ns: Namespace::constant("ns"),
        key: Name::constant("key"),
    };
    let owner = RoomNote::Owner.id(club);
    let claim = |key: usize| {
        Operation::set(
            owner,
            DIDS[key].as_str(),
            Some(Signed {
                key,
                nonce: key as u64 + 1,
            }),
        )
    };
    let mut world = two_rooms();
    assert!(matches!(world.ask(claim(0)), Answer::Written(_)));
    world.ask(Operation::set(plain, "value", None));
    save_and_restart(&mut world);
    let sql = "UPDATE note_records SET value = ? WHERE id IN \
               (SELECT record FROM note_keys WHERE ns IN ('room-owners', 'ns'))";
    assert_eq!(
        world
            .disk
            .catalog
            .lock()
            .unwrap()
            .execute(sql, [DIDS[1].as_str()]),
        Ok(2)
    );

    let by_stranger = Operation::Post(Post::new(
        club,
        "mine now",
        Some(Signed { key: 1, nonce: 1 }),
    ));
    for operation in [
        Operation::say(club, "unsigned"),
        by_stranger,
        claim(1),
        Operation::get(plain),
    ] {
        assert_eq!(world.ask(operation), REFUSED);
    }
    expect_whole_room_served(&mut world);
}

#[test]
fn a_flipped_byte_in_a_synced_frame_stops_the_start() {
    let mut world = two_rooms();
    let path = path_of(&world, "journal/");
    let size = world.disk.volume().tamper(&path, |bytes| bytes.len());
    // Nothing vouches for the last frame, so damage there cannot be told from a torn write.
    world.ask(Operation::say(WHOLE, "last"));
    for offset in 0..size {
        world
            .disk
            .volume()
            .tamper(&path, |bytes| bytes[offset] ^= 1);
        let started = world.restart(false, 1, None);
        assert!(
            matches!(&started, Err(Error::Damage(place)) if place.starts_with("journal 1-0")),
            "{started:?}"
        );
        world
            .disk
            .volume()
            .tamper(&path, |bytes| bytes[offset] ^= 1);
    }
    world.restart(false, 1, None).unwrap();
    world.audit();
}
