//! The kinds of request, and the rooms and notes that each needs first.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use super::pool::{self, Pool, Protocol};
use super::{CONNECTIONS, fetch_number, resp};

pub const NICK: &str = "bench";
pub const ROOMS: usize = 1000;
pub const NOTES: usize = 100_000;
const NOTES_PER_ROOM: usize = 10;
/// Enough rooms for about half to belong to each of two cores.
pub const READ_ROOMS: usize = 100;
const NAMESPACES: usize = 1000;
pub const PAGE_MESSAGES: usize = 50;
const SERIAL_DIGITS: usize = 10;

/// Distinct texts of 100 characters, with spaces as real messages have.
pub struct Texts {
    start: String,
    encoded_start: String,
}

impl Texts {
    /// Each set has a random word, so that no run repeats another's texts to the duplicate filter.
    pub fn new() -> Self {
        let word = fastrand::u32(..);
        let start = format!(
            "Finished the review of build {word:08x} and left comments on the storage change, see ticket "
        );
        assert_eq!(start.len() + SERIAL_DIGITS, 100);
        Self {
            encoded_start: start.replace(' ', "%20"),
            start,
        }
    }

    pub fn plain(&self, serial: usize) -> String {
        format!("{}{serial:0SERIAL_DIGITS$}", self.start)
    }

    pub fn encoded(&self, serial: usize) -> String {
        format!("{}{serial:0SERIAL_DIGITS$}", self.encoded_start)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    ReadRoom,
    Say,
    SayWithAck,
    ReadNote,
    SetNote,
}

/// One verb over a family of numbered rooms or notes.
#[derive(Clone, Copy)]
pub struct Spread {
    pub verb: Verb,
    pub family: &'static str,
    pub count: usize,
    /// This follows each text.
    pub padding: &'static str,
}

impl Spread {
    pub const fn new(verb: Verb, family: &'static str, count: usize) -> Self {
        Self {
            verb,
            family,
            count,
            padding: "",
        }
    }

    /// All the rooms of a filled store, or all its notes, which have 150 bytes.
    pub fn filled(verb: Verb, rooms: usize) -> Self {
        let spread = Self::new(verb, FILLED, rooms);
        if spread.namespaces() == 0 {
            return spread;
        }
        Self {
            count: rooms * NOTES_PER_ROOM,
            padding: "-and-fifty-more-characters-to-make-the-note-longer",
            ..spread
        }
    }

    pub fn namespaces(&self) -> usize {
        if matches!(self.verb, Verb::ReadNote | Verb::SetNote) {
            NAMESPACES
        } else {
            0
        }
    }

    /// The path for room or note `index`, which wraps around.
    pub fn path(&self, index: usize, encoded_text: &str) -> String {
        let index = index % self.count;
        self.fill(
            &(index % NAMESPACES).to_string(),
            &index.to_string(),
            encoded_text,
        )
    }

    /// The name of room `index`, which is also its key in another store.
    pub fn name(&self, index: usize) -> String {
        format!("{}-{}", self.family, index % self.count)
    }

    /// The whole request for room or note `index`. In Redis a room is a stream, and a note is a string.
    pub fn request(
        &self,
        protocol: Protocol,
        index: usize,
        texts: &Texts,
        serial: usize,
    ) -> String {
        if protocol == Protocol::Http {
            return pool::get(&self.path(index, &texts.encoded(serial)));
        }
        let key = match self.namespaces() {
            0 => self.name(index),
            _ => format!("note-{}", self.name(index)),
        };
        let text = texts.plain(serial) + self.padding;
        match self.verb {
            Verb::ReadRoom => resp::command(&[
                "XREVRANGE",
                &key,
                "+",
                "-",
                "COUNT",
                &PAGE_MESSAGES.to_string(),
            ]),
            Verb::Say | Verb::SayWithAck => {
                resp::command(&["XADD", &key, "*", "from", NICK, "text", &text])
            }
            Verb::ReadNote => resp::command(&["GET", &key]),
            Verb::SetNote => resp::command(&["SET", &key, &text]),
        }
    }

    /// Requests without end, each to a random room or note and with a text of its own.
    pub fn random_requests(self, protocol: Protocol) -> impl Iterator<Item = String> {
        let texts = Texts::new();
        (0..).map(move |serial| {
            self.request(protocol, fastrand::usize(..self.count), &texts, serial)
        })
    }

    /// The path as a format for `requests.lua`.
    pub fn lua_format(&self, texts: &Texts) -> String {
        self.fill(
            "%d",
            "%d",
            &format!(
                "{}%0{SERIAL_DIGITS}d",
                texts.encoded_start.replace('%', "%%")
            ),
        )
    }

