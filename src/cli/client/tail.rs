//! `tail`: the messages of rooms, once or as they come.

use std::collections::{HashMap, HashSet};

use clap::Args;
use serde::{Deserialize, Serialize};

use super::{output, parse_room};
use crate::client::{Event, Failure, Session};
use crate::config::limits::{
    CLIENT_TAIL_MESSAGES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX, WATCH_ROOMS_MAX,
};
use crate::protocol::reply::RoomPage;
use crate::protocol::request::{
    LenientNumber, OperationRequest, ReadRoom, Search, Text, Watch, WatchList, WatchedRoom,
};
use crate::protocol::{Name, Record, Seq};

#[derive(Args)]
pub struct Tail {
    /// A room, or ROOM:N to read that room after seq N
    #[arg(value_name = "ROOM", required = true, num_args = 1..=WATCH_ROOMS_MAX, value_parser = parse_source)]
    sources: Vec<WatchedRoom>,
    /// Go on printing messages as they come, through restarts and outages
    #[arg(short, long)]
    follow: bool,
    /// Print every message above this seq, in place of the newest
    #[arg(long, value_name = "N")]
    after: Option<Seq>,
    /// How many of each room's newest messages to print
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "after")]
    #[arg(default_value_t = PAGE_MESSAGES_DEFAULT as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=CLIENT_TAIL_MESSAGES_MAX))]
    limit: u64,
    /// Only messages that hold this text, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only messages by this nick or whole DID
    #[arg(long, value_name = "WHO")]
    from: Option<String>,
    /// Print each message as one line of JSON
    #[arg(long)]
    json: bool,
}

fn parse_source(text: &str) -> Result<WatchedRoom, &'static str> {
    let Some((room, seq)) = text.split_once(':') else {
        return Ok(WatchedRoom {
            room: parse_room(text)?,
            after: None,
        });
    };
    let after = seq
        .parse()
        .map_err(|_| "a seq follows the colon, as in jobs:13")?;
    Ok(WatchedRoom {
        room: parse_room(room)?,
        after: Some(after),
    })
}

/// The original does not give a room's head.
fn head_of(page: &RoomPage) -> Seq {
    page.head_seq.max(page.last_seq)
}

/// Returns the seq below which the room still has messages that the page did not cover.
fn continues_before(page: &RoomPage) -> Option<Seq> {
    let first = page
        .searched
        .flatten()
        .map(|(first, _)| first)
        .or(page.first_seq)?;
    (page.oldest_seq? < first).then_some(first)
}

/// A line of `--json`, which is also the data of a stream's event.
#[derive(Serialize)]
struct MessageLine<'a> {
    room: &'a str,
    #[serde(flatten)]
    record: &'a Record<'a>,
}

#[derive(Deserialize)]
struct MessageEvent {
    room: Name,
}

#[derive(Deserialize)]
struct PositionEvent {
    rooms: HashMap<Name, Seq>,
    lowered: Vec<Name>,
}

#[derive(Deserialize)]
struct Gap {
    room: Name,
    first: Seq,
    last: Seq,
}

impl Gap {
    fn report(&self) {
        let Self { room, first, last } = self;
        output::notify(&format!(
            "{first}..{last} of /r/{room} are no longer retained"
        ));
    }
}

fn report_reset(room: &Name, head: Seq) {
    output::notify(&format!("reset: /r/{room} has its head at {head}"));
}

fn data_of<'a, T: Deserialize<'a>>(event: &'a Event) -> Result<T, Failure> {
    serde_json::from_str(&event.data).map_err(|_| Failure::Foreign)
}

impl Tail {
    pub fn run(mut self, session: &Session) -> anyhow::Result<()> {
        let mut seen = HashSet::new();
        self.sources.retain(|source| seen.insert(source.room));
        let rooms = WatchList(self.sources.clone()).to_string();
        let mut watch = Watch::with(&[("r", &rooms), ("format", "sse")]).map_err(Failure::from)?;
        watch.search = self.search();
        if self.follow {
            session.check(&watch.clone().into())?;
        }

        for WatchedRoom { room, after } in &mut watch.r.0 {
            *after = Some(match after.or(self.after) {
                None => self.print_newest(session, room)?,
                // A stream catches up by itself, and spends fewer reads on it than pages do.
                Some(after) if self.follow => after,
                Some(after) => self.print_after(session, room, after)?,
            });
        }
        if !self.follow {
            return Ok(());
        }
        session.follow(watch, |event| self.print_event(event))
    }

