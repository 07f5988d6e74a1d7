//! Appending a message: the checks in the protocol's order, and then staging it.

use std::sync::Arc;

use super::Read;
use super::ownership::check_may_post;
use crate::config::limits::{PAGE_BYTES_MAX, WRITE_ID_LIFETIME, WRITE_REPLY_MESSAGES};
use crate::coordinator::{Client, Reservation};
use crate::protocol::{Author, Line, Name, Record, Refusal, Seq, SweptText, Timestamp, WriteId};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::page::{PageShape, exported_bytes};
use crate::shard::view::{Staging, View, VisibleRoom};
use crate::shard::{Call, Cursor, Format, Page, PageKind, Position, Subject};
use crate::storage::catalog::StoredWriteId;
use crate::storage::journal::{MessageEntry, Signer};

/// A message whose signature has been checked, and so have the rules that depend on the room's name.
#[derive(Debug)]
pub struct Post {
    pub room: Name,
    pub author: Author,
    pub text: SweptText,
    pub id: Option<WriteId>,
    /// What the duplicate filter knows the text by, unless the text is exempt.
    pub fingerprint: Option<u64>,
    /// Whether the reply's page holds only this message.
    pub ack: bool,
    pub format: Format,
    /// Who pays if the room is new. The server's own lines have no client.
    pub client: Option<Arc<Client>>,
}

/// All that staging a post needs from its checks.
struct Plan {
    before: Position,
    /// When the room last took a message, or `None` if this post creates it.
    last_written_at: Option<Timestamp>,
    signer: Option<Signer>,
    squeezed: bool,
    /// The room's kept page, if the reply can be made from it.
    last_page: Option<Arc<Page>>,
    reservation: Reservation,
}

impl Call for Post {
    type Reply = Arc<Page>;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Arc<Page>>> {
        check_may_post(&mut view, &self.room, &self.author)?;
        let ids_since = view.now.wall.minus_seconds(WRITE_ID_LIFETIME.as_secs());
        let duplicate = self.check_copies(&mut view);
        let thawed = view.check_room_is_thawed(&self.room);

        let client = view.client;
        let mut room = view.latest_room(&self.room)?;
        if let Some(id) = &self.id
            && let Some(earlier) = room.find_write(id, ids_since)?
        {
            let answer = if earlier.is_erased {
                self.erased_page(&room, &earlier)?.into()
            } else {
                self.read_up_to(earlier.seq)
                    .page(room, PageKind::AlreadyStored, client)?
            };
            view.tell_of_earlier_write();
            return Ok(answer);
        }
        // A retry of a write from before the freeze has been told that it is stored.
        thawed?;
        let signer = self.check_nonce(&mut room)?;
        // The protocol puts the duplicate check after those of the id and the nonce.
        duplicate?;
        let last_page = room.kept_page(self.reply_shape(), Cursor::None);
        let last_page = last_page.filter(|page| page.is_unbroken_run_of(WRITE_REPLY_MESSAGES));
        let plan = Plan {
            before: room.position,
            last_written_at: room.written_at(),
            signer,
            reservation: self.reserve_reply(&mut room, last_page.as_deref())?,
            last_page,
            squeezed: view.rooms_are_full(),
        };
        let space = view.space()?;
        if plan.last_written_at.is_none()
            && let Some(client) = &self.client
        {
            admit_new_room(&view, client)?;
        }
        Ok(self.stage(view.stage(space), plan).into())
    }
}

impl Post {
    fn reply_messages(&self) -> usize {
        if self.ack { 1 } else { WRITE_REPLY_MESSAGES }
    }

    fn reply_shape(&self) -> PageShape {
        PageShape {
            limit: self.reply_messages(),
            bytes_max: PAGE_BYTES_MAX,
            format: self.format,
        }
    }

    /// The read whose page ends with message `seq`, as the reply to its write did.
    fn read_up_to(&self, seq: Seq) -> Read {
        Read {
            room: self.room,
            cursor: Cursor::Before(seq + 1),
            limit: self.reply_messages(),
            bytes_max: PAGE_BYTES_MAX,
            format: self.format,
        }
    }

    /// The reply to a retry of a write that the operator has removed. It shows what a redaction leaves.
    fn erased_page(
        &self,
        room: &VisibleRoom<'_>,
        earlier: &StoredWriteId,
    ) -> Result<Arc<Page>, Refusal> {
        let record = Record::new(earlier.seq, earlier.at, &self.author, &self.text).redact();
        let line = Line::render(&record, earlier.at, &mut Vec::new());
        let reservation = room.budget.reserve_write_reply(line.exported_bytes())?;
        let position = room.position.with_cursor(Cursor::Before(earlier.seq + 1));
        let lines = [&line].into_iter();
        Ok(Page::render(
            position,
            PageKind::AlreadyStored,
            lines,
            self.format,
            reservation,
        )
        .into())
    }

