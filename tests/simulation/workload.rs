//! Random requests, on so few names and keys that they keep running into each other.

use fastrand::Rng;
use technocore_chat::protocol::{Name, Namespace, NoteId, RoomNote, Seq};
use technocore_chat::shard::{Condition, Cursor, Read};

use crate::model::{Model, State};
use crate::operation::{DIDS, Operation, Post, SetNote, Signed, page};

const ROOMS: [&str; 8] = [
    "lobby", "d-club", "e-flash", "p-hidden", "d-e-both", "d-den", "hall", "events",
];
const NAMESPACES: [&str; 2] = ["jobs", "keys"];
const KEYS: [&str; 5] = ["a", "b", "p-c", "d", "e"];

pub struct Workload {
    rng: Rng,
    pub rooms: Vec<Name>,
    signers: usize,
    padding_max: usize,
    /// Makes each text unique, and each nonce the highest yet.
    serial: u64,
    /// Any of them may be sent again, by its client or by someone who has seen its URL.
    writes: Vec<Operation>,
}

impl Workload {
    pub fn new(mut rng: Rng) -> Self {
        let mut rooms = ROOMS.map(Name::constant).to_vec();
        rng.shuffle(&mut rooms);
        rooms.truncate(rng.usize(1..=5));
        let signers = [2, 2, 3, DIDS.len()][rng.usize(..4)];
        let padding_max = [1, 1, 100, 3000][rng.usize(..4)];
        Self {
            rng,
            rooms,
            signers,
            padding_max,
            serial: 0,
            writes: Vec::new(),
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
        match self.rng.u8(..12) {
            0 => Operation::Export(room),
            1 => Operation::Summarize(room),
            2 => Operation::ListRooms(room),
            3 => Operation::ListKeys(self.plain_note()),
            4..=6 => Operation::ReadNote(self.any_note()),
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
                Operation::Read(if self.rng.u8(..4) == 0 {
                    Read {
                        bytes_max: self.rng.usize(..900),
                        ..read
                    }
                } else {
                    read
                })
            }
        }
    }

    pub fn wait(&mut self, model: &Model, room: Name) -> Read {
        let head = state(model, room).map_or(0, |state| state.head);
        page(
            room,
            if self.rng.bool() {
                Cursor::Since(head)
            } else {
                Cursor::After(head)
            },
            50,
        )
    }

    pub fn set_note(&mut self, model: &Model) -> Operation {
        let id = if self.rng.u8(..4) == 0 {
            RoomNote::Topic.id(self.room())
        } else {
            self.plain_note()
        };
        let value = self.text();
        let condition = self.condition(model, id);
        self.remember(Operation::SetNote(SetNote {
            id,
            value,
            condition,
            signed: None,
        }))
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
            signed,
        }))
    }

    pub fn moderate(&mut self, model: &Model) -> Operation {
        let room = self.room();
        match self.rng.u8(..4) {
            0 => Operation::Purge(room),
            1 => Operation::Redact(room, self.seq(model, room)),
            2 => Operation::DeleteNote(self.any_note()),
            _ => Operation::ExpireNote(self.any_note()),
        }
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
        let ns = NAMESPACES[self.rng.usize(..NAMESPACES.len())];
        let key = KEYS[self.rng.usize(..KEYS.len())];
        NoteId {
            ns: Namespace::constant(ns),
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
        match self.rng.u8(..6) {
            0 => Condition::Absent,
            1 => Condition::Holds(
                state(model, id.home())
                    .and_then(|state| state.note(&id))
                    .unwrap_or("?")
                    .into(),
            ),
            _ => Condition::None,
        }
    }
}

fn state(model: &Model, name: Name) -> Option<&State> {
    model.names.get(&name).map(|history| history.latest())
}
