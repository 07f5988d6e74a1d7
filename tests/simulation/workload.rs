//! Random requests, on so few names and keys that they keep running into each other.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::coordinator::Target;
use technocore_chat::protocol::{Name, Namespace, NoteId, Policy, RoomNote, Seq, Timestamp};
use technocore_chat::shard::{Condition, Cursor, Read, WatchNotes};
use technocore_chat::storage::journal::RuleKind;

use crate::model::{Model, State};
use crate::operation::{
    DIDS, DeleteNote, Operation, Post, Rule, SetNote, Signed, Take, Terms, page,
};

const ROOMS: [&str; 8] = [
    "lobby", "d-club", "e-flash", "p-hidden", "d-e-both", "d-den", "hall", "events",
];
const KEYS: [&str; 5] = ["a", "b", "p-c", "d", "e"];
const TASKS: [&str; 4] = ["a1", "a2", "b1", "p-t"];
const WORKERS: [&str; 3] = ["ann", "bob", "eve"];
const PATHS: [&str; 5] = ["src", "src/a", "src/a/b", "src/ab", "docs"];

pub struct Workload {
    rng: Rng,
    pub rooms: Vec<Name>,
    namespaces: Vec<Namespace>,
    keys: usize,
    signers: usize,
    padding_max: usize,
    /// Makes each text unique, and each nonce the highest yet.
    serial: u64,
    /// Any of them may be sent again, by its client or by someone who has seen its URL.
    writes: Vec<Operation>,
    last_rule: Option<Rule>,
}

impl Workload {
    pub fn new(mut rng: Rng) -> Self {
        let mut rooms = ROOMS.map(Name::constant).to_vec();
        rng.shuffle(&mut rooms);
        rooms.truncate(rng.usize(1..=5));
        let signers = [2, 2, 3, DIDS.len()][rng.usize(..4)];
        let padding_max = [1, 1, 100, 3000][rng.usize(..4)];
        let mut namespaces = vec![
            Namespace::constant("jobs"),
            Namespace::constant("keys"),
            Namespace::of_key(&DIDS[0]),
            Namespace::of_key(&DIDS[1]),
        ];
        rng.shuffle(&mut namespaces);
        namespaces.truncate(rng.usize(1..=3));
        Self {
            keys: rng.usize(1..=KEYS.len()),
            rng,
            namespaces,
            rooms,
            signers,
            padding_max,
            serial: 0,
            writes: Vec::new(),
            last_rule: None,
        }
    }

    pub fn room(&mut self) -> Name {
        self.rooms[self.rng.usize(..self.rooms.len())]
    }

    pub fn post(&mut self, room: Name) -> Operation {
        let text = self.text();
        let signed = self.rng.bool().then(|| self.signed());
        let post = Post {
            ack: self.rng.bool(),
            ..Post::new(room, &text, signed)
        };
        let post = if self.rng.u8(..3) == 0 {
            post.with_id()
        } else {
            post
        };
        self.remember(Operation::Post(post))
    }

    pub fn resend(&mut self) -> Option<Operation> {
        let reach = [1, 4, usize::MAX][self.rng.usize(..3)];
        self.rng
            .choice(self.writes.iter().rev().take(reach))
            .cloned()
    }

    pub fn read(&mut self, model: &Model) -> Operation {
        let room = self.room();
        match self.rng.u8(..17) {
            14.. => self.watch(model),
            0 => Operation::Export(room),
            1 => Operation::Summarize(room),
            2 => Operation::ListRooms(room),
            3 => Operation::ListKeys(self.plain_note()),
            4..=6 => Operation::get(self.any_note()),
            _ => {
                let seq = self.seq(model, room);
                let cursor = [
                    Cursor::None,
                    Cursor::Since(seq),
                    Cursor::After(seq),
                    Cursor::Before(seq),
                ];
                let read = page(
                    room,
                    cursor[self.rng.usize(..4)],
                    [1, 3, 50, 200][self.rng.usize(..4)],
                );
                let bytes_max = match self.rng.u8(..4) {
                    0 => self.rng.usize(..900),
                    _ => read.bytes_max,
                };
                self.maybe_filtered(Read { bytes_max, ..read })
            }
        }
    }

