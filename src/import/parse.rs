//! The original's file formats, as pure functions on bytes. What they return is safe to store, whatever they are given.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::config::limits::{IMPORT_NUMBER_MAX, RECORD_BYTES_MAX};
use crate::protocol::{
    Did, Name, Nonce, NoteId, PublicKey, Record, RoomNote, Seq, SweptText, Timestamp, mend_json,
};
use crate::storage::catalog::{Counters, LastNonce, Remembered};
use crate::storage::stand_in::StandIn;

/// A quote inside a JSON string is escaped, so no message's text can hold this.
const RECORD_START: &[u8] = b"{\"seq\":";

/// An editor or a shell on Windows may have put this at the start of a file.
fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Why something was not carried over as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Utf16,
    Torn,
    OutOfOrder,
    BadAuthor,
    BadText,
    Expired,
    Swept,
    TimeRaised,
}

impl Flaw {
    pub fn is_skipped(self) -> bool {
        !matches!(self, Self::Swept | Self::TimeRaised)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Utf16 => "the file is UTF-16; convert it to UTF-8, and import again",
            Self::Torn => "torn or unreadable",
            Self::OutOfOrder => "its seq is not above the one before",
            Self::BadAuthor => "its author is neither a nick nor a did:key",
            Self::BadText => "empty or too long",
            Self::Expired => {
                "expired, since its time is unreadable or long before that of an earlier message"
            }
            Self::Swept => "invisible characters were swept out, which voids a signature",
            Self::TimeRaised => {
                "its time was raised to that of the message before, as an ephemeral room needs"
            }
        }
    }
}

/// The lines that share a flaw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    pub count: u64,
    /// Counted from 1.
    pub first: usize,
}

#[derive(Debug, Default)]
pub struct ParsedRoom {
    /// A ring file: canonical records in strictly rising seq, each on its line.
    pub content: Vec<u8>,
    pub records: u64,
    /// The first in `content`.
    pub first_seq: Seq,
    /// The highest that was given out, even to a record that is skipped.
    pub last_seq: Seq,
    /// In an ephemeral room, the time of the last record.
    pub newest_at: Option<Timestamp>,
    /// Each key's highest nonce, skipped records included.
    pub nonces: BTreeMap<PublicKey, LastNonce>,
    pub flaws: BTreeMap<Flaw, Lines>,
}

/// Reads a room's file. `cutoff` is given for an ephemeral room: messages older than it have expired.
pub fn parse_room(bytes: &[u8], cutoff: Option<Timestamp>) -> ParsedRoom {
    let mut room = ParsedRoom::default();
    if bytes.starts_with(b"\xff\xfe{\0") || bytes.starts_with(b"\xfe\xff\0{") {
        room.flaws.insert(Flaw::Utf16, Lines { count: 1, first: 1 });
        return room;
    }
    for (index, line) in bytes.split(|byte| *byte == b'\n').enumerate() {
        // Files that were joined have a mark in the middle too.
        let line = without_byte_order_mark(line);
        // An append that follows a torn one shares its line.
        let mut start = 0;
        for end in memchr::memmem::find_iter(line, RECORD_START).chain([line.len()]) {
            let piece = line[std::mem::replace(&mut start, end)..end].trim_ascii();
            if let Some(flaw) = (!piece.is_empty())
                .then(|| room.add(&mend_json(piece), cutoff))
                .flatten()
            {
                room.flaws
                    .entry(flaw)
                    .or_insert(Lines {
                        count: 0,
                        first: index + 1,
                    })
                    .count += 1;
            }
        }
    }
    // A nonce guards for as long as its seq is in the ring.
    for last in room
        .nonces
        .values_mut()
        .filter(|last| last.seq < room.first_seq)
    {
        *last = LastNonce {
            seq: room.first_seq,
            text_checksum: 0,
            ..*last
        };
    }
    room
}

impl ParsedRoom {
    fn add(&mut self, json: &[u8], cutoff: Option<Timestamp>) -> Option<Flaw> {
        #[derive(Deserialize)]
        struct Numbered {
            seq: Seq,
        }
        let record = Record::parse(json);
        let seq = match &record {
            Some(record) => Some(record.seq),
            None => serde_json::from_slice(json)
                .ok()
                .filter(|_| json.starts_with(b"{"))
                .map(|Numbered { seq }| seq),
        };
        let Some(seq) = seq.filter(|seq| (1..=IMPORT_NUMBER_MAX).contains(seq)) else {
            return Some(Flaw::Torn);
        };
        let in_order = seq > self.last_seq;
        self.last_seq = self.last_seq.max(seq);
        let Some(record) = record else {
            return Some(Flaw::Torn);
        };

        let did = Did::parse(&record.from);
        if let Some((did, nonce)) = did.as_ref().zip(record.nonce) {
            self.spend_nonce(did.key(), nonce, &record.text);
        }
        if !in_order {
            Some(Flaw::OutOfOrder)
        } else if did.is_none() && Name::parse(record.from.as_bytes()).is_none() {
            Some(Flaw::BadAuthor)
        } else {
            self.store(record, cutoff)
        }
    }

