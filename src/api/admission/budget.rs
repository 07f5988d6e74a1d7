//! Rate limits: each read or write spends a token from one of its client's two buckets.

use std::sync::atomic::Ordering::Relaxed;

use crate::api::{Backend, Exchange};
use crate::protocol::Refusal;
use crate::protocol::reply::Budget;
use crate::protocol::request::Access;

/// Returns what is left of the budget, if that is a quarter of it or less.
pub(super) fn spend(
    exchange: &mut Exchange<'_, impl Backend>,
    access: Access,
) -> Result<Option<Budget>, Refusal> {
    let client = &exchange.visitor.client;
    let rates = exchange.rates();
    let counters = exchange.counters();
    let (bucket, tokens, rate, requests) = match access {
        Access::Open | Access::Free => return Ok(None),
        Access::Read => ("read", &client.reads, rates.read, &counters.reads),
        Access::Write => ("write", &client.writes, rates.write, &counters.writes),
    };
    requests.fetch_add(1, Relaxed);
    let max = rate.tokens;
    let left = tokens
        .spend(rate, exchange.now.steady)
        .map_err(|wait| Refusal::rate_limited(bucket, max, wait))?;
    exchange.has_paid = true;
    Ok(if_low(Budget { left, max, bucket }))
}

fn if_low(budget: Budget) -> Option<Budget> {
    (4 * budget.left <= budget.max).then_some(budget)
}

pub(in crate::api) fn refund_read(exchange: &Exchange<'_, impl Backend>) {
    exchange.visitor.client.reads.refund(exchange.rates().read);
}

/// For a request that was admitted for a read, and whose call has then paid for a write. Returns
/// what `spend` would have for that write.
pub(in crate::api) fn settle_as_write(exchange: &mut Exchange<'_, impl Backend>) -> Option<Budget> {
    refund_read(exchange);
    exchange.counters().writes.fetch_add(1, Relaxed);
    exchange.read_clock();
    let rate = exchange.rates().write;
    let after_another = exchange
        .visitor
        .client
        .writes
        .peek(rate, exchange.now.steady);
    if_low(Budget {
        left: after_another.map_or(0, |left| left + 1),
        max: rate.tokens,
        bucket: "write",
    })
}

/// Spends reads for work that is costly before any operation runs. A client whose whole bucket is
/// smaller pays that, so that no request is beyond it for ever.
pub fn spend_reads(exchange: &mut Exchange<'_, impl Backend>, count: u64) -> Result<(), Refusal> {
    let rate = exchange.rates().read;
    let bucket = &exchange.visitor.client.reads;
    let spent = bucket.spend_many(count.min(rate.tokens), rate, exchange.now.steady);
    spent.map_err(|wait| Refusal::rate_limited("read", rate.tokens, wait))?;
    exchange.has_paid = true;
    Ok(())
}

/// A wrong token costs its address one read. A right one is never held back by that, so one agent
/// with a stale token cannot lock out the others at its address.
pub(super) fn refuse_token(exchange: &Exchange<'_, impl Backend>, refusal: Refusal) -> Refusal {
    let rate = exchange.shared().rates.read;
    match exchange
        .visitor
        .client
        .reads
        .spend(rate, exchange.now.steady)
    {
        Ok(_) => refusal,
        Err(wait) => Refusal::too_many_guesses(wait),
    }
}
