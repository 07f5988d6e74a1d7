//! What the checkpointer does without a journal entry: trimming rings.

use technocore_chat::protocol::{Name, Timestamp};
use technocore_chat::storage::RingUpdate;
use technocore_chat::storage::journal::BatchNumber;

use super::rules::Cut;
use super::{Change, Model, State, Tick, Version};

/// What lets a checkpoint drop more or less than it otherwise may.
#[derive(Clone, Copy)]
pub struct Leeway {
    /// All rooms together may be over their budget.
    pub is_squeezed: bool,
    /// A file that could not be appended to is written anew, without its expired messages.
    pub has_met_error: bool,
    /// A trim that has no space is put off.
    pub is_short_of_space: bool,
}

impl Model {
    pub fn checkpointed(
        &mut self,
        rooms: &[RingUpdate],
        through: BatchNumber,
        is_concerned: impl Fn(&Name) -> bool,
        leeway: Leeway,
    ) {
        let (_, now) = self.clock[self.clock.len() - 1];
        for name in self
            .names
            .keys()
            .copied()
            .filter(is_concerned)
            .collect::<Vec<_>>()
        {
            let history = &self.names[&name];
            let before = history.last_cut(self.host);
            let version = history.last_version_in(through);
            let state = &history.revisions[version].state;
            let update = rooms.iter().find(|update| update.room.name == name);
            let first = update.map_or(before.first, |update| {
                self.check_trim(update, state, before, now, leeway)
            });
            if version > before.saved {
                let cut = (
                    Cut {
                        first,
                        saved: version,
                    },
                    through,
                    None,
                );
                self.names.get_mut(&name).expect("it is a key").cuts[self.host].push(cut);
            }
        }
    }

    /// From now on, these names' answers must show every checkpoint that saved no batch after `through`.
    pub fn absorbed(&mut self, through: BatchNumber, is_concerned: impl Fn(&Name) -> bool) {
        for (_, history) in self.names.iter_mut().filter(|(name, _)| is_concerned(name)) {
            for (.., absorbed) in history.cuts[self.host]
                .iter_mut()
                .filter(|(_, batch, _)| *batch <= through)
            {
                absorbed.get_or_insert(self.tick);
            }
        }
    }

    /// What all rooms hold, once their cores have taken in the last checkpoint.
    pub fn room_bytes(&self) -> u64 {
        let histories = self
            .names
            .iter()
            .map(|(name, history)| (name, history, history.revisions.len() - 1));
        let views = histories
            .map(|(name, history, latest)| self.views(history, name, latest, Tick::MAX, None));
        views.map(|views| views[0].ring_bytes()).sum()
    }

    /// The records that were reaped, purged, removed or redacted.
    pub fn erased_records(&self) -> impl Iterator<Item = &str> {
        self.names.values().flat_map(|history| {
            let state = history.latest();
            let born = state
                .messages
                .first()
                .map_or(Version::MAX, |(version, _)| *version);
            history
                .changes()
                .zip(1..)
                .filter_map(move |(change, version)| {
                    let Change::Message(message) = change else {
                        return None;
                    };
                    let redacted = state.redactions.iter().any(|(_, seq)| *seq == message.seq);
                    (version < born || redacted || state.is_hole(message.seq, Version::MAX))
                        .then_some(message.json.as_str())
                })
        })
    }

    /// Returns the version of the ring's first message.
    fn check_trim(
        &self,
        update: &RingUpdate,
        state: &State,
        before: Cut,
        now: Timestamp,
        leeway: Leeway,
    ) -> Version {
        let settings = &self.settings;
        let room = update.room;
        let ring = update.room.ring;
        let held = state.messages_from(before.first);
        assert_eq!(
            (room.generation, ring.last_seq),
            (state.generation, state.head),
            "{room:?} was saved wrongly"
        );
        if ring.first_seq > ring.last_seq {
            let mut seqs = held.iter().map(|(_, message)| message.seq);
            let last_left = seqs.rfind(|seq| !state.is_hole(*seq, Version::MAX));
            // The same checkpoint may trim the ring, and remove all that the trim keeps.
            let bytes: usize = held.iter().map(|(_, kept)| kept.json.len() + 1).sum();
            let was_trimmed = last_left < Some(state.head)
                && (leeway.is_squeezed || bytes as u64 > settings.room_ring_bytes);
            assert!(last_left.is_none() || was_trimmed, "{room:?} was emptied");
            return state.messages[state.messages.len() - 1].0 + 1;
        }
        let dropped = held
            .iter()
            .position(|(_, message)| message.seq == ring.first_seq);
        let dropped = dropped
            .unwrap_or_else(|| panic!("{room:?} starts with a message that it does not hold"));

        // Erasures change the sizes, so only rooms without one are measured.
        let is_measured = state.redactions.is_empty() && state.holes.is_empty();
        let bytes_from = |index: usize| {
            held[index..]
                .iter()
                .map(|(_, kept)| kept.json.len() as u64 + 1)
                .sum::<u64>()
        };
        let smallest = if leeway.is_squeezed {
            settings.squeezed_ring_bytes()
        } else {
            settings.room_ring_bytes
        };
        if let Some(last_dropped) = dropped.checked_sub(1).filter(|_| is_measured) {
            let cutoff = now.minus_seconds(settings.ephemeral_ttl_seconds);
            let expired = room.name.classes().ephemeral && held[last_dropped].1.at < cutoff;
            let keeps_enough =
                2 * bytes_from(dropped) >= smallest || bytes_from(last_dropped) > smallest;
            let was_due = bytes_from(0) > smallest || (expired && leeway.has_met_error);
            assert!(
                was_due && (expired || keeps_enough),
                "{room:?} was trimmed too far"
            );
        }
        let overflows = ring.bytes > settings.room_ring_bytes && ring.first_seq < ring.last_seq;
        assert!(
            !overflows || update.damaged || !is_measured || leeway.is_short_of_space,
            "{room:?} was not trimmed"
        );
        held[dropped].0
    }
}
