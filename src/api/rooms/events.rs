//! `/watch?format=sse`: rooms and namespaces as a stream of server-sent events (WHATWG HTML §9.2).
//!
//! A stream keeps no messages, only a cursor for each of them. It reads one small page when the
//! connection has sent the one before, so a slow client falls behind and is served from the ring.

use std::io::Write;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use super::note_events::{FollowedNamespace, NAMESPACE_MARK, write_event};
use super::view::RoomView;
use super::watch::{read_all, read_changes};
use crate::api::output::{Handled, Output, Stream};
use crate::api::waits::{first_reply, has_rung, waiter_limit};
use crate::api::{Backend, Exchange, PendingReply};
use crate::config::limits::{
    EVENT_BYTES_PER_READ, EVENT_PIECE_BYTES, EVENT_SILENCE_MAX, EVENT_STREAM_LIFETIME,
    NAME_BYTES_MAX, PAGE_MESSAGES_MAX, SEARCH_BYTES_MAX, SMALL_REPLY_BYTES_MAX,
};
use crate::coordinator::{Client, Rate, Reservation, Share};
use crate::http::{Request, Response};
use crate::protocol::coordination::Cursors;
use crate::protocol::reply::{WaitOutcome, push_all, write_json};
use crate::protocol::request::{Watch, WatchItem, WatchedNamespace, WatchedRoom};
use crate::protocol::{Filter, Name, Now, Record, Refusal, Seq, Style, push_number};
use crate::shard::{Call, Cursor, Format, Read, Search, Shared};

const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";
const LAST_EVENT_ID: &str = "Last-Event-ID";
/// A room takes at most this much of an id: its name, a seq's digits, and two separators.
const ID_BYTES_PER_ROOM: usize = NAME_BYTES_MAX + 22;

struct Followed {
    room: Name,
    /// Everything up to this seq has been sent, or passed over.
    after: Seq,
    /// Whether the room is known to go on past `after`.
    is_behind: bool,
}

/// It holds a waiter slot from when it is made until it is dropped.
pub struct EventStream {
    rooms: Box<[Followed]>,
    /// The index of the room that was served last. Rooms that are behind take turns from there.
    served: usize,
    namespaces: Box<[FollowedNamespace]>,
    /// What pays for the piece that is being sent, if that holds a large note.
    piece_memory: Option<Box<(Reservation, Share)>>,
    filter: Option<Filter>,
    has_opened: bool,
    ends_at: Duration,
    client: Arc<Client>,
    shared: Arc<Shared>,
    rate: Rate,
    /// The bytes that have been sent since the stream last spent a read.
    unpaid_bytes: usize,
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.client.release_waiter_slot(&self.shared.caps);
    }
}

/// Parses the id of an event, such as `jobs:12,kv/board:4603599627370496`.
fn parse_id(id: &str) -> Option<Cursors> {
    let mut cursors = Cursors::default();
    for item in id.split(',').map(str::trim) {
        if let Some(item) = item.strip_prefix(NAMESPACE_MARK) {
            let WatchedNamespace { ns, after } = WatchedNamespace::parse(item)?;
            cursors.namespaces.push((ns, after?));
        } else {
            let WatchedRoom { room, after } = WatchedRoom::parse(item)?;
            cursors.rooms.push((room, after?));
        }
    }
    cursors.fit_one_watch().then_some(cursors)
}

/// Moves the cursors to where the client's last stream had got.
fn resume(watch: &mut Watch<'_>, request: &Request<'_>) -> Result<(), Refusal> {
    let mut ids = [
        request.header(LAST_EVENT_ID),
        watch.last_event_id.as_deref(),
    ]
    .into_iter()
    .flatten();
    let Some(id) = ids.find(|id| !id.is_empty()) else {
        return Ok(());
    };
    let Some(cursors) = parse_id(id) else {
        let problem = "send the id of the last event as it came, such as jobs:12,lobby:40.";
        return Err(Refusal::bad_field(LAST_EVENT_ID, problem));
    };
    for watched in &mut watch.r.0 {
        watched.after = cursors.room(&watched.room).or(watched.after);
    }
    for watched in &mut watch.kv.0 {
        watched.after = cursors.namespace(&watched.ns).or(watched.after);
    }
    Ok(())
}

