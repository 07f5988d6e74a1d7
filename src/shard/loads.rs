//! Requests that wait for the disk: one load a name, with its requests queued behind it in order.

use super::rooms::DeepPage;
use super::{Export, Outcome, Reply, Request, Shard, Ticket};
use crate::protocol::{Name, NoteId, Now, Refusal};
use crate::storage::journal::BatchNumber;
use crate::storage::{self, Load, Loaded};

/// More than one load can bring in, so that eviction keeps up with loading.
const EVICTION_STEPS_A_LOAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadId(usize);

/// What requests queue on. A room shares one with its own notes, so nothing changes under a load for either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum LoadKey {
    Room(Name),
    Note(NoteId),
}

impl LoadKey {
    pub fn note(id: &NoteId) -> Self {
        if id.policy().room_note().is_some() {
            Self::Room(id.key)
        } else {
            Self::Note(*id)
        }
    }

    pub fn of(request: &Request) -> Option<Self> {
        Some(match request {
            Request::Read(read) | Request::Wait(read) => Self::Room(read.room),
            Request::Post(post) => Self::Room(post.room),
            Request::Export(room)
            | Request::Summarize(room)
            | Request::Purge(room)
            | Request::Redact(room, _) => Self::Room(*room),
            Request::ReadNote(id) | Request::ExpireNote(id) | Request::DeleteNote(id) => {
                Self::note(id)
            }
            Request::SetNote(set) => Self::note(&set.id),
            Request::Outline(_)
            | Request::ListRooms(..)
            | Request::UnsavedKeys(_)
            | Request::Fetch(_) => return None,
        })
    }
}

/// The part of a reply that was taken from memory when its load was sent, which makes the whole a snapshot.
pub(super) enum Finish {
    Page(Box<DeepPage>),
    Export(Box<Export>),
    Fetch,
}

pub(super) enum Loading {
    IntoCache(LoadKey),
    Once {
        ticket: Ticket,
        request: Request,
        finish: Finish,
        held_until: BatchNumber,
    },
}

impl Shard {
    pub(super) fn load_into_cache(&mut self, load: Box<Load>, ticket: Ticket, request: Request) {
        let key = LoadKey::of(&request).expect("only a request for one name fills the cache");
        self.queued.insert(key, [(ticket, request)].into());
        self.notes.begin_load(&load, &mut self.cache);
        self.send_load(load, Loading::IntoCache(key));
    }

    pub(super) fn load_once(
        &mut self,
        load: Box<Load>,
        finish: Finish,
        ticket: Ticket,
        request: Request,
    ) {
        self.send_load(
            load,
            Loading::Once {
                ticket,
                request,
                finish,
                held_until: self.commits.held_until,
            },
        );
    }

    fn send_load(&mut self, load: Box<Load>, loading: Loading) {
        self.cache.misses += 1;
        self.outbox
            .loads
            .push((LoadId(self.loading.insert(loading)), load));
    }

    pub fn on_loaded(
        &mut self,
        id: LoadId,
        load: &Load,
        result: storage::Result<Loaded>,
        now: Now,
    ) {
        self.notes.end_load(load);
        // `Ok(None)` says that the load is out of date, and its requests must simply run again.
        let result = match result {
            Ok(loaded) => Ok(Some(loaded)),
            Err(error) => self.explain_failure(load, &error).map(|()| None),
        };
        match self.loading.remove(id.0) {
            Loading::IntoCache(key) => {
                let mut queue = self.queued.remove(&key).expect("a load has a queue");
                match result {
                    Ok(Some(loaded)) => self.install(load, loaded),
                    Ok(None) => {}
                    Err(refusal) => self
                        .outbox
                        .replies
                        .extend(queue.pop_front().map(|(to, _)| (to, Err(refusal)))),
                }
                for (ticket, request) in queue {
                    self.submit(ticket, request, now);
                }
                self.evict(EVICTION_STEPS_A_LOAD);
            }
            Loading::Once {
                ticket,
                request,
                finish,
                held_until,
            } => {
                let Some(result) = result.transpose() else {
                    return self.submit(ticket, request, now);
                };
                let outcome = result.and_then(|loaded| self.finish(finish, loaded));
                self.commits.held_until = held_until;
                self.outbox.replies.extend(
                    self.commits
                        .release_or_hold(ticket, outcome)
                        .map(|ready| (ticket, ready)),
                );
            }
        }
    }

    /// A failure is harmless only if a checkpoint or a removal has replaced the file. Otherwise it is never taken for
    /// emptiness.
    fn explain_failure(&mut self, load: &Load, error: &storage::Error) -> Result<(), Refusal> {
        let mut retry = false;
        if let Some((name, ring)) = load.ring() {
            while self.absorb_checkpoints() {}
            let Some(room) = self
                .rooms
                .get_mut(name)
                .filter(|room| room.ring.file == ring.file)
            else {
                return Ok(());
            };
            // Running again finds the mark: reads and writes are refused, and the listing does without the messages.
            retry = matches!(error, storage::Error::Damage(_));
            room.damaged |= retry;
        }
        tracing::error!(%error, "cannot read stored data");
        if retry {
            Ok(())
        } else {
            Err(Refusal::cannot_read())
        }
    }

    fn install(&mut self, load: &Load, loaded: Loaded) {
        match (load, loaded) {
            (
                Load::Note { id, .. },
                Loaded::Note {
                    note,
                    namespace_size,
                },
            ) => {
                self.notes
                    .install(id, note, namespace_size, &mut self.cache);
            }
            (load, loaded) => self.rooms.install(load, loaded, &mut self.cache),
        }
    }

    fn finish(&self, finish: Finish, loaded: Loaded) -> Outcome {
        match (finish, loaded) {
            (Finish::Page(page), Loaded::Lines(saved)) => {
                page.finish(saved, &self.shared.budget).map(Reply::Page)
            }
            (Finish::Export(mut export), Loaded::Export { file, offset }) => {
                let offsets = offset..file.size();
                export.saved = Some((file, offsets));
                Ok(Reply::Export(export))
            }
            (_, loaded) => Ok(Reply::Fetched(Box::new(loaded))),
        }
    }
}
