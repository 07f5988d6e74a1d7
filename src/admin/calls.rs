//! Making calls on the cores, one at a time or many together.

use anyhow::anyhow;

use super::Admin;
use crate::config::limits::ADMIN_CALLS_MAX;
use crate::protocol::refusal::Kind;
use crate::protocol::{Name, Refusal};
use crate::shard::{Call, Outcome};

pub(super) fn explain(refusal: Refusal) -> anyhow::Error {
    match refusal.kind() {
        Kind::CannotRead => anyhow!(
            "its stored bytes cannot be read, so nothing was removed; stop the server, run \
             `technocore-chat verify --repair`, and then run this again"
        ),
        _ => anyhow!("{}", refusal.body().trim_end()),
    }
}

fn is_for_space(refusal: &Refusal) -> bool {
    refusal.kind() == Kind::CannotStore
}

impl Admin {
    /// Runs a call on the core that owns `home`. If the disk is full, it makes space for the call.
    pub(super) fn call<C: Call + Clone>(&self, home: &Name, call: C) -> anyhow::Result<C::Reply> {
        let mut outcome = self.hub.call(home, call.clone());
        if outcome.as_ref().is_err_and(is_for_space) {
            self.hub.renew_journals();
            outcome = self.hub.call(home, call);
        }
        outcome.map_err(explain)
    }

    /// Runs each call on the core that owns its subject, and returns the replies in order. A call
    /// with no subject goes to the core that journals rules.
    pub(super) fn call_all<C: Call + Clone>(&self, calls: &[C]) -> anyhow::Result<Vec<C::Reply>> {
        let mut replies = Vec::with_capacity(calls.len());
        for group in calls.chunks(ADMIN_CALLS_MAX) {
            let outcomes = self.call_together(group);
            for (call, outcome) in group.iter().zip(outcomes) {
                replies.push(match outcome {
                    Err(refusal) if is_for_space(&refusal) => {
                        self.call(&home_of(call), call.clone())?
                    }
                    outcome => outcome.map_err(explain)?,
                });
            }
        }
        Ok(replies)
    }

    /// The calls that reach a core together go into one batch, and share its sync.
    fn call_together<C: Call + Clone>(&self, calls: &[C]) -> Vec<Outcome<C::Reply>> {
        let mut questions = Vec::new();
        for call in calls {
            let owner = self.hub.service.shared.owner(&home_of(call));
            questions.push(self.hub.begin_call(owner, call.clone()));
        }
        questions
            .into_iter()
            .map(|question| question.wait())
            .collect()
    }
}

fn home_of(call: &impl Call) -> Name {
    call.subject()
        .map_or(Name::SERVER, |subject| subject.home())
}
