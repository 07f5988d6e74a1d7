//! Requests on their way in, and replies on their way out to the model.

use technocore_chat::protocol::NoteId;
use technocore_chat::shard::PageKind;

use super::World;
use crate::host::Route;
use crate::model::Tick;
use crate::operation::{Answer, Operation};
use crate::request::{Patience, Progress, Request};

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
        let request = Request::send(&mut self.host, sent, operation, route, may_wait);
        self.pending.insert(sent, request);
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
        pending.end_wait(&mut self.host);
    }

    pub(super) fn receive(&mut self, core: usize, sent: Tick) {
        let request = self
            .pending
            .remove(&sent)
            .expect("a request is answered once");
        let is_waiting = request.patience == Patience::Waiting;
        match request.receive(&mut self.host, core, &self.model) {
            Progress::Unanswered(request) => _ = self.pending.insert(sent, request),
            Progress::Answered(operation, answer) => {
                match answer {
                    Answer::Page(_) if is_waiting => self.count("long poll answered"),
                    Answer::Matches { .. } if is_waiting => self.count("filtered poll answered"),
                    Answer::Taken(_) if is_waiting => self.count("waiting take answered"),
                    Answer::Note(_) if is_waiting => self.count("note's poll answered"),
                    _ => {}
                }
                self.check(core, sent, &operation, &answer);
                self.answers.insert(sent, answer);
            }
            Progress::Listed(names, answers) => {
                for (operation, answer) in answers {
                    self.check(core, sent, &operation, &answer);
                }
                self.answers.insert(sent, Answer::Names(names));
            }
        }
    }

    fn check(&mut self, core: usize, sent: Tick, operation: &Operation, answer: &Answer) {
        self.trace(format_args!("answer {sent}: {answer:?}"));
        let committed = self.host.process.cores[core].committed;
        self.model.answered(operation, sent, answer, committed);
        match answer {
            Answer::Refused(kind, _) => self.count(&format!("{kind:?}")),
            Answer::Taken(taken) if taken.task.is_some() => self.count("task taken"),
            Answer::Taken(taken) if taken.blocked > 0 => self.count("task blocked"),
            Answer::Changes(changes) if changes.is_reset => self.count("watch reset"),
            Answer::Changes(changes) if !changes.notes.is_empty() => self.count("change watched"),
            Answer::TooSlow => self.count("disk too slow"),
            Answer::Page(page) if page.kind == PageKind::AlreadyStored => {
                self.count("retry recognised")
            }
            _ => self.count("answer"),
        }
    }
}