    /// The original checked a nonce against recent messages only, so a key's last need not be its highest.
    fn spend_nonce(&mut self, key: &PublicKey, nonce: u64, text: &str) {
        let this = LastNonce {
            nonce,
            seq: self.last_seq,
            text_checksum: crc32fast::hash(text.as_bytes()),
        };
        let last = self.nonces.entry(*key).or_insert(this);
        *last = if nonce >= last.nonce {
            this
        } else {
            LastNonce {
                nonce: last.nonce,
                text_checksum: 0,
                ..this
            }
        };
    }

    fn store(&mut self, found: Record<'_>, cutoff: Option<Timestamp>) -> Option<Flaw> {
        let Ok(text) = SweptText::message(Cow::Borrowed(&found.text)) else {
            return Some(Flaw::BadText);
        };
        let mut ts = SweptText::sweep(Cow::Borrowed(&found.ts));
        let intact = text.as_str() == found.text;
        let mut flaw = (!intact || ts != found.ts).then_some(Flaw::Swept);
        let mut newest_at = None;
        if let Some(cutoff) = cutoff {
            let Some(at) = Timestamp::parse(&ts) else {
                return Some(Flaw::Expired);
            };
            match self.newest_at.filter(|newest| at < *newest) {
                Some(_) if at < cutoff => return Some(Flaw::Expired),
                Some(newest) => (ts, flaw) = (newest.to_text(), Some(Flaw::TimeRaised)),
                None => {}
            }
            newest_at = self.newest_at.max(Some(at));
        }
        let record = Record {
            ts: ts.into(),
            text: text.as_str().into(),
            sig: found.sig.filter(|_| intact),
            nonce_str: found
                .nonce
                .and_then(|nonce| Nonce::parse(&nonce.to_string())?.as_lossless_text()),
            // No token of this server wrote it, whatever the file says.
            by: None,
            redacted: false,
            ..found
        };
        let start = self.content.len();
        record.write_json(&mut self.content);
        self.content.push(b'\n');
        if self.content.len() - start > RECORD_BYTES_MAX {
            self.content.truncate(start);
            return Some(Flaw::BadText);
        }
        if start == 0 {
            self.first_seq = record.seq;
        }
        self.records += 1;
        self.newest_at = newest_at;
        flaw
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParsedNote {
    Whole(String),
    Swept(String),
    Replaced(StandIn),
    Skipped(Flaw),
}

pub fn parse_note(id: &NoteId, bytes: &[u8]) -> ParsedNote {
    // The original does not sync notes, so a power cut leaves empty and zeroed files. Both sweep to nothing.
    let text = str::from_utf8(bytes).map_err(|_| Flaw::Torn);
    let value = text.and_then(|text| SweptText::note(text.into()).map_err(|_| Flaw::BadText));
    let is_counter = id.policy().room_note() == Some(RoomNote::Nonce);
    let flaw = match value.as_ref().map(SweptText::as_str) {
        Ok(value) if is_counter && value.parse::<u64>().is_err() => Flaw::Torn,
        Ok(value) if value.as_bytes() == bytes => return ParsedNote::Whole(value.to_owned()),
        Ok(value) => return ParsedNote::Swept(value.to_owned()),
        Err(flaw) => *flaw,
    };
    StandIn::of(id).map_or(ParsedNote::Skipped(flaw), ParsedNote::Replaced)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct SeqState {
    /// In the order of the file. `last_seq` is the original's `floor`.
    pub names: Vec<(Name, Remembered)>,
    pub bad_entries: u64,
    /// The file stops being JSON somewhere. `names` holds what came before.
    pub torn: bool,
}

/// Reads a `.seqstate` file, one entry at a time: it can name every room that ever was.
pub fn parse_seq_state(bytes: &[u8]) -> SeqState {
    let mut state = SeqState::default();
    let mut json = serde_json::Deserializer::from_slice(without_byte_order_mark(bytes));
    state.torn = json
        .deserialize_map(&mut state)
        .and_then(|()| json.end())
        .is_err();
    state
}

impl<'de> Visitor<'de> for &mut SeqState {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of rooms")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Numbers {
            floor: Seq,
            r#gen: u64,
        }
        while let Some((name, numbers)) = map.next_entry::<String, &RawValue>()? {
            match (
                Name::parse(name.as_bytes()),
                serde_json::from_str(numbers.get()),
            ) {
                (Some(name), Ok(Numbers { floor, r#gen }))
                    if floor.max(r#gen) <= IMPORT_NUMBER_MAX =>
                {
                    self.names.push((
                        name,
                        Remembered {
                            generation: r#gen.max(u64::from(floor > 0)),
                            last_seq: floor,
                        },
                    ));
                }
                _ => self.bad_entries += 1,
            }
        }
        Ok(())
    }
}

/// Reads `.counters`.
pub fn parse_counters(bytes: &[u8]) -> Option<Counters> {
    let fields: serde_json::Map<_, _> =
        serde_json::from_slice(without_byte_order_mark(bytes)).ok()?;
    let in_range = fields
        .values()
        .filter_map(|value| value.as_u64())
        .all(|count| count <= IMPORT_NUMBER_MAX);
    serde_json::from_value(fields.into())
        .ok()
        .filter(|_| in_range)
}