    /// A request to be sent as a long poll.
    pub fn wait(&mut self, model: &Model) -> Operation {
        if self.rng.u8(..6) == 0 {
            return self.take();
        }
        if self.rng.u8(..4) == 0
            && let watch @ Operation::Watch(WatchNotes { after: Some(_), .. }) = self.watch(model)
        {
            return watch;
        }
        if self.rng.u8(..3) == 0 {
            let id = self.plain_note();
            let note = state(model, id.home()).and_then(|state| state.notes.get(&id));
            return Operation::ReadNote(id, note.map_or(0, |note| note.rev));
        }
        let room = self.room();
        let head = state(model, room).map_or(0, |state| state.head);
        let cursor = [Cursor::Since(head), Cursor::After(head)][self.rng.usize(..2)];
        self.maybe_filtered(page(room, cursor, 50))
    }

    pub fn set_note(&mut self, model: &Model, now: Timestamp) -> Operation {
        let mut value = self.text();
        if self.rng.u8(..5) == 0 {
            let id = RoomNote::Topic.id(self.room());
            let condition = self.condition(model, id);
            let set = SetNote::new(id, &value, None);
            return self.remember(Operation::SetNote(SetNote { condition, ..set }));
        }
        if self.rng.u8(..8) == 0 {
            value.push_str("\nand a second line");
        }
        let id = self.plain_note();
        let ttl_seconds = [None, None, Some(1), Some(50), Some(100)][self.rng.usize(..5)];
        let set = SetNote {
            id,
            value,
            condition: self.condition(model, id),
            ttl: ttl_seconds.map(Duration::from_secs),
            signed: self.key_signature(id, now),
        };
        self.remember(Operation::SetNote(set))
    }

    pub fn delete_note(&mut self, model: &Model, now: Timestamp) -> Operation {
        let id = self.plain_note();
        let delete = DeleteNote {
            id,
            condition: self.condition(model, id),
            signed: self.key_signature(id, now),
        };
        self.remember(Operation::DeleteNote(delete))
    }

    /// A take, a reservation, or a change to the board by hand.
    pub fn coordinate(&mut self, model: &Model, _: Timestamp) -> Operation {
        let task = self.pick(&TASKS);
        let need = self.pick(&TASKS);
        let nick = self.pick(&WORKERS);
        let on_board = |key: &str| NoteId {
            ns: Namespace::constant("board"),
            key: Name::constant(key),
        };
        let hold = on_board(&format!("{task}-held"));
        let (id, value) = match self.rng.u8(..20) {
            0..=6 => return self.take(),
            7..=9 => return self.reserve(model, nick),
            10 => {
                let id = self.pick(&[hold, on_board(task)]);
                let condition = self.condition(model, id);
                return Operation::DeleteNote(DeleteNote {
                    id,
                    condition,
                    signed: None,
                });
            }
            11 => (hold, nick.to_owned()),
            12..=14 => (on_board(task), "todo".to_owned()),
            15 => (on_board(task), format!("todo needs:{need}")),
            16 => (
                on_board(task),
                format!("todo needs:{need},{}", self.pick(&TASKS[..3])),
            ),
            _ => (on_board(task), "done".to_owned()),
        };
        // The index leaves unlisted notes out, so a need of one is never met.
        let value = value.replace("p-t", "absent");
        let ttl = self
            .pick(&[None, None, None, Some(50)])
            .map(Duration::from_secs);
        self.remember(Operation::SetNote(SetNote {
            ttl,
            ..SetNote::new(id, &value, None)
        }))
    }

