//! `/watch?keep=`: a note holds the cursors, so that an agent with no memory resumes where it was.

use super::view::RoomView;
use crate::api::admission::{admit, budget};
use crate::api::{Backend, Exchange};
use crate::http::Method;
use crate::protocol::coordination::Cursors;
use crate::protocol::request::{
    Form, Operation, OperationRequest, Request, SetNote, Watch, WatchedNamespace, WatchedRoom,
};
use crate::protocol::{NoteId, Refusal};
use crate::shard::{KeepCursors, NoteChanges, ReadNote};

/// What the note held when the request began.
pub(super) struct Kept {
    id: NoteId,
    cursors: Cursors,
}

impl Kept {
    /// Reads the note, and gives the request whatever it has left to the note.
    pub async fn resume(
        exchange: &mut Exchange<'_, impl Backend>,
        id: NoteId,
        request: &mut Watch<'_>,
    ) -> Result<Self, Refusal> {
        if request.format == Form::Sse {
            let problem = "a stream takes none. Resume it with Last-Event-ID.";
            return Err(Refusal::bad_field("keep", problem));
        }
        let stored = exchange
            .call_owner(&id.home(), ReadNote { id, known_rev: 0 })
            .await?;
        let value = stored.present().map_or("", |note| &note.value);
        let cursors = Cursors::parse(value).ok_or_else(|| Refusal::not_cursors(&id))?;
        if request.names_nothing() {
            watch_all(exchange, &cursors, request).await?;
        }
        if request.kv.0.iter().any(|watched| watched.ns == id.ns) {
            let problem = "its own writes would end each wait. Keep the cursors in a namespace that you do not watch.";
            return Err(Refusal::bad_field("keep", problem));
        }
        for watched in &mut request.r.0 {
            watched.after = watched.after.or(cursors.room(&watched.room)).or(Some(0));
        }
        for watched in &mut request.kv.0 {
            watched.after = watched.after.or(cursors.namespace(&watched.ns));
        }
        Ok(Self { id, cursors })
    }

    /// Stores the cursors from which the request has just read, unless that would change nothing.
    pub async fn save(
        self,
        exchange: &mut Exchange<'_, impl Backend>,
        request: &Watch<'_>,
        views: &[RoomView],
        changes: &[NoteChanges],
    ) -> Result<(), Refusal> {
        let keep = self.plan(request, views, changes);
        let mut advanced = self.cursors.clone();
        advanced.advance(&keep.reached, &keep.void);
        if advanced == self.cursors || exchange.request.method == Method::Head {
            return Ok(());
        }
        let NoteId { ns, key } = &self.id;
        let value = advanced.to_string();
        let write = SetNote::with(&[
            ("ns", ns.as_str()),
            ("key", key.as_str()),
            ("value", &value),
        ])?;
        admit(exchange, Operation::SetNote, || {
            Ok((write.into(), Vec::new()))
        })
        .await?;
        exchange.call_traced(&self.id.home(), keep).await
    }

    fn plan(
        &self,
        request: &Watch<'_>,
        views: &[RoomView],
        changes: &[NoteChanges],
    ) -> KeepCursors {
        let mut reached = Cursors::default();
        let mut void = Cursors::default();
        for (WatchedRoom { room, after }, view) in request.r.0.iter().zip(views) {
            let head = view.page.position.head;
            reached.rooms.push((*room, after.unwrap_or(0).min(head)));
            let too_high = self.cursors.room(room).filter(|kept| *kept > head);
            void.rooms.extend(too_high.map(|kept| (*room, kept)));
        }
        for (WatchedNamespace { ns, after }, changes) in request.kv.0.iter().zip(changes) {
            let kept = self.cursors.namespace(ns);
            // A reset must be given again until the client has said that it dealt with it.
            if changes.is_reset && kept.is_some() {
                continue;
            }
            reached
                .namespaces
                .push((*ns, after.unwrap_or(changes.cursor)));
            let too_high = kept.filter(|kept| *kept > changes.head);
            void.namespaces.extend(too_high.map(|kept| (*ns, kept)));
        }
        KeepCursors {
            id: self.id,
            reached,
            void,
        }
    }
}

/// Makes the request name all that the note lists. It is admitted again with those names, for the
/// one read that it has paid.
async fn watch_all(
    exchange: &mut Exchange<'_, impl Backend>,
    cursors: &Cursors,
    request: &mut Watch<'_>,
) -> Result<(), Refusal> {
    let rooms = cursors.rooms.iter();
    request
        .r
        .0
        .extend(rooms.map(|&(room, _)| WatchedRoom { room, after: None }));
    let namespaces = cursors.namespaces.iter();
    request
        .kv
        .0
        .extend(namespaces.map(|&(ns, _)| WatchedNamespace { ns, after: None }));
    if request.names_nothing() {
        let problem = "that note has no cursors yet. Say once what to watch, with r= or kv=.";
        return Err(Refusal::bad_field("keep", problem));
    }
    budget::refund_read(exchange);
    let whole = Request::Watch(request.clone());
    admit(exchange, Operation::Watch, || Ok((whole, Vec::new()))).await?;
    Ok(())
}
