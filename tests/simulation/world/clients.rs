//! Requests on their way in, and replies on their way out to the model.

use std::collections::BTreeSet;
use std::time::Duration;

use technocore_chat::config::limits::DISK_WAIT_MAX;
use technocore_chat::protocol::{Name, Namespace, NoteId};
use technocore_chat::shard::{Cursor, Outline, PageKind, Ticket};

use super::World;
use crate::calls::{Caller, Expected, Reply, exported};
use crate::host::Route;
use crate::model::Tick;
use crate::operation::{Answer, Operation};

pub struct Pending {
    pub operation: Operation,
    pub patience: Patience,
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

fn ticket(sent: Tick) -> Ticket {
    Ticket {
        core: 0,
        slot: 0,
        serial: sent,
        client: sent,
    }
}

impl World {
    /// Returns what the answer will be kept under, in `answers`.
    pub fn send(&mut self, operation: Operation) -> Tick {
        self.send_by(operation, Route::SameCore, false)
    }

    /// Sends a long poll.
    pub fn wait(&mut self, operation: Operation) -> Tick {
        self.send_by(operation, Route::SameCore, true)
    }

    pub fn send_by(&mut self, operation: Operation, route: Route, may_wait: bool) -> Tick {
        let sent = self.model.begin(&operation);
        if self.host.is_down() {
            return sent;
        }
        let core = self.host.owner(&operation.home());
        self.trace(format_args!(
            "request {sent} to core {core}, waiting: {may_wait}: {operation:?}"
        ));
        let caller = Caller {
            host: &mut self.host,
            core,
            ticket: ticket(sent),
            may_wait,
            route,
        };
        let pending = Pending {
            expected: caller.send(&operation),
            operation,
            patience: if may_wait {
                Patience::Waiting
            } else {
                Patience::None
            },
            sent_at: self.host.now.steady,
        };
        self.pending.insert(sent, pending);
        self.take_reports(core);
        sent
    }

    /// Sends one request and waits for its answer, which the model has checked too.
    #[track_caller]
    pub fn ask(&mut self, operation: Operation) -> Answer {
        self.run_until_quiet();
        let sent = self.send(operation);
        self.run_until_quiet();
        let answer = self.answers.remove(&sent);
        answer.expect("a request was never answered")
    }

    /// Reads a note.
    #[track_caller]
    pub fn value(&mut self, id: NoteId) -> Option<String> {
        match self.ask(Operation::get(id)) {
            Answer::Note(stored) => stored.present().map(|note| note.value.to_string()),
            other => panic!("{id} cannot be read: {other:?}"),
        }
    }

    /// The long polls that still have time.
    pub fn waits(&self) -> Vec<Tick> {
        let pending = self.pending.iter();
        let waiting = pending.filter(|(_, pending)| pending.patience == Patience::Waiting);
        waiting.map(|(sent, _)| *sent).collect()
    }

    /// The long poll's time is up.
    pub fn end_wait(&mut self, sent: Tick) {
        self.trace(format_args!("request {sent} waits no longer"));
        let pending = self.pending.get_mut(&sent).expect("it is unanswered");
        pending.patience = Patience::Ended;
        pending.expected.forbid_waiting();
        self.host
            .end_wait(pending.operation.subject(), ticket(sent));
    }

    pub(super) fn receive(&mut self, core: usize, sent: Tick) {
        let pending = self.pending.remove(&sent);
        let Pending {
            mut operation,
            patience,
            sent_at,
            expected,
        } = pending.expect("a request is answered once");
        let mut answer = match expected.take() {
            Err(refusal) => refusal.into(),
            Ok(Reply::Answer(answer)) => answer,
            Ok(Reply::Page(answer, cursor)) => {
                if patience != Patience::None {
                    lower_cursor(&mut operation, cursor);
                }
                answer
            }
            Ok(Reply::Rooms(rooms)) => return self.check_rooms(core, sent, &rooms),
            Ok(Reply::Keys(keys)) => {
                let Operation::ListKeys(id) = operation else {
                    panic!("{operation:?} got keys")
                };
                return self.check_keys(core, sent, id.ns, &keys);
            }
            Ok(Reply::Export(export, None)) if export.saved.is_some() => {
                let caller = Caller {
                    host: &mut self.host,
                    core,
                    ticket: ticket(sent),
                    may_wait: false,
                    route: Route::Mailbox,
                };
                let pending = Pending {
                    expected: caller.read_file(export),
                    operation,
                    patience,
                    sent_at,
                };
                self.pending.insert(sent, pending);
                return;
            }
            Ok(Reply::Export(export, bytes)) => exported(&export, bytes.unwrap_or_default()),
        };

        if patience == Patience::Waiting {
            let is_quiet = operation.finds_nothing_new(&answer);
            assert!(!is_quiet, "woken for nothing: {operation:?}");
            self.count(match answer {
                Answer::Page(_) => "long poll answered",
                Answer::Matches { .. } => "filtered poll answered",
                Answer::Note(_) => "note's poll answered",
                _ => "long poll refused",
            });
        }
        if patience != Patience::None {
            self.model
                .leave_out_earlier_searches(&operation, &mut answer);
        }
        if answer == Answer::TooSlow {
            let now = self.host.now;
            let commit_wait = self.host.process.cores[core].commit_wait(now);
            let waited = commit_wait.max(now.steady - sent_at);
            assert!(
                waited >= DISK_WAIT_MAX,
                "given up after {waited:?}: {operation:?}"
            );
        }
        self.check(core, sent, &operation, answer);
    }

    fn check(&mut self, core: usize, sent: Tick, operation: &Operation, answer: Answer) {
        self.trace(format_args!("answer {sent}: {answer:?}"));
        let committed = self.host.process.cores[core].committed;
        self.model.answered(operation, sent, &answer, committed);
        match &answer {
            Answer::Refused(kind, _) => self.count(&format!("{kind:?}")),
            Answer::TooSlow => self.count("disk too slow"),
            Answer::Page(page) if page.kind == PageKind::AlreadyStored => {
                self.count("retry recognised")
            }
            _ => self.count("answer"),
        }
        self.answers.insert(sent, answer);
    }

    /// The model answers for one name at a time.
    fn check_rooms(&mut self, core: usize, sent: Tick, rooms: &[Outline]) {
        let mut names: BTreeSet<_> = self.model.names.keys().copied().collect();
        names.retain(|name| self.host.owner(name) == core);
        assert!(rooms.iter().all(|outline| names.contains(&outline.room)));
        for name in names {
            let outline = rooms.iter().find(|outline| outline.room == name);
            let answer = Answer::Listed(outline.copied());
            self.check(core, sent, &Operation::ListRooms(name), answer);
        }
        self.answers.insert(
            sent,
            Answer::Names(rooms.iter().map(|outline| outline.room).collect()),
        );
    }

    /// The model answers for one key at a time.
    fn check_keys(&mut self, core: usize, sent: Tick, ns: Namespace, shown: &[Name]) {
        let revisions = &self.model.names[&ns.home()].revisions;
        let ever_held = revisions
            .iter()
            .flat_map(|revision| revision.state.notes.keys());
        let mut keys: BTreeSet<_> = ever_held.map(|id| id.key).collect();
        keys.extend(shown);
        for key in keys {
            let operation = Operation::ListKeys(NoteId { ns, key });
            self.check(core, sent, &operation, Answer::Found(shown.contains(&key)));
        }
        self.answers.insert(sent, Answer::Names(shown.to_vec()));
    }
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
