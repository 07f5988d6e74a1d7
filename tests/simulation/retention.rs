//! Days and months at the default settings. The model refuses anything that goes early; these look for what goes late.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::coordinator::Target;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId, RoomNote, Seq};
use technocore_chat::storage::catalog::StoredNote;
use technocore_chat::storage::journal::RuleKind;

use crate::operation::{Answer, DIDS, Operation, Post, Signed};
use crate::world::{DEFAULTS, World};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const WEEK: u64 = 7 * DAY;
/// The most that the protocol lets a reap be late.
const LATE: u64 = 600;
const CLUB: Name = Name::constant("d-club");

/// A server whose checkpointer looks for work twice within that allowance.
struct Server {
    world: World,
    seconds: u64,
}

impl Server {
    fn new(settings: Settings) -> Self {
        Self {
            world: World::new(settings, Rng::with_seed(1)),
            seconds: 0,
        }
    }

    fn run_until(&mut self, seconds: u64) {
        while self.seconds < seconds {
            self.jump_to(seconds.min(self.seconds + LATE / 2));
        }
    }

    /// One pass of all background work, after a time with none.
    fn jump_to(&mut self, seconds: u64) {
        self.world
            .pass_time(Duration::from_secs(seconds - self.seconds));
        self.seconds = seconds;
        self.world.run_background_work();
    }

    fn restart(&mut self) {
        self.world
            .restart(true, self.world.host.cores() % 3 + 1, None)
            .unwrap();
    }

    fn say(&mut self, room: Name, messages: usize) {
        for _ in 0..messages {
            assert!(matches!(
                self.world.ask(Operation::say(room, "hello")),
                Answer::Page(_)
            ));
        }
    }

    fn claim(&mut self, nonce: u64) -> Answer {
        self.world.ask(Operation::set(
            RoomNote::Owner.id(CLUB),
            DIDS[0].as_str(),
            Some(Signed { key: 0, nonce }),
        ))
    }

    /// The room's generation, its head and its oldest readable message.
    fn position(&mut self, room: Name) -> (u64, Seq, Option<Seq>) {
        let Answer::Page(page) = self.world.ask(Operation::newest(room)) else {
            panic!("{room} cannot be read")
        };
        (page.generation, page.head, page.oldest)
    }

    fn has_room(&mut self, room: Name) -> bool {
        self.position(room).2.is_some()
    }

    /// Whether there is a note, or a nonce that it has left behind.
    fn has_note(&mut self, id: NoteId) -> bool {
        let nothing = Answer::Note(StoredNote::Absent { spent_nonce: None });
        self.world.ask(Operation::get(id)) != nothing
    }

    #[track_caller]
    fn expect_end_at(&mut self, due: u64, exists: impl Fn(&mut Self) -> bool) {
        self.run_until(due - 1);
        assert!(exists(self), "it went early");
        self.run_until(due + LATE);
        assert!(!exists(self), "it is late");
    }
}

#[test]
fn a_week_takes_away_what_is_idle_and_nothing_else() {
    let [idle, stillborn, busy] = ["idle", "p-stillborn", "busy"].map(Name::constant);
    let [note, rewritten] = ["once", "twice"].map(|key| NoteId {
        ns: Namespace::constant("ns"),
        key: Name::constant(key),
    });
    let mut server = Server::new(DEFAULTS.clone());
    for (room, n) in [(idle, 2), (stillborn, 1), (busy, 2), (Name::EVENTS, 1)] {
        server.say(room, n);
    }
    server.run_until(HOUR);
    server.world.ask(Operation::set(note, "1", None));
    server.world.ask(Operation::set(rewritten, "1", None));

    server.expect_end_at(DAY, |server| server.has_room(stillborn));
    server.run_until(2 * DAY);
    server.say(busy, 1);
    server.run_until(2 * DAY + HOUR);
    server.world.ask(Operation::set(rewritten, "2", None));
    server.restart();
    server.expect_end_at(WEEK, |server| server.has_room(idle));
    server.expect_end_at(WEEK + HOUR, |server| server.has_note(note));
    server.expect_end_at(WEEK + 2 * DAY, |server| server.has_room(busy));
    server.expect_end_at(WEEK + 2 * DAY + HOUR, |server| server.has_note(rewritten));
    assert!(server.has_room(Name::EVENTS));

    // A recreated room goes on counting, and is stillborn by its messages since then.
    server.restart();
    server.say(idle, 1);
    assert_eq!(server.position(idle), (2, 3, Some(3)));
    server.expect_end_at(server.seconds + DAY, |server| server.has_room(idle));
    server.world.audit();
    server.world.check_recovery_of_space();
}

#[test]
fn an_ephemeral_message_goes_on_the_second() {
    let room = Name::constant("e-flash");
    let mut server = Server::new(Settings {
        cache_bytes: 0,
        ..DEFAULTS.clone()
    });
    for minute in 0..3 {
        server.run_until(60 * minute);
        server.say(room, 1);
    }
    for (seconds, oldest) in [
        (900, Some(1)),
        (901, Some(2)),
        (960, Some(2)),
        (961, Some(3)),
        (1021, None),
    ] {
        server.run_until(seconds);
        assert_eq!(server.position(room), (1, 3, oldest), "after {seconds}s");
        server.restart();
    }
    assert_eq!(
        server.world.ask(Operation::Export(room)),
        Answer::Export {
            generation: 1,
            lines: String::new()
        }
    );
}