    fn take(&mut self) -> Operation {
        Operation::Take(Take {
            ns: Namespace::constant("board"),
            nick: self.pick(&WORKERS),
            prefix: self.pick(&["", "", "a", "b"]),
            ttl: Duration::from_secs(self.pick(&[1, 50, 100])),
        })
    }

    fn reserve(&mut self, model: &Model, nick: &str) -> Operation {
        let id = NoteId {
            ns: Namespace::constant("files"),
            key: Name::constant(nick),
        };
        let paths = Vec::from_iter((0..self.rng.usize(1..=2)).map(|_| self.pick(&PATHS)));
        let set = SetNote {
            condition: self.condition(model, id),
            ttl: Some(Duration::from_secs(self.pick(&[1, 50, 100]))),
            ..SetNote::new(id, &paths.join(" "), None)
        };
        self.remember(Operation::Reserve(set))
    }

    /// Mostly goes on from one of the latest cursors, which another host or process may have given.
    fn watch(&mut self, model: &Model) -> Operation {
        let ns = self.pick(&[Namespace::constant("board"), self.namespaces[0]]);
        let cursors = model
            .watchers
            .cursors
            .iter()
            .rev()
            .filter(|(other, _)| *other == ns);
        let after = cursors
            .map(|(_, cursor)| *cursor)
            .nth(self.pick(&[0, 0, 0, 1, 3]));
        Operation::Watch(WatchNotes {
            ns,
            after,
            limit: self.pick(&[1, 50, 50]),
            bytes_max: self.pick(&[10, 1 << 20, 1 << 20]),
            wakes_on_renewal: self.rng.u8(..4) == 0,
        })
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// A claim, a hand-over or an allow-list, mostly by someone who may write it.
    pub fn set_ownership(&mut self, model: &Model) -> Operation {
        let room = self.room();
        let mut signed = self.signed();
        let owner = state(model, room).and_then(|state| state.note(&RoomNote::Owner.id(room)));
        if let Some(key) = DIDS
            .iter()
            .position(|did| Some(did.as_str()) == owner)
            .filter(|_| self.rng.u8(..4) > 0)
        {
            signed.key = key;
        }
        let other = self.signed().did();
        let (kind, value) = match self.rng.u8(..6) {
            0..=2 => (RoomNote::Owner, signed.did().to_string()),
            3 => (RoomNote::Owner, other.to_string()),
            _ => (RoomNote::Allow, format!("{other} {}", self.signed().did())),
        };
        let id = kind.id(room);
        let signed = Some(signed);
        let condition = self.condition(model, id);
        self.remember(Operation::SetNote(SetNote {
            id,
            value,
            condition,
            ttl: None,
            signed,
        }))
    }

    pub fn moderate(&mut self, model: &Model) -> Operation {
        let room = self.room();
        let generation = state(model, room).map_or(0, |state| state.generation);
        let generation = generation + u64::from(self.rng.u8(..8) == 0);
        match self.rng.u8(..12) {
            0 | 1 => Operation::Purge(room),
            2 => Operation::PurgeIfUnchanged(room, generation, self.seq(model, room)),
            3 | 4 => Operation::Redact(room, self.seq(model, room)),
            5..=7 => {
                let first = self.seq(model, room);
                let seqs = (first..first + self.rng.u64(1..6)).step_by(self.rng.usize(1..3));
                Operation::RemoveMessages(room, generation, seqs.collect())
            }
            8 | 9 => {
                let id = self.any_note();
                let note = state(model, id.home()).and_then(|state| state.notes.get(&id));
                let rev = note.map(|note| note.rev - self.rng.u64(..2));
                Operation::EraseNote(id, rev.filter(|_| self.rng.bool()))
            }
            _ => Operation::ReapNote(self.any_note()),
        }
    }

    /// Makes a pin or a freeze, or lifts the last one made. Few stay, or they would stop all else.
    pub fn set_rule(&mut self) -> Operation {
        if let Some(rule) = self.last_rule.take().filter(|_| self.rng.u8(..4) > 0) {
            return Operation::SetRule(rule, false);
        }
        let kind = [RuleKind::Pin, RuleKind::Freeze][self.rng.usize(..2)];
        let target = match self.rng.u8(..5) {
            0 if kind == RuleKind::Freeze => Target::NewRooms,
            0..=2 => Target::Room(self.room()),
            3 => Target::Namespace(self.any_note().ns),
            _ => Target::Note(self.any_note()),
        };
        self.last_rule = Some((kind, target));
        Operation::SetRule((kind, target), true)
    }

    fn maybe_filtered(&mut self, read: Read) -> Operation {
        let (text, author) = match self.rng.u8(..12) {
            0 => ("É\"1", ""),
            1 => ("7", ""),
            2 => ("", DIDS[0].as_str()),
            3 => ("2", "server"),
            _ => return Operation::Read(read),
        };
        Operation::Search(read, Terms { text, author })
    }

    /// A key note's nonce is a time: mostly the present, and sometimes an edge of what is accepted.
    fn key_signature(&mut self, id: NoteId, now: Timestamp) -> Option<Signed> {
        let key = DIDS[..2]
            .iter()
            .position(|did| Namespace::of_key(did) == id.ns)?;
        self.serial += 1;
        let offset = match self.rng.u8(..8) {
            0 => [-600_001, -600_000, 600_000, 600_001][self.rng.usize(..4)],
            1 => self.rng.i64(-600_000..0),
            _ => self.serial as i64,
        };
        let nonce = (now.0 / 1000 + offset) as u64;
        Some(Signed { key, nonce })
    }

    fn remember(&mut self, write: Operation) -> Operation {
        self.writes.push(write.clone());
        write
    }

    fn text(&mut self) -> String {
        self.serial += 1;
        let padding = self.rng.usize(..self.padding_max) >> self.rng.u8(..6);
        format!("é\"{}{}", self.serial, "x".repeat(padding))
    }

    fn signed(&mut self) -> Signed {
        self.serial += 1;
        let nonce = if self.rng.u8(..6) == 0 {
            self.rng.u64(..self.serial)
        } else {
            self.serial
        };
        // Half of the keys count above what SQLite's signed integers hold.
        let key = self.rng.usize(..self.signers);
        Signed {
            key,
            nonce: nonce + if key % 4 >= 2 { 1 << 63 } else { 0 },
        }
    }

    fn seq(&mut self, model: &Model, room: Name) -> Seq {
        let head = state(model, room).map_or(0, |state| state.head);
        if self.rng.bool() {
            self.rng.u64(..head + 3)
        } else {
            head.saturating_sub(self.rng.u64(..4))
        }
    }

    fn plain_note(&mut self) -> NoteId {
        let ns = self.namespaces[self.rng.usize(..self.namespaces.len())];
        let key = KEYS[self.rng.usize(..self.keys)];
        NoteId {
            ns,
            key: Name::constant(key),
        }
    }

    fn any_note(&mut self) -> NoteId {
        if self.rng.bool() {
            self.plain_note()
        } else {
            RoomNote::ALL[self.rng.usize(..4)].id(self.room())
        }
    }

    fn condition(&mut self, model: &Model, id: NoteId) -> Condition {
        let note = state(model, id.home()).and_then(|state| state.notes.get(&id));
        let value = note.map_or("?", |note| &note.value);
        match self.rng.u8(..12) {
            0 | 1 => Condition::Rev(note.map_or(0, |note| note.rev)),
            // A key note's other conditions are not signed, and so never reach a shard.
            _ if id.policy() == Policy::Key => Condition::None,
            2 | 3 => Condition::Absent,
            4 => Condition::Holds(value.into()),
            5 => Condition::Holds(value.replace('\n', " ")),
            _ => Condition::None,
        }
    }
}

fn state(model: &Model, name: Name) -> Option<&State> {
    model.names.get(&name).map(|history| history.latest())
}
