//! A shard's part of `/rooms` and `/stats`.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::notes::current;
use crate::protocol::{Name, RoomNote, Scope};
use crate::shard::call::{Blocked, CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Outline, ScopeCursor, Subject, Totals, Window};

#[derive(Clone, Debug)]
pub enum RoomOrder {
    /// The most recently written first.
    Recent,
    /// By name, within this range.
    Names(Range<String>),
    /// By name, within this range, and only names that hold this text.
    Matching(Range<String>, String),
}

impl RoomOrder {
    pub fn admits(&self, room: &Name) -> bool {
        let room = room.as_str();
        let is_in =
            |names: &Range<String>| (names.start.as_str()..names.end.as_str()).contains(&room);
        match self {
            Self::Recent => true,
            Self::Names(names) => is_in(names),
            Self::Matching(names, part) => is_in(names) && room.contains(part),
        }
    }

    pub fn sort(&self, outlines: &mut [Outline]) {
        match self {
            Self::Recent => outlines.sort_by_key(|outline| Reverse(outline.written_at)),
            Self::Names(_) | Self::Matching(..) => outlines.sort_by_key(|outline| outline.room),
        }
    }
}

/// Asks for a shard's first listed rooms and its totals. This never waits for the disk.
pub struct ListRooms {
    pub order: RoomOrder,
    pub count: usize,
}

#[derive(Debug)]
pub struct RoomList {
    pub rooms: Vec<Outline>,
    /// The last name that a search looked at, if its bound stopped it there.
    pub stopped_after: Option<Name>,
    pub totals: Totals,
}

impl Call for ListRooms {
    type Reply = RoomList;

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<RoomList>> {
        let mut stopped_after = None;
        let rooms = match &self.order {
            RoomOrder::Recent => view.committed_recent_rooms(self.count),
            RoomOrder::Names(names) => view.committed_rooms_by_name(names, self.count),
            RoomOrder::Matching(names, part) => {
                let found = view.committed_rooms_matching(names, part, self.count);
                stopped_after = found.stopped_after;
                found.rooms
            }
        };
        let totals = view.committed_totals();
        Ok(RoomList {
            rooms,
            stopped_after,
            totals,
        }
        .into())
    }
}

/// Asks for the next of a shard's listed rooms that a scope may read, and where more may follow.
pub struct ListRoomsWithin {
    pub scope: Arc<Scope>,
    pub from: ScopeCursor,
}

impl Call for ListRoomsWithin {
    type Reply = (Vec<Outline>, Option<ScopeCursor>);

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<Self::Reply>> {
        Ok(view.committed_rooms_within(&self.scope, self.from).into())
    }
}

/// Asks for the rest of a room's row in a listing, which may need the disk.
pub struct Summarize(pub Name);

#[derive(Debug, Default)]
pub struct Details {
    pub topic: Option<Arc<str>>,
    pub window: Arc<Window>,
}

impl Call for Summarize {
    type Reply = Details;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.0))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Details>> {
        let topic = view.committed_note(&RoomNote::Topic.id(self.0))?;
        let topic = current(&topic, view.now.wall).map(|note| note.value.clone());
        let window = match view.committed_room(&self.0) {
            Ok(mut room) => room.window()?,
            // A damaged room is still listed, with its topic.
            Err(Blocked::Refused(_)) => Arc::default(),
            Err(blocked) => return Err(blocked),
        };
        Ok(Details { topic, window }.into())
    }
}
