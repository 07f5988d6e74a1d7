//! Requests on their way to any host, past the check that its HTTP side makes, and their replies.

use technocore_chat::shard::PageKind;

use super::{Cluster, Safeguard};
use crate::host::Route;
use crate::model::{Tick, Unanswered};
use crate::operation::{Answer, Operation};
use crate::request::{Patience, Progress, Request, ticket};

impl Cluster {
    /// A host that holds the lease serves at once. Any other refuses a write, and holds a read at its barrier.
    pub(super) fn send(&mut self, host: usize, operation: Operation, may_wait: bool) {
        let member = &mut self.members[host];
        let holds_lease = member.standing().holds_lease(self.now.steady);
        if !member.runs() || !(holds_lease || operation.is_read()) {
            return;
        }
        let sent = self.model.begin(&operation);
        self.trace(format_args!(
            "request {sent} to host {host}, waiting: {may_wait}: {operation:?}"
        ));
        if holds_lease || self.log.omitted == Some(Safeguard::ReadBarrier) {
            return self.call(host, sent, operation, Route::SameCore, may_wait);
        }
        let member = &mut self.members[host];
        member.at_barrier.insert(sent, (operation, may_wait));
        member.host.ask_barrier(ticket(sent));
    }

    /// The call goes behind the grants that were sent to its core before the barrier was passed.
    pub(super) fn pass_barrier(&mut self, host: usize, sent: Tick) {
        let read = self.members[host].at_barrier.remove(&sent);
        let (operation, may_wait) = read.expect("a barrier is passed once");
        self.call(host, sent, operation, Route::Queue, may_wait);
    }

    pub(super) fn end_waits(&mut self, host: usize) {
        let member = &mut self.members[host];
        for request in member.requests.values_mut() {
            if request.patience == Patience::Waiting {
                request.end_wait(&mut member.host);
            }
        }
    }

    pub(super) fn receive(&mut self, host: usize, core: usize, sent: Tick) {
        let member = &mut self.members[host];
        let request = member.requests.remove(&sent);
        let request = request.expect("a request is answered once");
        let is_waiting = request.patience == Patience::Waiting;
        let is_primary = member.host.process.cores[core].is_promoted;
        let answers = match request.receive(&mut member.host, core, &self.model) {
            Progress::Unanswered(request) => return drop(member.requests.insert(sent, request)),
            Progress::Answered(operation, answer) => vec![(operation, answer)],
            Progress::Listed(_, answers) => answers,
        };
        for (operation, answer) in answers {
            self.trace(format_args!("answer {sent}: {answer:?}"));
            self.model
                .answered_in_cluster(&operation, sent, &answer, is_primary);
            self.count(match &answer {
                Answer::Refused(..) | Answer::TooSlow => "refusal",
                Answer::Page(page) if page.kind == PageKind::AlreadyStored => "retry recognised",
                _ if !operation.is_read() => "write answered",
                _ if is_primary => "read on the primary",
                _ if is_waiting => "long poll on a standby",
                _ => "read on a standby",
            });
            if answer == Answer::Done && matches!(operation, Operation::DeleteNote(_)) {
                self.unanswered.push(Unanswered {
                    host,
                    sent,
                    operation,
                });
            }
        }
    }

    fn call(
        &mut self,
        host: usize,
        sent: Tick,
        operation: Operation,
        route: Route,
        may_wait: bool,
    ) {
        let member = &mut self.members[host];
        let core = member.host.owner(&operation.home());
        let request = Request::send(&mut member.host, sent, operation, route, may_wait);
        member.requests.insert(sent, request);
        if route == Route::SameCore {
            self.take_reports(host, core);
        }
    }
}