fn stream_response(opening: Vec<u8>) -> Response {
    // Without this header, nginx would gather events until its buffer was full.
    let mut response = Response::ok(EVENT_STREAM, opening).with_header("X-Accel-Buffering", "no");
    response.closes = true;
    response
}

/// `EventSource` stops for good at any status but 200. So a refusal that will pass reaches it as a
/// stream of one event, which says when to come back.
pub fn refusal_as_event(refusal: &Refusal, request: &Request<'_>) -> Option<Response> {
    let retry_millis = refusal.facts().retry_after? * 1000;
    // MCP clients accept this type too, and expect a status.
    if !request.path.starts_with(b"/watch") || !request.header_lists("accept", "text/event-stream")
    {
        return None;
    }
    let mut event = Vec::new();
    // Some clients forget their position at an event that has no id.
    if let Some(id) = request
        .header(LAST_EVENT_ID)
        .filter(|id| parse_id(id).is_some())
    {
        let _ = writeln!(event, "id: {id}");
    }
    let _ = write!(event, "retry: {retry_millis}\nevent: refusal\ndata: ");
    write_json(&refusal.problem(Style::Urls), &mut event);
    push_all(&mut event, ["\n\n"]);
    Some(stream_response(event))
}

pub(super) async fn open(
    exchange: &Exchange<'_, impl Backend>,
    mut watch: Watch<'_>,
    filter: Option<Filter>,
) -> Handled {
    resume(&mut watch, exchange.request)?;
    let probes = watch.kv.0.iter().copied().map(FollowedNamespace::probe);
    let probed = read_changes(exchange, probes).await?;
    let namespaces = watch.kv.0.iter().zip(&probed);
    let namespaces = namespaces
        .map(|(watched, probed)| FollowedNamespace::new(*watched, probed))
        .collect();

    let watched = watch.r.0;
    // A read from above the head holds no message, and says where the head is.
    let find_head = |watched: &WatchedRoom| Read {
        room: watched.room,
        cursor: Cursor::After(Seq::MAX),
        limit: 1,
        bytes_max: EVENT_PIECE_BYTES,
        format: Format::Json,
    };
    let views = read_all(exchange, watched.iter().map(find_head), &|read| read).await?;
    let mut rooms = Vec::with_capacity(watched.len());
    let mut lowered = Vec::new();
    for (WatchedRoom { room, after }, view) in watched.into_iter().zip(views) {
        let head = view.page.position.head;
        let after = after.unwrap_or(head);
        if after > head {
            lowered.push(room);
        }
        rooms.push(Followed {
            room,
            after: after.min(head),
            is_behind: after < head,
        });
    }

    let shared = &exchange.backend.service().shared;
    let client = &exchange.visitor.client;
    if let Err(cap) = client.reserve_waiter_slot(&shared.caps) {
        let limit = waiter_limit(cap, &shared.settings);
        return Err(Refusal::no_waiter_slot(limit.holder, limit.max));
    }
    let stream = EventStream {
        rooms: rooms.into(),
        served: 0,
        namespaces,
        piece_memory: None,
        filter,
        has_opened: false,
        ends_at: exchange.now.steady + EVENT_STREAM_LIFETIME,
        client: client.clone(),
        shared: shared.clone(),
        rate: exchange.rates().read,
        unpaid_bytes: 0,
    };
    let mut opening = Vec::new();
    stream.write_position(&lowered, &mut opening);
    Ok(Output::streamed(
        stream_response(opening),
        Stream::Events(stream),
    ))
}

impl EventStream {
    /// Appends the next events to `out`, which may be none, or returns false at the stream's end.
    pub async fn next(
        &mut self,
        backend: &impl Backend,
        out: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        // The head and the opening id go out before anything is waited for.
        if !self.has_opened {
            self.has_opened = true;
            return Ok(true);
        }
        self.piece_memory = None;
        let now = Now::read();
        // A host that is cut off from its cluster would fall silent, so its followers must move on.
        if now.steady >= self.ends_at || !backend.service().is_in_touch() {
            return Ok(false);
        }
        if let Err(pause) = self.pay(now) {
            push_all(out, [": paused for the read budget\n"]);
            self.write_position(&[], out);
            return Ok(backend.hold(pause.min(EVENT_SILENCE_MAX)).await);
        }
        let goes_on = match self.filter.clone() {
            None => self.read(backend, now, out, |read| read).await?,
            Some(filter) => {
                let room_count = self.rooms.len();
                let search = |read| Search::new(read, filter.clone()).one_of(room_count);
                Box::pin(self.read(backend, now, out, search)).await?
            }
        };
        self.unpaid_bytes += out.len();
        Ok(goes_on)
    }