    /// Reads back from the room's head until it has enough, and returns that head.
    fn print_newest(&self, session: &Session, room: &Name) -> anyhow::Result<Seq> {
        let mut wanted = self.limit as usize;
        let mut pages = Vec::new();
        let mut before = None;
        let mut head = None;
        loop {
            let read = ReadRoom {
                before: LenientNumber(before),
                ..self.page_of(room, wanted)?
            };
            let mut page = session.read(read)?.content;
            head.get_or_insert(head_of(&page));
            let next =
                continues_before(&page).filter(|next| before.is_none_or(|before| *next < before));
            let newest = page
                .messages
                .split_off(page.messages.len().saturating_sub(wanted));
            wanted -= newest.len();
            pages.push(newest);
            if wanted == 0 || next.is_none() {
                break;
            }
            before = next;
        }
        for message in pages.iter().rev().flatten() {
            self.print(room, &message.0)?;
        }
        Ok(head.unwrap_or_default())
    }

    /// Stops at the head that the room had at first, so that a busy room cannot keep it going.
    fn print_after(&self, session: &Session, room: &Name, mut after: Seq) -> anyhow::Result<Seq> {
        let mut end = None;
        loop {
            let read = ReadRoom {
                after: LenientNumber(Some(after)),
                ..self.page_of(room, PAGE_MESSAGES_MAX)?
            };
            let page = session.read(read)?.content;
            let head = head_of(&page);
            let last_dropped = page
                .oldest_seq
                .map_or(head, |oldest| oldest.saturating_sub(1));
            if after > head {
                report_reset(room, head);
            } else if after < last_dropped {
                Gap {
                    room: *room,
                    first: after + 1,
                    last: last_dropped,
                }
                .report();
            }
            for message in &page.messages {
                self.print(room, &message.0)?;
            }
            if page.last_seq >= *end.get_or_insert(head) || page.last_seq <= after {
                return Ok(page.last_seq);
            }
            after = page.last_seq;
        }
    }

    fn print_event(&self, event: &Event) -> anyhow::Result<()> {
        match event.kind.as_str() {
            "gap" => data_of::<Gap>(event)?.report(),
            "position" => {
                let PositionEvent { rooms, lowered } = data_of(event)?;
                for (room, head) in rooms.iter().filter(|(room, _)| lowered.contains(room)) {
                    report_reset(room, *head);
                }
            }
            "" if !event.data.is_empty() => {
                self.print(&data_of::<MessageEvent>(event)?.room, &data_of(event)?)?
            }
            _ => {}
        }
        Ok(())
    }

    fn print(&self, room: &Name, record: &Record) -> anyhow::Result<()> {
        if self.json {
            output::print_json(&MessageLine {
                room: room.as_str(),
                record,
            })?;
            return Ok(());
        }
        let mut line = Vec::new();
        if self.sources.len() > 1 {
            line.extend(format!("/r/{room} ").bytes());
        }
        record.write_text(&mut line);
        // `write_text` ends the line itself.
        line.pop();
        output::print_line(&String::from_utf8_lossy(&line))?;
        if let Some(token) = record.unexpected_token() {
            output::notify(&format!("by: [{}] {token} of /r/{room}", record.seq));
        }
        Ok(())
    }

    fn page_of<'a>(&'a self, room: &'a Name, messages: usize) -> Result<ReadRoom<'a>, Failure> {
        Ok(ReadRoom {
            limit: LenientNumber(Some(messages.clamp(1, PAGE_MESSAGES_MAX) as u64)),
            search: self.search(),
            ..ReadRoom::with(&[("room", room.as_str())])?
        })
    }

    fn search(&self) -> Search<'_> {
        Search {
            addressee: None,
            q: self.grep.as_deref().map(Text::from),
            from: self.from.as_deref().map(Text::from),
        }
    }
}
