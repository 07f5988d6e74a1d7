//! Appending a message: the checks in the protocol's order, and then the one step that changes anything.

use std::ops::Range;
use std::sync::Arc;

use super::read::{exported_bytes, render};
use crate::config::limits::{
    PAGE_BYTES_MAX, WRITE_ID_LIFETIME, WRITE_ID_MESSAGES_MAX, WRITE_REPLY_MESSAGES,
};
use crate::coordinator::{Client, Reservation};
use crate::protocol::{Direction, Line, Now, Record, Refusal, Selection, Seq, Timestamp};
use crate::shard::{Cursor, Page, PageKind, Position, Post, Read, Shard, Step};
use crate::storage::journal::{Entry, Message, Signer};

fn newest(count: usize, seqs: Range<Seq>) -> Selection {
    Selection {
        seqs,
        direction: Direction::Newest,
        count,
        bytes_max: PAGE_BYTES_MAX,
    }
}

impl Post {
    fn reply_messages(&self) -> usize {
        if self.ack { 1 } else { WRITE_REPLY_MESSAGES }
    }

    fn signer(&self) -> Option<Signer> {
        let credentials = self.author.credentials()?;
        let text_checksum = crc32fast::hash(self.text.as_str().as_bytes());
        Some(Signer {
            key: *credentials.did.key(),
            nonce: credentials.nonce.value,
            text_checksum,
        })
    }
}

impl Shard {
    pub(in crate::shard) fn post(&mut self, post: &Post, now: Now) -> Step<Arc<Page>> {
        self.check_may_post(&post.room, &post.author)?;
        let before = self.position(&post.room, Cursor::None, true, now)?;
        if let Some(seq) = self.find_earlier_copy(post, &before, now)? {
            let cursor = Cursor::Before(seq + 1);
            let limit = post.reply_messages();
            let read = Read {
                room: post.room,
                cursor,
                limit,
                bytes_max: PAGE_BYTES_MAX,
                format: post.format,
            };
            return self.page(
                Position { cursor, ..before },
                PageKind::AlreadyStored,
                &read,
            );
        }
        let signer = post.signer();
        if let Some(signer) = &signer {
            self.check_nonce(post, signer)?;
        }
        let copies = post.fingerprint.map_or(0, |fingerprint| {
            self.duplicates.copies(fingerprint, now.steady)
        });
        if copies >= self.shared.settings.dupe_max_copies {
            return Err(Refusal::duplicate(&post.room, copies).into());
        }
        let (reservation, live) = self.prepare_reply(post, &before)?;
        self.commits.check_space()?;
        let squeezed =
            self.rooms.total_bytes(&self.shared.caps) >= self.shared.settings.max_total_room_bytes;
        if let (None, Some(client)) = (live, &post.client) {
            self.admit_new_room(client, squeezed, now)?;
        }

        // Nothing below can fail.
        let seq = before.head + 1;
        let creates_room = live.is_none();
        let generation = before.generation + u64::from(creates_room);
        // Expiry is found by bisection, so an ephemeral room's times never fall, whatever the clock does.
        let at = live
            .filter(|_| post.room.classes().ephemeral)
            .map_or(now.wall, |written_at| now.wall.max(written_at));
        let line = Line::render(
            &Record::new(seq, at, &post.author, &post.text),
            at,
            &mut self.scratch,
        );
        let json = &self.scratch[..line.json().len()];
        let message = Message {
            room: post.room,
            generation,
            seq,
            at,
            creates_room,
            squeezed,
            signer,
            write_id: post.id,
            json,
        };
        let entry = Entry::Message(message.clone());
        let batch = self.commits.append(&entry);
        self.tally.count(&entry);
        if let Some(fingerprint) = post.fingerprint {
            self.duplicates.accept(fingerprint, now.steady);
        }
        let (room, first_in_batch) = self.rooms.append(&message, line, batch, &mut self.cache);
        if first_in_batch {
            self.commits.wake_on_commit(post.room);
        }

        let oldest = before.oldest.unwrap_or(seq);
        let position = Position {
            generation,
            head: seq,
            oldest: Some(oldest),
            ..before
        };
        let selection = newest(post.reply_messages(), oldest..seq + 1);
        let (lines, _) = room
            .cached(&post.room, &mut self.cache)
            .tail
            .select(&selection);
        Ok(render(
            position,
            if creates_room {
                PageKind::Created
            } else {
                PageKind::Stored
            },
            lines,
            post.format,
            reservation,
        ))
    }

