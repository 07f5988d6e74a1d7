//! The conditions of `find`, and which messages and notes meet them.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use clap::Args;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::values;
use crate::coordinator::BanTarget;
use crate::protocol::{Filter, Name, Note, NoteId, Policy, Record, Timestamp};
use crate::shard::Sender;

/// A blank condition is refused. It is most likely a shell variable that was not set, and would
/// otherwise widen a removal.
#[derive(Args, Serialize, Deserialize)]
pub struct Conditions {
    /// The text holds this, in any case
    #[arg(long, value_parser = values::text)]
    text: Option<String>,
    /// The author is this nick or did:key
    #[arg(long, value_name = "WHO", value_parser = values::author)]
    from: Option<String>,
    /// It came from this address or range, which is known for recent writes only
    #[arg(long, value_name = "CIDR", value_parser = values::network)]
    ip: Option<BanTarget>,
    /// The token of this name wrote it, even if that has been removed since
    #[arg(long, value_name = "NAME", value_parser = values::token)]
    token: Option<Name>,
    /// It was written within this time, such as 90s, 1h or 7d
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    since: Option<Duration>,
    /// The room's name starts with this
    #[arg(long, value_name = "PREFIX", value_parser = values::room_prefix)]
    room: Option<Name>,
}

/// Where a message or a note came from, as far as that is known.
pub(super) struct Origin<'a> {
    pub sender: Option<&'a Sender>,
    pub token: Option<Name>,
}

impl<'a> Origin<'a> {
    /// An open server stores no `by`, but knows the tokens of its recent writes.
    pub fn new(sender: Option<&'a Sender>, by: Option<Name>) -> Self {
        let token = by.or(sender.and_then(Sender::token).copied());
        Self { sender, token }
    }

    pub fn writer(&self) -> Option<Writer> {
        let address = self.sender.map(Sender::address);
        self.token
            .map(Writer::Token)
            .or(address.map(Writer::Address))
    }
}

/// Whom to ban for a write: its token, or its address if it had none.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Writer {
    Address(IpAddr),
    Token(Name),
}

pub(super) struct Matcher {
    filter: Option<Filter>,
    network: Option<IpNet>,
    token: Option<Name>,
    since: Option<Timestamp>,
    room_prefix: Option<Name>,
    scratch: Vec<u8>,
}

impl Matcher {
    pub fn new(conditions: &Conditions, now: Timestamp) -> anyhow::Result<Self> {
        let text = conditions.text.as_deref().unwrap_or_default();
        let from = conditions.from.as_deref().unwrap_or_default();
        let filter = Filter::parse(text, from, "");
        let since = conditions
            .since
            .map(|age| now.minus_seconds(age.as_secs_f64().ceil() as u64));
        let matcher = Self {
            filter: filter.map_err(|refusal| anyhow!("{}", refusal.body().trim_end()))?,
            network: conditions.ip.as_ref().and_then(BanTarget::network),
            token: conditions.token,
            since,
            room_prefix: conditions.room,
            scratch: Vec::new(),
        };
        ensure!(
            matcher.filter.is_some()
                || matcher.network.is_some()
                || matcher.token.is_some()
                || matcher.since.is_some()
                || matcher.room_prefix.is_some(),
            "give at least one condition: --text, --from, --ip, --token, --since or --room"
        );
        Ok(matcher)
    }

    /// Whether any message of this room could match, going by its name alone.
    pub fn admits_room(&self, room: &Name) -> bool {
        self.room_prefix
            .is_none_or(|prefix| room.as_str().starts_with(prefix.as_str()))
    }

    pub fn admits_time(&self, written_at: Timestamp) -> bool {
        self.since.is_none_or(|since| written_at >= since)
    }

    /// A write whose sender is not known is in no network.
    pub fn admits_origin(&self, origin: &Origin<'_>) -> bool {
        let address = origin.sender.map(Sender::address);
        let is_in = |network: IpNet| address.is_some_and(|address| network.contains(&address));
        self.network.is_none_or(is_in) && self.token.is_none_or(|token| origin.token == Some(token))
    }

    /// Returns the record in `json`, if its text, its author and its time match.
    pub fn match_record<'a>(&mut self, json: &'a [u8]) -> Option<Record<'a>> {
        if let Some(filter) = &self.filter
            && !filter.matches_json(json, &mut self.scratch)
        {
            return None;
        }
        Record::parse(json).filter(|record| self.since.is_none() || self.admits_time(record.time()))
    }

    /// Tests all but the note's origin.
    pub fn admits_note(&mut self, id: &NoteId, note: &Note) -> bool {
        // Erasing an ownership note opens its room to anyone, and the note holds no free text. So
        // it is found only by the address or the token of whoever wrote it.
        if id.policy().is_ownership() && self.network.is_none() && self.token.is_none() {
            return false;
        }
        let describes_room = id.policy().room_note().is_some();
        let is_in_rooms =
            self.room_prefix.is_none() || (describes_room && self.admits_room(&id.key));
        if !is_in_rooms || !self.admits_time(note.written_at) {
            return false;
        }
        let Some(filter) = &self.filter else {
            return true;
        };
        // Only a key note has an author, which is its namespace.
        let is_by_author = filter
            .author()
            .is_none_or(|author| Some(author) == author_of(id));
        is_by_author && filter.matches_text(&note.value, &mut self.scratch)
    }
}

pub(super) fn author_of(id: &NoteId) -> Option<&str> {
    (id.policy() == Policy::Key).then(|| id.ns.as_str())
}