    /// Spends a read if one is due. It fails with the time until the bucket has one.
    fn pay(&mut self, now: Now) -> Result<(), Duration> {
        if self.unpaid_bytes >= EVENT_BYTES_PER_READ {
            self.client.reads.spend(self.rate, now.steady)?;
            self.unpaid_bytes -= EVENT_BYTES_PER_READ;
        }
        Ok(())
    }

    /// Serves a room that is behind, or else waits on them all. Returns false if the client has gone.
    async fn read<C>(
        &mut self,
        backend: &impl Backend,
        now: Now,
        out: &mut Vec<u8>,
        to_call: impl Fn(Read) -> C,
    ) -> Result<bool, Refusal>
    where
        C: Call<Reply: Into<RoomView>>,
    {
        // A piece serves both the namespaces and a room, so that neither starves the other.
        if self.namespaces.iter().any(|followed| followed.is_behind) {
            Box::pin(self.write_changes(backend, now, out)).await?;
        }
        if let Some(index) = self.next_behind() {
            let followed = &self.rooms[index];
            let owner = self.shared.owner(&followed.room);
            let reply = backend.call(owner, to_call(self.read_of(followed)), now);
            self.write_events(&reply.await?.into(), out);
            return Ok(true);
        }

        if !out.is_empty() {
            return Ok(true);
        }

        let mut alarms = Vec::with_capacity(self.namespaces.len());
        for followed in &self.namespaces {
            alarms.push(backend.wait(
                self.shared.owner(&followed.ns.home()),
                followed.alarm(),
                now,
            ));
        }
        let mut replies = Vec::with_capacity(self.rooms.len());
        for followed in &self.rooms {
            let owner = self.shared.owner(&followed.room);
            replies.push(backend.wait(owner, to_call(self.read_of(followed)), now));
        }
        let mut has_changes = false;
        let is_alarmed = |context: &mut Context<'_>| {
            has_changes = alarms.iter_mut().any(|alarm| has_rung(alarm, context));
            has_changes
        };
        let (first, waited) =
            first_reply(backend, &mut replies, EVENT_SILENCE_MAX, is_alarmed).await;
        drop(alarms);
        // A room that is always first would keep the alarms from being heard.
        for followed in &mut self.namespaces {
            followed.is_behind = has_changes || first.is_some();
        }
        if matches!(waited, WaitOutcome::CutShort) {
            return Ok(false);
        }
        if let Some(outcome) = first {
            self.write_events(&outcome?.into(), out);
            drop(replies.swap_remove(self.served));
        }
        // The other rooms are heard too, or one that is always first would starve them.
        for reply in &mut replies {
            reply.end_wait();
        }
        for reply in replies {
            let view: RoomView = reply.await?.into();
            if view.page.count == 0 {
                self.write_events(&view, out);
            } else {
                self.rooms[self.index_of(&view)].is_behind = true;
            }
        }
        if out.is_empty() && !has_changes {
            push_all(out, [": waiting\n"]);
            // A filter may have passed over messages, which a reconnect need not search again.
            self.write_position(&[], out);
        }
        Ok(true)
    }

    /// Writes changed notes and resets until the piece is full. The namespaces take turns.
    async fn write_changes(
        &mut self,
        backend: &impl Backend,
        now: Now,
        out: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        while out.len() < EVENT_PIECE_BYTES {
            let behind = self
                .namespaces
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_behind);
            let Some((index, followed)) = behind.min_by_key(|(_, it)| it.served_at) else {
                break;
            };
            let owner = self.shared.owner(&followed.ns.home());
            let changes = backend.call(owner, followed.next_change(), now).await?;
            self.namespaces[index].advance(&changes);
            if changes.has_news {
                self.write_id(out);
                write_event(&changes, now.wall, out);
            }
        }
        // While notes keep the stream from waiting, nothing else would tell it of new messages.
        if self.namespaces.iter().any(|followed| followed.is_behind) {
            self.rooms
                .iter_mut()
                .for_each(|followed| followed.is_behind = true);
        }
        if out.len() > SMALL_REPLY_BYTES_MAX {
            let budget = &self.shared.budget;
            let memory = (
                budget.reserve(out.len())?,
                budget.share_reply(&self.client, out.len())?,
            );
            self.piece_memory = Some(Box::new(memory));
        }
        Ok(())
    }

    fn next_behind(&self) -> Option<usize> {
        let count = self.rooms.len();
        let mut in_turn = (1..=count).map(|step| (self.served + step) % count);
        in_turn.find(|index| self.rooms[*index].is_behind)
    }

    fn index_of(&self, view: &RoomView) -> usize {
        let room = view.room();
        let index = self.rooms.iter().position(|followed| followed.room == room);
        index.expect("the view is of a room that was asked for")
    }

    fn read_of(&self, followed: &Followed) -> Read {
        // Each event repeats every cursor and names its room, which a page's size does not count.
        let event_overhead = (self.rooms.len() + 2 * self.namespaces.len() + 1) * ID_BYTES_PER_ROOM;
        Read {
            room: followed.room,
            cursor: Cursor::After(followed.after),
            limit: (EVENT_PIECE_BYTES / event_overhead).clamp(1, PAGE_MESSAGES_MAX),
            bytes_max: EVENT_PIECE_BYTES,
            format: Format::Json,
        }
    }

    /// Writes the view's gap and messages, and moves its room's cursor to its end.
    fn write_events(&mut self, view: &RoomView, out: &mut Vec<u8>) {
        let room = view.room();
        let index = self.index_of(view);
        out.reserve(view.page.records.len() + view.page.count * 2 * ID_BYTES_PER_ROOM);
        if let Some((first, last)) = view.gap() {
            self.rooms[index].after = last;
            self.write_id(out);
            let data = serde_json::json!({"room": room, "first": first, "last": last});
            let _ = write!(out, "event: gap\ndata: {data}\n\n");
        }
        for json in view.page.json_records() {
            self.rooms[index].after = Record::seq_of(json).expect("a page holds only records");
            self.write_id(out);
            push_all(out, [r#"data: {"room":""#, room.as_str(), r#"","#]);
            // The record's fields follow, without the brace that opens them.
            out.extend_from_slice(&json[1..]);
            push_all(out, ["\n\n"]);
        }
        self.rooms[index].after = view.last_seq();
        self.rooms[index].is_behind = view.last_seq() < view.page.position.head;
        self.served = index;
        // Searching is paid for too, at the price that it has in a request.
        if let Some(search) = &view.search {
            self.unpaid_bytes += search.bytes / (SEARCH_BYTES_MAX / EVENT_BYTES_PER_READ);
        }
    }

    /// An id or a comment needs an event with data around it. Otherwise some clients drop the id, and
    /// others report an empty message. `lowered` are the rooms whose cursors were above their heads.
    fn write_position(&self, lowered: &[Name], out: &mut Vec<u8>) {
        let cursors = self
            .rooms
            .iter()
            .map(|it| (it.room.to_string(), it.after.into()));
        let data =
            serde_json::json!({"rooms": serde_json::Map::from_iter(cursors), "lowered": lowered});
        self.write_id(out);
        for Followed { room, after, .. } in
            self.rooms.iter().filter(|it| lowered.contains(&it.room))
        {
            let _ = writeln!(out, ": reset: /r/{room} has its head at {after}");
        }
        let _ = write!(out, "event: position\ndata: {data}\n\n");
    }

    fn write_id(&self, out: &mut Vec<u8>) {
        let mut separator = "id: ";
        for followed in &self.rooms {
            push_all(out, [separator, followed.room.as_str(), ":"]);
            push_number(out, followed.after);
            separator = ",";
        }
        for followed in &self.namespaces {
            push_all(out, [separator, NAMESPACE_MARK, followed.ns.as_str(), ":"]);
            push_number(out, followed.after);
            separator = ",";
        }
        out.push(b'\n');
    }
}
