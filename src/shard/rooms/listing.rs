//! A shard's part of `/rooms` and `/stats`.

use std::ops::Bound;
use std::sync::Arc;

use super::read::cutoff;
use crate::config::limits::{ENGAGEMENT_BYTES_MAX, ENGAGEMENT_MESSAGES_MAX};
use crate::protocol::{Direction, Line, Name, Now, RoomNote, Selection};
use crate::shard::{Reply, RoomList, RoomOrder, Shard, Step, Summary, Window};

impl Window {
    fn of<'a>(lines: impl DoubleEndedIterator<Item = &'a Line>) -> Self {
        let mut authors: Vec<_> = lines.rev().map(|line| line.author).collect();
        let messages = authors.len();
        let unanswered = authors
            .iter()
            .take_while(|author| **author == authors[0])
            .count();
        authors.sort_unstable();
        authors.dedup();
        authors.shrink_to_fit();
        Self {
            messages,
            unanswered,
            authors,
        }
    }
}

impl Shard {
    pub(in crate::shard) fn list_rooms(&mut self, order: &RoomOrder, count: usize) -> Reply {
        self.commits.hold_until_all_commit();
        let listed = &self.rooms.live[0];
        let rooms = match order {
            RoomOrder::Recent => listed
                .iter()
                .rev()
                .take(count)
                .map(|(name, room)| (*name, room.written_at))
                .collect(),
            RoomOrder::Names(names) => {
                let from = (Bound::Included(names.start.as_str()), Bound::Unbounded);
                let names = self
                    .rooms
                    .listed_names
                    .range::<str, _>(from)
                    .take_while(|name| name.as_str() < &*names.end);
                names
                    .take(count)
                    .map(|name| (*name, listed[name].written_at))
                    .collect()
            }
        };
        Reply::Rooms(Box::new(RoomList {
            rooms,
            census: self.rooms.census,
            tally: self.tally,
        }))
    }

    pub(in crate::shard) fn summarize(&mut self, name: &Name, now: Now) -> Step<Reply> {
        let topic = self.note(&RoomNote::Topic.id(*name))?.value;
        let Some(room) = self.rooms.get_mut(name) else {
            return Ok(self.outline(name, None, Arc::default()));
        };
        let ring = room.ring;
        let head = room.head;
        let cutoff = cutoff(name, &self.shared.settings, now);
        let from = if room.damaged {
            head + 1
        } else {
            room.readable_from(name, cutoff, &mut self.cache)?
        };
        let cached = room.cached(name, &mut self.cache);
        // An ephemeral room's window shrinks with time, and not only on a write.
        let window = match cached.window.clone().filter(|_| cutoff.is_none()) {
            Some(window) => window,
            None => {
                let count = ENGAGEMENT_MESSAGES_MAX;
                let bytes_max = ENGAGEMENT_BYTES_MAX;
                let selection = Selection {
                    seqs: from..head + 1,
                    direction: Direction::Newest,
                    count,
                    bytes_max,
                };
                let window = Arc::new(Window::of(
                    cached.tail.select_or_load(name, &ring, head, &selection)?.0,
                ));
                cached.window = Some(window.clone());
                cached.recount(&mut self.cache);
                window
            }
        };
        Ok(self.outline(name, topic, window))
    }

    pub(in crate::shard) fn outline(
        &mut self,
        name: &Name,
        topic: Option<Arc<str>>,
        window: Arc<Window>,
    ) -> Reply {
        let Some(room) = self.rooms.get_mut(name) else {
            self.commits.hold_until_all_commit();
            return Reply::Summary(None);
        };
        self.commits
            .hold_until(room.cached.as_ref().map_or(0, |cached| cached.slot.batch));
        let head = room.head;
        let bytes = room.bytes;
        let written_at = room.written_at;
        Reply::Summary(Some(Box::new(Summary {
            room: *name,
            head,
            bytes,
            written_at,
            topic,
            window,
        })))
    }
}
