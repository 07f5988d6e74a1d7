//! `tail`: the messages of rooms, once or as they come.

use anyhow::Context;
use clap::Args;
use serde::{Deserialize, Serialize};

use super::{output, parse_room};
use crate::client::{Event, Session};
use crate::config::limits::{
    CLIENT_TAIL_MESSAGES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX, WATCH_ROOMS_MAX,
};
use crate::mcp::{ApiCall, Need};
use crate::protocol::{Name, Record, Seq};

const FOREIGN_REPLY: &str = "the reply is not a room. Check TECHNOCORE_URL";

#[derive(Args)]
pub struct Tail {
    /// A room, or ROOM:N to read that room after seq N
    #[arg(value_name = "ROOM", required = true, num_args = 1..=WATCH_ROOMS_MAX, value_parser = parse_source)]
    sources: Vec<Source>,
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

#[derive(Clone, Copy)]
struct Source {
    room: Name,
    after: Option<Seq>,
}

fn parse_source(text: &str) -> Result<Source, &'static str> {
    let Some((room, seq)) = text.split_once(':') else {
        return Ok(Source {
            room: parse_room(text)?,
            after: None,
        });
    };
    let after = seq
        .parse()
        .map_err(|_| "a seq follows the colon, as in jobs:13")?;
    Ok(Source {
        room: parse_room(room)?,
        after: Some(after),
    })
}

/// A room's JSON view. An instance without paging leaves out the optional fields.
#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    messages: Vec<Record<'a>>,
    first_seq: Option<Seq>,
    last_seq: Seq,
    oldest_seq: Option<Seq>,
    head_seq: Option<Seq>,
    searched: Option<(Seq, Seq)>,
}

impl Page<'_> {
    fn head(&self) -> Seq {
        self.head_seq.unwrap_or(self.last_seq)
    }

    /// Returns the seq below which the room still has messages that this page did not cover.
    fn continues_before(&self) -> Option<Seq> {
        let first = self.searched.map(|(first, _)| first).or(self.first_seq)?;
        (self.oldest_seq? < first).then_some(first)
    }
}

/// A line of `--json`, which is also the data of a stream's event.
#[derive(Serialize)]
struct Message<'a> {
    room: &'a str,
    #[serde(flatten)]
    record: &'a Record<'a>,
}

#[derive(Deserialize)]
struct Origin {
    room: String,
}

#[derive(Deserialize)]
struct Gap {
    room: String,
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

impl Tail {
    pub fn run(mut self, session: &Session) -> anyhow::Result<()> {
        let mut seen = std::collections::HashSet::new();
        self.sources.retain(|source| seen.insert(source.room));
        if self.follow {
            session.check(&self.stream_from(""))?;
        }

        let mut cursors = Vec::new();
        for Source { room, after } in &self.sources {
            let cursor = match after.or(self.after) {
                None => self.print_newest(session, room)?,
                // A stream catches up by itself, and spends fewer reads on it than pages do.
                Some(after) if self.follow => after,
                Some(after) => self.print_after(session, room, after)?,
            };
            cursors.push(format!("{room}:{cursor}"));
        }
        if !self.follow {
            return Ok(());
        }
        session.follow(
            cursors.join(","),
            |cursors| self.stream_from(cursors),
            |event| self.print_event(event),
        )
    }

    /// Reads back from the room's head until it has enough, and returns that head.
    fn print_newest(&self, session: &Session, room: &Name) -> anyhow::Result<Seq> {
        let mut wanted = self.limit as usize;
        let mut replies = Vec::new();
        let mut before = None;
        let mut head = None;
        loop {
            let read = self
                .page_of(room, wanted)
                .query("before", before.map(|seq: Seq| seq.to_string()).as_deref());
            let reply = session.read(&read)?;
            let page = parse_page(&reply)?;
            head.get_or_insert(page.head());
            let count = page.messages.len().min(wanted);
            wanted -= count;
            let next = page
                .continues_before()
                .filter(|next| before.is_none_or(|before| *next < before));
            replies.push((reply, count));
            if wanted == 0 || next.is_none() {
                break;
            }
            before = next;
        }
        for (reply, count) in replies.iter().rev() {
            let messages = parse_page(reply)?.messages;
            for record in &messages[messages.len() - count..] {
                self.print(room.as_str(), record)?;
            }
        }
        Ok(head.unwrap_or_default())
    }

    /// Stops at the head that the room had at first, so that a busy room cannot keep it going.
    fn print_after(&self, session: &Session, room: &Name, mut after: Seq) -> anyhow::Result<Seq> {
        let mut end = None;
        loop {
            let read = self
                .page_of(room, PAGE_MESSAGES_MAX)
                .query("after", after.to_string().as_str());
            let reply = session.read(&read.needing(Need::PAGING))?;
            let page = parse_page(&reply)?;
            let head = page.head();
            let last_dropped = page
                .oldest_seq
                .map_or(head, |oldest| oldest.saturating_sub(1));
            if after > head {
                output::notify(&format!("reset: /r/{room} has its head at {head}"));
            } else if after < last_dropped {
                Gap {
                    room: room.to_string(),
                    first: after + 1,
                    last: last_dropped,
                }
                .report();
            }
            for record in &page.messages {
                self.print(room.as_str(), record)?;
            }
            if page.last_seq >= *end.get_or_insert(head) || page.last_seq <= after {
                return Ok(page.last_seq);
            }
            after = page.last_seq;
        }
    }

    fn print_event(&self, event: &Event) -> anyhow::Result<()> {
        for comment in event
            .comments
            .iter()
            .filter(|comment| comment.starts_with("reset: "))
        {
            output::notify(comment);
        }
        match event.kind.as_str() {
            "gap" => serde_json::from_str::<Gap>(&event.data)
                .context(FOREIGN_REPLY)?
                .report(),
            "" if !event.data.is_empty() => {
                let origin: Origin = serde_json::from_str(&event.data).context(FOREIGN_REPLY)?;
                let record = Record::parse(event.data.as_bytes()).context(FOREIGN_REPLY)?;
                self.print(&origin.room, &record)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn print(&self, room: &str, record: &Record) -> anyhow::Result<()> {
        if self.json {
            output::print_json(&serde_json::to_value(Message { room, record })?)?;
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
        Ok(())
    }

    fn page_of(&self, room: &Name, messages: usize) -> ApiCall {
        let limit = messages.clamp(1, PAGE_MESSAGES_MAX).to_string();
        let read = ApiCall::to(format!("/r/{room}")).query("format", "json");
        self.filtered(read.query("limit", limit.as_str()))
    }

    fn stream_from(&self, cursors: &str) -> ApiCall {
        let watch = ApiCall::to("/watch")
            .query("r", cursors)
            .query("format", "sse");
        self.filtered(watch.needing(Need::STREAM))
    }

    fn filtered(&self, read: ApiCall) -> ApiCall {
        read.query("q", self.grep.as_deref())
            .query("from", self.from.as_deref())
            .needing_if(self.grep.is_some() || self.from.is_some(), Need::FILTER)
    }
}

fn parse_page(reply: &str) -> anyhow::Result<Page<'_>> {
    serde_json::from_str(reply).context(FOREIGN_REPLY)
}
