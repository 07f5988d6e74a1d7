//! What a call is: a request to a shard, whose type names the type of its reply.

use super::loads::{Fetch, Fill};
use super::view::View;
use crate::protocol::{Name, Namespace, NoteId, Refusal};

pub type Outcome<T> = Result<T, Refusal>;

pub trait Call: Send + 'static {
    type Reply: Send + 'static;

    /// The room, note or namespace that the call is about, if it is about one.
    fn subject(&self) -> Option<Subject>;

    /// Plans, and stages its entries if the call is a write. After an error it may be run again.
    fn run(&self, view: View<'_>) -> Planned<CallAnswer<Self::Reply>>;

    /// Whether a long poll should go on waiting after `reply`. The call may note how far it got.
    fn finds_nothing_new(&mut self, _reply: &Self::Reply) -> bool {
        false
    }
}

/// Something that calls can queue for and long polls can wait on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Room(Name),
    Note(NoteId),
    /// The changes to a namespace's notes.
    Namespace(Namespace),
    /// A namespace's tasks and reserved paths.
    Board(Namespace),
}

impl Subject {
    /// The name whose owning core holds the subject.
    pub fn home(&self) -> Name {
        match self {
            Self::Room(room) => *room,
            Self::Note(id) => id.home(),
            Self::Namespace(ns) | Self::Board(ns) => ns.home(),
        }
    }

    /// What calls queue on during a load. A room shares one queue with its own notes, since a call
    /// about one of them reads the others.
    pub(super) fn load_key(self) -> Self {
        match self {
            Self::Note(id) if id.policy().room_note().is_some() => Self::Room(id.key),
            other => other,
        }
    }
}

/// The reply of a call that ran to its end.
pub enum CallAnswer<T> {
    Ready(T),
    /// A reader thread makes the reply.
    FromDisk(Fetch<T>),
}

impl<T> From<T> for CallAnswer<T> {
    fn from(reply: T) -> Self {
        Self::Ready(reply)
    }
}

/// Why a call did not run to its end.
pub enum Blocked {
    Refused(Refusal),
    /// The call runs again once this is in the cache.
    NeedsLoad(Fill),
    /// The call runs again at the journal's next grant.
    Stalled,
}

impl From<Refusal> for Blocked {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Fill> for Blocked {
    fn from(fill: Fill) -> Self {
        Self::NeedsLoad(fill)
    }
}

/// The result of a part of planning, which may find that the call cannot go on.
pub type Planned<T> = Result<T, Blocked>;