    fn find_earlier_copy(
        &mut self,
        post: &Post,
        position: &Position,
        now: Now,
    ) -> Step<Option<Seq>> {
        let (Some(id), Some(oldest)) = (&post.id, position.oldest) else {
            return Ok(None);
        };
        let first_seq = oldest.max((position.head + 1).saturating_sub(WRITE_ID_MESSAGES_MAX));
        let since = now.wall.minus_seconds(WRITE_ID_LIFETIME.as_secs());
        let room = self
            .rooms
            .get_mut(&post.room)
            .expect("a room with messages is live");
        Ok(room
            .cached(&post.room, &mut self.cache)
            .write_ids
            .find(&post.room, id, first_seq, since)?)
    }

    fn check_nonce(&mut self, post: &Post, signer: &Signer) -> Step<()> {
        let Some(room) = self.rooms.get_mut(&post.room) else {
            return Ok(());
        };
        let first_seq = room.ring.first_seq;
        match room.cached(&post.room, &mut self.cache).nonces.last(
            &post.room,
            &signer.key,
            first_seq,
        )? {
            Some(last) if signer.nonce <= last.nonce => {
                let sent_again =
                    signer.nonce == last.nonce && signer.text_checksum == last.text_checksum;
                Err(Refusal::stale_nonce(
                    &post.room,
                    signer.nonce,
                    last.nonce,
                    sent_again.then_some(last.seq),
                )
                .into())
            }
            _ => Ok(()),
        }
    }

    /// Loads the reply's earlier messages and reserves its memory now, since no 503 may follow the write.
    /// Also returns the time of the room's last write, if it is live.
    fn prepare_reply(
        &mut self,
        post: &Post,
        before: &Position,
    ) -> Step<(Reservation, Option<Timestamp>)> {
        let mut bytes = post.text.as_str().len();
        let mut live = None;
        if let Some(room) = self.rooms.get_mut(&post.room) {
            live = Some(room.written_at);
            if let Some(oldest) = before.oldest.filter(|_| !post.ack) {
                let selection = newest(WRITE_REPLY_MESSAGES - 1, oldest..before.head + 1);
                let ring = room.ring;
                let tail = &mut room.cached(&post.room, &mut self.cache).tail;
                bytes += exported_bytes(
                    tail.select_or_load(&post.room, &ring, before.head, &selection)?
                        .0,
                );
            }
        }
        Ok((self.shared.budget.reserve_write_reply(bytes)?, live))
    }

    fn admit_new_room(
        &self,
        client: &Client,
        storage_is_full: bool,
        now: Now,
    ) -> Result<(), Refusal> {
        let rooms = &self.shared.caps.rooms;
        let rate = self.shared.rates.rooms;
        let over_budget = |wait| Refusal::creation_limited(rate.tokens, wait);
        if rooms.is_spent() {
            return Err(Refusal::room_limit(rooms.max));
        }
        if storage_is_full {
            return Err(Refusal::storage_full());
        }
        // Looking first keeps a client with no budget from holding, even briefly, a slot that another could have.
        client.rooms.peek(rate, now.steady).map_err(over_budget)?;
        if !rooms.reserve(1) {
            return Err(Refusal::room_limit(rooms.max));
        }
        client
            .rooms
            .spend(rate, now.steady)
            .map(drop)
            .map_err(over_budget)
            .inspect_err(|_| rooms.release(1))
    }
}
