//! A request that a host has been given, and its reply in the form that the model checks.

use std::collections::BTreeSet;
use std::time::Duration;

use technocore_chat::config::limits::DISK_WAIT_MAX;
use technocore_chat::protocol::{Name, Namespace, NoteId};
use technocore_chat::shard::{Cursor, NoteChanges, Outline, Ticket};
use technocore_chat::storage::catalog::StoredNote;

use crate::calls::{Caller, Expected, Reply, exported};
use crate::host::{Host, Route};
use crate::model::{Model, Tick};
use crate::operation::{Answer, Operation};

pub struct Request {
    pub operation: Operation,
    pub patience: Patience,
    sent: Tick,
    /// When it was sent, on the steady clock.
    sent_at: Duration,
    expected: Box<dyn Expected>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    None,
    /// It is a long poll.
    Waiting,
    /// It is a long poll whose time is up.
    Ended,
}

pub fn ticket(sent: Tick) -> Ticket {
    Ticket {
        core: 0,
        slot: 0,
        serial: sent,
        client: sent,
    }
}

pub enum Progress {
    /// The request has made a second call.
    Unanswered(Request),
    Answered(Operation, Answer),
    /// The model answers for one name at a time, so a listing comes with an answer for each.
    Listed(Vec<Name>, Vec<(Operation, Answer)>),
}

impl Request {
    pub fn send(
        host: &mut Host,
        sent: Tick,
        operation: Operation,
        route: Route,
        may_wait: bool,
    ) -> Self {
        let caller = Caller {
            core: host.owner(&operation.home()),
            host,
            ticket: ticket(sent),
            may_wait,
            route,
        };
        Self {
            expected: caller.send(&operation),
            operation,
            patience: if may_wait {
                Patience::Waiting
            } else {
                Patience::None
            },
            sent,
            sent_at: host.now.steady,
        }
    }

    /// The long poll's time is up.
    pub fn end_wait(&mut self, host: &mut Host) {
        self.patience = Patience::Ended;
        self.expected.forbid_waiting();
        host.end_wait(self.operation.subject(), ticket(self.sent));
    }

    /// Takes the reply, once `core` has sent the ticket back.
    pub fn receive(mut self, host: &mut Host, core: usize, model: &Model) -> Progress {
        let mut answer = match self.expected.take() {
            Err(refusal) => refusal.into(),
            Ok(Reply::Answer(answer)) => answer,
            Ok(Reply::Page(answer, cursor)) => {
                if self.patience != Patience::None {
                    lower_cursor(&mut self.operation, cursor);
                }
                answer
            }
            Ok(Reply::Rooms(rooms)) => {
                return listed_rooms(model, |name| host.owner(name) == core, &rooms);
            }
            Ok(Reply::Keys(keys)) => {
                let Operation::ListKeys(id) = self.operation else {
                    panic!("{:?} got keys", self.operation)
                };
                return listed_keys(model, id.ns, keys);
            }
            Ok(Reply::Changes(changes)) => return watched(self.operation, changes),
            Ok(Reply::Export(export, None)) if export.saved.is_some() => {
                let caller = Caller {
                    host,
                    core,
                    ticket: ticket(self.sent),
                    may_wait: false,
                    route: Route::Queue,
                };
                self.expected = caller.read_file(export);
                return Progress::Unanswered(self);
            }
            Ok(Reply::Export(export, bytes)) => exported(&export, bytes.unwrap_or_default()),
        };

        let operation = self.operation;
        let is_quiet = self.patience == Patience::Waiting && operation.finds_nothing_new(&answer);
        assert!(!is_quiet, "woken for nothing: {operation:?}");
        if self.patience != Patience::None {
            model.leave_out_earlier_searches(&operation, &mut answer);
        }
        if answer == Answer::TooSlow {
            let commit_wait = host.process.cores[core].commit_wait(host.now);
            let waited = commit_wait.max(host.now.steady - self.sent_at);
            assert!(
                waited >= DISK_WAIT_MAX,
                "given up after {waited:?}: {operation:?}"
            );
        }
        Progress::Answered(operation, answer)
    }
}

fn listed_rooms(model: &Model, is_owned: impl Fn(&Name) -> bool, rooms: &[Outline]) -> Progress {
    let names: BTreeSet<_> = model.names.keys().copied().filter(is_owned).collect();
    let shown: Vec<_> = rooms.iter().map(|outline| outline.room).collect();
    assert!(shown.iter().all(|name| names.contains(name)));
    let answers = names.into_iter().map(|name| {
        let outline = rooms.iter().find(|outline| outline.room == name);
        (Operation::ListRooms(name), Answer::Listed(outline.copied()))
    });
    Progress::Listed(shown, answers.collect())
}

fn listed_keys(model: &Model, ns: Namespace, shown: Vec<Name>) -> Progress {
    let revisions = model.names[&ns.home()].revisions.iter();
    let ever_held = revisions.flat_map(|revision| revision.state.notes.keys());
    let mut keys: BTreeSet<_> = ever_held.map(|id| id.key).collect();
    keys.extend(&shown);
    let answers = keys.into_iter().map(|key| {
        let operation = Operation::ListKeys(NoteId { ns, key });
        (operation, Answer::Found(shown.contains(&key)))
    });
    let answers = answers.collect();
    Progress::Listed(shown, answers)
}

/// Each note that a watch shows is checked as a read of that note.
fn watched(watch: Operation, changes: NoteChanges) -> Progress {
    let mut keys = Vec::new();
    let mut answers = Vec::new();
    for (key, note) in changes.notes.iter().cloned() {
        let id = NoteId {
            ns: changes.ns,
            key,
        };
        keys.push(key);
        answers.push(match note {
            Some(note) => (Operation::get(id), Answer::Note(StoredNote::Present(note))),
            None => (Operation::ListKeys(id), Answer::Found(false)),
        });
    }
    answers.push((watch, Answer::Changes(changes)));
    Progress::Listed(keys, answers)
}

/// A long poll's cursor is lowered to the head whenever it is above it.
fn lower_cursor(operation: &mut Operation, lowered: Cursor) {
    let (Operation::Read(read) | Operation::Search(read, _)) = operation else {
        panic!("{operation:?} got a page")
    };
    let (Cursor::Since(asked) | Cursor::After(asked)) = &mut read.cursor else {
        return;
    };
    if let Cursor::Since(seq) | Cursor::After(seq) = lowered {
        *asked = seq.min(*asked);
    }
}
