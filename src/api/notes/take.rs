//! `/take`: the next task of a namespace, in one request.

use std::time::Duration;

use super::write::check_ttl;
use crate::api::admission::{Pass, budget};
use crate::api::output::{Handled, Output, render};
use crate::api::waits::{confirm_still_current, long_poll};
use crate::api::{Backend, Exchange};
use crate::config::limits::HOLD_SECONDS_DEFAULT;
use crate::protocol::coordination::TaskState;
use crate::protocol::reply::{Assignment, BlockedTask, Destination, Hint, NoteState};
use crate::protocol::request::Take;
use crate::protocol::{Name, NoteId, Policy, Refusal};
use crate::shard;

pub async fn take(
    exchange: &mut Exchange<'_, impl Backend>,
    request: Take<'_>,
    mut pass: Pass,
) -> Handled {
    let Take {
        ns, nick, format, ..
    } = request;
    let settings = exchange.settings();
    let prefix = check_take(&request)?;
    let ttl_seconds = check_ttl(request.ttl, settings)?;
    let ttl_seconds = ttl_seconds.unwrap_or(HOLD_SECONDS_DEFAULT.min(settings.ttl_seconds_max()));
    let payer = exchange.visitor.client.clone();
    let call = shard::Take::new(ns, nick, prefix, Duration::from_secs(ttl_seconds), payer);
    let call = exchange.traced(call);
    let hold = request.wait.within(settings.max_wait);
    // The reservation stands for the task's value until the reply holds memory of its own.
    let ((taken, _reservation), waited) = long_poll(exchange, None, ns.home(), call, hold).await?;

    let mut assignment = Assignment {
        task: None,
        held: taken.held,
        blocked: taken.blocked,
        blocked_tasks: Vec::new(),
        holder: None,
    };
    let Some(task) = &taken.task else {
        confirm_still_current(exchange, &pass).await?;
        let obstacles = taken.obstacles.iter();
        assignment
            .blocked_tasks
            .extend(obstacles.map(|(key, why)| BlockedTask::new(*key, why)));
        // The warnings speak of a write that was stored.
        pass.warnings.clear();
        let mut reply = pass.reply(assignment);
        reply.wait_held = waited;
        return Ok(render(&reply, format, exchange.style, 0).into());
    };

    pass.budget = budget::settle_as_write(exchange);
    let mut state = NoteState::new(
        NoteId { ns, key: task.key },
        Some(&task.note),
        exchange.now.wall,
    );
    let task_seconds = state.expires_in_seconds.unwrap_or(u64::MAX);
    state.expires_in_seconds = Some(task_seconds.min(ttl_seconds));
    let renewal = Hint::from(Destination::Take(ns, nick)).number("ttl", ttl_seconds);
    assignment.task = Some(state);
    assignment.holder = Some((nick, renewal.names("prefix", prefix)));
    let reply = pass.receipt(assignment, format);
    Ok(Output::stored(render(
        &reply,
        format,
        exchange.style,
        task.note.value.len(),
    )))
}

/// Returns the prefix, if there is one.
fn check_take(request: &Take<'_>) -> Result<Option<Name>, Refusal> {
    if request.ns.policy() != Policy::Open {
        let problem = "its notes cannot be tasks. Name an ordinary namespace, such as board.";
        return Err(Refusal::bad_field("ns", problem));
    }
    // A hold's value is its nick, so these would make the hold a task, or a need that is met.
    if TaskState::of(request.nick.as_str()).is_some() {
        return Err(Refusal::bad_field(
            "nick",
            "todo and done are no nicks here. Choose another.",
        ));
    }
    let Some(prefix) = request
        .prefix
        .as_deref()
        .filter(|prefix| !prefix.is_empty())
    else {
        return Ok(None);
    };
    match Name::parse(prefix.as_bytes()) {
        Some(prefix) => Ok(Some(prefix)),
        None => Err(Refusal::bad_field(
            "prefix",
            "send the start of a key, in lower case.",
        )),
    }
}
