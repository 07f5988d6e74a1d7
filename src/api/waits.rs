//! Long polls: calls that their owning core answers only once it has something new.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use super::admission::Pass;
use super::{Backend, Exchange, PendingReply};
use crate::config::Settings;
use crate::coordinator::WaiterCap;
use crate::protocol::reply::{WaitOutcome, WaiterLimit};
use crate::protocol::{Name, Refusal};
use crate::shard::{Call, NoteChanges, Outcome, WatchNotes};

pub(super) fn waiter_limit(cap: WaiterCap, settings: &Settings) -> WaiterLimit {
    let (holder, max, setting) = match cap {
        WaiterCap::PerClient => ("your IP", settings.max_waiters_per_ip, "max_waiters_per_ip"),
        WaiterCap::PerToken(max) => ("your token", max.into(), "waiters"),
        WaiterCap::Total => (
            "the server",
            settings.max_waiters_total,
            "max_waiters_total",
        ),
    };
    WaiterLimit {
        holder,
        max,
        setting,
    }
}

/// Waits for the first of `replies`, for `duration` at most. The wait also ends, with no outcome,
/// once `is_alarmed` says so.
pub(super) async fn first_reply<T>(
    backend: &impl Backend,
    replies: &mut [impl PendingReply<T>],
    duration: Duration,
    mut is_alarmed: impl FnMut(&mut Context<'_>) -> bool,
) -> (Option<Outcome<T>>, WaitOutcome) {
    let mut hold = pin!(backend.hold(duration));
    poll_fn(|context| {
        for reply in &mut *replies {
            if let Poll::Ready(outcome) = Pin::new(reply).poll(context) {
                return Poll::Ready((Some(outcome), WaitOutcome::Held));
            }
        }
        if is_alarmed(context) {
            return Poll::Ready((None, WaitOutcome::Held));
        }
        hold.as_mut()
            .poll(context)
            .map(|is_held| (None, is_held.into()))
    })
    .await
}

/// Whether a wait on a namespace has ended. Its reply only says to look again, and is dropped.
pub(super) fn has_rung(
    alarm: &mut impl PendingReply<NoteChanges>,
    context: &mut Context<'_>,
) -> bool {
    Pin::new(alarm).poll(context).is_ready()
}

/// Runs `call` on the owner of `home`. With a `duration` it may wait that long, if there is a waiter
/// slot. The outcome of the wait is for a reply that has nothing new.
///
/// A call that may write gives no `pass_to_confirm`. No 503 may hide its write, so its caller
/// confirms only a reply that tells of none.
pub(super) async fn long_poll<C: Call>(
    exchange: &mut Exchange<'_, impl Backend>,
    pass_to_confirm: Option<&Pass>,
    home: Name,
    call: C,
    duration: Option<Duration>,
) -> Outcome<(C::Reply, Option<WaitOutcome>)> {
    let Some(duration) = duration else {
        return Ok((exchange.call_owner(&home, call).await?, None));
    };
    let shared = exchange.shared();
    let slot = match exchange.visitor.client.take_waiter_slot(&shared.caps) {
        Ok(slot) => slot,
        Err(cap) => {
            let reply = exchange.call_owner(&home, call).await?;
            return Ok((reply, Some(not_held(cap, &shared.settings))));
        }
    };
    let mut reply = exchange
        .backend
        .wait(shared.owner(&home), call, exchange.now);
    // The news is in a block of its own, so that a held poll has no space for it.
    let waited = {
        let replies = std::slice::from_mut(&mut reply);
        let (news, waited) = first_reply(exchange.backend, replies, duration, |_| false).await;
        drop(slot);
        exchange.read_clock();
        if let Some(news) = news {
            return Ok((news?, Some(waited)));
        }
        waited
    };
    if let Some(pass) = pass_to_confirm {
        confirm_still_current(exchange, pass).await?;
    }
    reply.end_wait();
    Ok((reply.await?, Some(waited)))
}

/// Holds one waiter slot until any of `calls` or `watches` has something new, and then abandons them all.
pub(super) async fn wait_for_any<C: Call>(
    exchange: &mut Exchange<'_, impl Backend>,
    pass: &Pass,
    calls: impl IntoIterator<Item = (Name, C)>,
    watches: impl IntoIterator<Item = WatchNotes>,
    duration: Duration,
) -> Outcome<WaitOutcome> {
    let shared = exchange.shared();
    let _slot = match exchange.visitor.client.take_waiter_slot(&shared.caps) {
        Ok(slot) => slot,
        Err(cap) => return Ok(not_held(cap, &shared.settings)),
    };
    let mut replies = Vec::new();
    for (home, call) in calls {
        replies.push(
            exchange
                .backend
                .wait(shared.owner(&home), call, exchange.now),
        );
    }
    let wait = |watch: WatchNotes| {
        exchange
            .backend
            .wait(shared.owner(&watch.ns.home()), watch, exchange.now)
    };
    let mut alarms: Vec<_> = watches.into_iter().map(wait).collect();
    let is_alarmed = |context: &mut Context<'_>| alarms.iter_mut().any(|it| has_rung(it, context));
    let (_, waited) = first_reply(exchange.backend, &mut replies, duration, is_alarmed).await;
    exchange.read_clock();
    confirm_still_current(exchange, pass).await?;
    Ok(waited)
}

/// A host can be cut off or deposed while it holds a request. It must not then say that nothing
/// has happened.
pub(super) async fn confirm_still_current(
    exchange: &mut Exchange<'_, impl Backend>,
    pass: &Pass,
) -> Result<(), Refusal> {
    if pass.is_stale || exchange.is_authoritative() || Box::pin(exchange.catch_up()).await {
        return Ok(());
    }
    Err(Refusal::out_of_touch())
}

fn not_held(cap: WaiterCap, settings: &Settings) -> WaitOutcome {
    WaitOutcome::NotHeld(waiter_limit(cap, settings).into())
}