#[test]
fn ownership_lasts_as_long_as_its_room_and_its_counter_as_long_as_the_name() {
    let [owner, allow, counter] = RoomNote::OWNERSHIP.map(|kind| kind.id(CLUB));
    let mut server = Server::new(DEFAULTS.clone());
    assert!(matches!(server.claim(5), Answer::Written(_)));
    server.world.ask(Operation::set(
        allow,
        DIDS[1].as_str(),
        Some(Signed { key: 0, nonce: 6 }),
    ));
    for (nonce, day) in [(1, 0), (2, 0), (3, 3)] {
        server.run_until(day * DAY);
        server.world.ask(Operation::Post(Post::new(
            CLUB,
            "hello",
            Some(Signed { key: 1, nonce }),
        )));
    }
    server.expect_end_at(3 * DAY + WEEK, |server| {
        let has_room = server.has_room(CLUB);
        assert_eq!(
            [server.has_note(owner), server.has_note(allow)],
            [has_room; 2]
        );
        has_room
    });

    server.restart();
    assert_eq!(
        server.world.ask(Operation::get(counter)),
        Answer::Note(StoredNote::Absent {
            spent_nonce: Some(6)
        })
    );
    assert!(matches!(
        server.claim(6),
        Answer::Refused(Kind::SpentNonce, _)
    ));
    // With no room, a claim lasts a week.
    assert!(matches!(server.claim(7), Answer::Written(_)));
    let lapses_at = server.seconds + WEEK;
    server.expect_end_at(lapses_at, |server| server.has_note(owner));

    server.jump_to(lapses_at + 90 * DAY - 1);
    assert_eq!(
        (server.position(CLUB), server.has_note(counter)),
        ((1, 3, None), true)
    );
    server.run_until(lapses_at + 90 * DAY + 2 * LATE);
    assert_eq!(
        (server.position(CLUB), server.has_note(counter)),
        ((0, 0, None), false)
    );
    assert!(matches!(server.claim(1), Answer::Written(_)));
}

#[test]
fn only_the_newest_reaped_names_are_remembered() {
    let mut server = Server::new(Settings {
        max_rooms: 1,
        ..DEFAULTS.clone()
    });
    let rooms: Vec<_> = (0..40)
        .map(|count| Name::constant(&format!("room-{}", 40 - count)))
        .collect();
    for (count, room) in rooms.iter().enumerate() {
        server.say(*room, 1);
        server.jump_to(server.seconds + DAY);
        if count % 16 == 0 {
            server.restart();
        }
    }
    let heads: Vec<_> = rooms.iter().map(|room| server.position(*room).1).collect();
    assert_eq!(heads, [&[0; 8][..], &[1; 32]].concat());
    server.say(rooms[0], 1);
    assert_eq!(server.position(rooms[0]), (1, 1, Some(1)));
}

#[test]
fn a_room_written_before_the_clock_stepped_back_delays_no_other() {
    let [before, after] = ["before", "after"].map(Name::constant);
    let mut server = Server::new(Settings {
        cores: 1,
        ..DEFAULTS.clone()
    });
    server.say(before, 1);
    server.world.step_clock(-(HOUR as i64) * 1_000_000);
    server.say(after, 1);
    server.expect_end_at(DAY, |server| server.has_room(after));
    server.expect_end_at(DAY + HOUR, |server| server.has_room(before));
}

#[test]
fn a_start_finishes_an_erasure_that_a_crash_cut_short() {
    for is_saved in [false, true] {
        let mut server = Server::new(DEFAULTS.clone());
        server.say(CLUB, 2);
        server.world.run_background_work();
        assert_eq!(
            server.world.ask(Operation::Purge(CLUB)),
            Answer::Found(true)
        );
        if is_saved {
            server.world.checkpoint();
        }
        server.restart();
        server.world.run_background_work();
        server.world.check_erased();
    }
}

#[test]
fn what_is_pinned_stays_and_goes_once_the_pin_is_lifted() {
    let topic = RoomNote::Topic.id(CLUB);
    let pin = (RuleKind::Pin, Target::Room(CLUB));
    let mut server = Server::new(DEFAULTS.clone());
    server.say(CLUB, 1);
    server.world.ask(Operation::set(topic, "news", None));
    server.world.ask(Operation::SetRule(pin, true));
    for weeks in 1..=2 {
        server.restart();
        server.jump_to(weeks * WEEK);
        assert!(server.has_room(CLUB) && server.has_note(topic));
    }
    server.world.ask(Operation::SetRule(pin, false));
    assert!(!server.has_room(CLUB));
    server.jump_to(3 * WEEK);
    assert!(!server.has_note(topic));
}