    fn check_copies(&self, view: &mut View<'_>) -> Result<(), Refusal> {
        let copies = self
            .fingerprint
            .map_or(0, |fingerprint| view.copies(fingerprint));
        if copies >= view.settings().dupe_max_copies {
            return Err(Refusal::duplicate(&self.room, copies));
        }
        Ok(())
    }

    /// Returns the signer, if the post has one and its nonce is new.
    fn check_nonce(&self, room: &mut VisibleRoom<'_>) -> Planned<Option<Signer>> {
        let Some(credentials) = self.author.credentials() else {
            return Ok(None);
        };
        let signer = Signer {
            key: *credentials.did.key(),
            nonce: credentials.nonce.value,
            text_checksum: crc32fast::hash(self.text.as_str().as_bytes()),
        };
        if let Some(last) = room.last_nonce(&signer.key)?
            && signer.nonce <= last.nonce
        {
            let is_sent_again =
                signer.nonce == last.nonce && signer.text_checksum == last.text_checksum;
            let stored_as = is_sent_again.then_some(last.seq);
            return Err(
                Refusal::stale_nonce(&self.room, signer.nonce, last.nonce, stored_as).into(),
            );
        }
        Ok(Some(signer))
    }

    /// Loads the reply's earlier messages and reserves its memory, since no 503 may follow staging.
    fn reserve_reply(
        &self,
        room: &mut VisibleRoom<'_>,
        last_page: Option<&Page>,
    ) -> Planned<Reservation> {
        let mut bytes = self.text.as_str().len();
        if let Some(page) = last_page {
            bytes += page.records.len();
        } else if !self.ack {
            let earlier = room
                .position
                .select(WRITE_REPLY_MESSAGES - 1, PAGE_BYTES_MAX);
            bytes += exported_bytes(room.lines(&earlier)?.lines);
        }
        Ok(room.budget.reserve_write_reply(bytes)?)
    }

    fn stage(&self, mut stage: Staging<'_>, plan: Plan) -> Arc<Page> {
        let creates_room = plan.last_written_at.is_none();
        let seq = plan.before.head + 1;
        let generation = plan.before.generation + u64::from(creates_room);
        let mut at = stage.now.wall;
        // Expiry is found by bisection, so an ephemeral room's times never fall, whatever the clock does.
        if self.room.classes().ephemeral {
            at = at.max(plan.last_written_at.unwrap_or(at));
        }

        let mut record = Record::new(seq, at, &self.author, &self.text);
        record.by = stage.by().copied();
        let line = stage.render(&record, at);
        let message = MessageEntry {
            room: self.room,
            generation,
            seq,
            at,
            creates_room,
            squeezed: plan.squeezed,
            signer: plan.signer,
            write_id: self.id,
            json: line.json(),
        };
        stage.write_message(message, line.clone(), self.fingerprint);

        let page = Arc::new(match plan.last_page {
            Some(page) => page.followed_by(&line, self.format, plan.reservation),
            None => {
                let position = Position {
                    generation,
                    head: seq,
                    oldest: plan.before.oldest.or(Some(seq)),
                    ..plan.before
                };
                let selection = position.select(self.reply_messages(), PAGE_BYTES_MAX);
                let lines = stage.lines(&self.room, &selection);
                let kind = if creates_room {
                    PageKind::Created
                } else {
                    PageKind::Stored
                };
                Page::render(position, kind, lines, self.format, plan.reservation)
            }
        });
        if page.count == WRITE_REPLY_MESSAGES && page.is_worth_keeping() {
            stage.keep_page(self.reply_shape(), &page);
        }
        page
    }
}

/// Takes a slot under the room cap and one of the client's room tokens, or neither.
fn admit_new_room(view: &View<'_>, client: &Client) -> Result<(), Refusal> {
    let rooms = &view.shared().caps.rooms;
    let rate = client.rates(&view.shared().rates).rooms;
    let now = view.now.steady;
    view.check_new_rooms_are_thawed()?;
    if rooms.is_spent() {
        return Err(Refusal::room_limit(rooms.max));
    }
    if view.rooms_are_full() {
        return Err(Refusal::storage_full());
    }
    // Looking first keeps a client with no tokens from holding, even briefly, a slot that another
    // client could have.
    if let Err(wait) = client.rooms.peek(rate, now) {
        return Err(Refusal::creation_limited(rate.tokens, wait));
    }
    if !rooms.reserve(1) {
        return Err(Refusal::room_limit(rooms.max));
    }
    if let Err(wait) = client.rooms.spend(rate, now) {
        rooms.release(1);
        return Err(Refusal::creation_limited(rate.tokens, wait));
    }
    Ok(())
}