    fn fill(&self, namespace: &str, index: &str, text: &str) -> String {
        let Self {
            family, padding, ..
        } = self;
        match self.verb {
            Verb::ReadRoom => format!("/r/{family}-{index}"),
            Verb::Say => format!("/r/{family}-{index}/say/{NICK}/{text}"),
            Verb::SayWithAck => format!("/r/{family}-{index}/say/{NICK}/{text}?ack=1"),
            Verb::ReadNote => format!("/kv/{family}-{namespace}/key-{index}"),
            Verb::SetNote => format!("/kv/{family}-{namespace}/key-{index}/set/{text}{padding}"),
        }
    }

    /// Writes to each room or note `times` times.
    pub fn populate(&self, address: SocketAddr, times: usize) -> Result<()> {
        self.populate_over(Protocol::Http, address, times)
    }

    pub fn populate_over(
        &self,
        protocol: Protocol,
        address: SocketAddr,
        times: usize,
    ) -> Result<()> {
        let verb = if self.namespaces() == 0 {
            Verb::SayWithAck
        } else {
            Verb::SetNote
        };
        let writes = Self { verb, ..*self };
        let texts = Texts::new();
        let total = self.count * times;
        let requests = (0..total).map(|serial| writes.request(protocol, serial, &texts, serial));
        // More connections make larger commits, which shortens a large fill.
        let connections = if total > NOTES {
            8 * CONNECTIONS
        } else {
            CONNECTIONS.min(total)
        };
        Pool::speaking(protocol, address, connections)?
            .replay(requests)
            .map(drop)
    }
}

pub enum Requests {
    Same(String),
    /// Each request picks its room or note at random, and has a text of its own.
    Spread(Spread),
}

impl Requests {
    pub fn example(&self) -> String {
        match self {
            Self::Same(path) => path.clone(),
            Self::Spread(spread) => spread.path(0, &Texts::new().encoded(0)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    ReadText,
    ReadJson,
    ReadPoll,
    ReadNote,
    ReadRooms,
    ListRooms,
    WriteRooms,
    WriteAck,
    WriteAlone,
    WriteCrowd,
    WriteOneRoom,
    WriteNotes,
}

/// The family of the rooms and notes that fill a server for the `size` and `spread` scenarios.
pub const FILLED: &str = "bench-filled";
pub const PAGES: Spread = Spread::new(Verb::ReadRoom, "bench-page", READ_ROOMS);
pub const WRITES: Spread = Spread::new(Verb::Say, "bench-room", ROOMS);
pub const NOTE_WRITES: Spread = Spread::new(Verb::SetNote, "bench", NOTES);

impl Work {
    /// Whether it is one of the writes that are set against Redis, which wrk cannot drive.
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::WriteRooms
                | Self::WriteAck
                | Self::WriteAlone
                | Self::WriteCrowd
                | Self::WriteOneRoom
                | Self::WriteNotes
        )
    }

    /// Writes what this work reads or overwrites, and gives its requests.
    pub fn prepare(self, address: SocketAddr) -> Result<Requests> {
        let populated = |spread: Spread, times| {
            spread
                .populate(address, times)
                .map(|()| Requests::Spread(spread))
        };
        let page = || populate_pages(address, 1).map(|()| PAGES.path(0, ""));
        match self {
            Self::ReadText => Ok(Requests::Same(page()?)),
            Self::ReadJson => Ok(Requests::Same(page()? + "?format=json")),
            Self::ReadPoll => {
                let page = page()?;
                let head = fetch_number(address, &format!("{page}?format=json"), "/last_seq")?;
                Ok(Requests::Same(format!("{page}?since={head}")))
            }
            Self::ReadNote => Ok(Requests::Same(
                populated(Spread::new(Verb::ReadNote, "bench", 1), 1)?.example(),
            )),
            Self::ReadRooms => {
                populate_pages(address, READ_ROOMS).map(|()| Requests::Spread(PAGES))
            }
            Self::ListRooms => {
                populate_pages(address, READ_ROOMS).map(|()| Requests::Same("/rooms".into()))
            }
            Self::WriteRooms | Self::WriteAlone | Self::WriteCrowd => populated(WRITES, 2),
            Self::WriteAck => populated(
                Spread {
                    verb: Verb::SayWithAck,
                    ..WRITES
                },
                2,
            ),
            Self::WriteOneRoom => populated(Spread { count: 1, ..WRITES }, 2),
            Self::WriteNotes => populated(NOTE_WRITES, 1),
        }
    }
}

fn populate_pages(address: SocketAddr, count: usize) -> Result<()> {
    Spread { count, ..PAGES }.populate(address, PAGE_MESSAGES)?;
    // A missing room reads as an empty 200, which would be fast and wrong.
    let messages = fetch_number(address, &(PAGES.path(0, "") + "?format=json"), "/count")?;
    ensure!(
        messages == PAGE_MESSAGES as u64,
        "a read gave {messages} messages, not {PAGE_MESSAGES}"
    );
    Ok(())
}
