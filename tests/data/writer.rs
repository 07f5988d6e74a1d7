//! Writes a journal entry by entry, as a core would, for the sample directories.

use std::collections::HashMap;

use technocore_chat::protocol::{
    Author, Credentials, Name, Namespace, NoteId, Record, SweptText, Timestamp, WriteId,
};
use technocore_chat::storage::journal::{
    self, Batch, Deletion, Entry, Journal, MessageEntry, Removal,
};
use technocore_chat::storage::stand_in::bare_note;

use crate::support::Signer;

/// In the year 2100, so that nothing goes idle, expires or is forgotten while a copy is kept.
pub const AT: Timestamp = Timestamp(4_102_444_800_000_000);

pub fn nick() -> Author {
    Author::Nick(Name::constant("alice"))
}

pub fn note_id(path: &str) -> NoteId {
    let (ns, key) = path.split_once('/').unwrap();
    NoteId {
        ns: Namespace::constant(ns),
        key: Name::constant(key),
    }
}

/// Each commit is one frame.
pub struct Writer {
    journal: Journal,
    batch: Batch,
    heads: HashMap<Name, u64>,
    /// The token that writes the next message.
    by: Option<Name>,
}

impl Writer {
    pub fn new(journal: Journal) -> Self {
        Self {
            journal,
            batch: Batch {
                number: 2,
                ..Batch::default()
            },
            heads: HashMap::new(),
            by: None,
        }
    }

    pub fn say(&mut self, room: &str, text: &str) -> &mut Self {
        self.message(room, &nick(), text, AT, None)
    }

    pub fn say_by(&mut self, token: &str, room: &str, text: &str) -> &mut Self {
        self.by = Some(Name::constant(token));
        self.say(room, text)
    }

    pub fn sign(&mut self, room: &str, signer: &Signer, nonce: u64, text: &str) -> &mut Self {
        let signature = signer.sign(&format!("{room}|{nonce}|{text}"));
        let credentials = Credentials::parse(&signer.did, &signature, &nonce.to_string()).unwrap();
        self.message(room, &Author::Key(credentials.into()), text, AT, None)
    }

    pub fn message(
        &mut self,
        room: &str,
        author: &Author,
        text: &str,
        at: Timestamp,
        id: Option<&str>,
    ) -> &mut Self {
        let room = Name::constant(room);
        let text = SweptText::message(text.into()).unwrap();
        let mut json = Vec::new();
        let seq = *self
            .heads
            .entry(room)
            .and_modify(|head| *head += 1)
            .or_insert(1);
        let mut record = Record::new(seq, at, author, &text);
        record.by = self.by.take();
        record.write_json(&mut json);
        let text_checksum = crc32fast::hash(text.as_str().as_bytes());
        let signer = author.credentials().map(|signed| journal::Signer {
            key: *signed.did.key(),
            nonce: signed.nonce.value,
            text_checksum,
        });
        let write_id = id.map(|id| WriteId::of(author, id, &text));
        let creates_room = seq == 1;
        let json = &json[..];
        let message = MessageEntry {
            room,
            generation: 1,
            seq,
            at,
            creates_room,
            squeezed: false,
            signer,
            write_id,
            json,
        };
        self.add(&Entry::Message(message))
    }

    pub fn remove(&mut self, room: &str, reason: Removal) -> &mut Self {
        let room = Name::constant(room);
        self.add(&Entry::RemoveRoom {
            room,
            generation: 1,
            last_seq: self.heads[&room],
            at: AT,
            reason,
        })
    }

    pub fn set(&mut self, id: &str, value: &str, replaced: Option<&str>) -> &mut Self {
        let replaced_bytes = replaced.map(|old| old.len() as u64);
        let id = note_id(id);
        self.add(&Entry::SetNote {
            id,
            note: bare_note(&id, value, AT),
            replaced_bytes,
        })
    }

    pub fn delete(&mut self, id: &str, value: &str) -> &mut Self {
        let id = note_id(id);
        self.add(&Entry::DeleteNote {
            id,
            at: AT,
            bytes: value.len() as u64,
            reason: Deletion::Reaped,
        });
        if let Some(nonce) = bare_note(&id, value, AT).nonce {
            self.add(&Entry::SpendNonce { id, nonce, at: AT });
        }
        self
    }

    pub fn add(&mut self, entry: &Entry<'_>) -> &mut Self {
        entry.encode(&mut self.batch.entries);
        self.batch.entry_count += 1;
        self
    }

    pub fn commit(&mut self) {
        let next = Batch {
            number: self.batch.number + 1,
            ..Batch::default()
        };
        self.journal.grant().unwrap();
        self.journal
            .commit(&[std::mem::replace(&mut self.batch, next)])
            .unwrap();
        self.journal.sync().unwrap();
    }
}
