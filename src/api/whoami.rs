//! `/whoami`: what the sender of a request may do.

use super::admission::Pass;
use super::output::{Handled, render};
use super::{Backend, Exchange};
use crate::protocol::reply::Rights;
use crate::protocol::request::WhoAmI;
use crate::protocol::{Scope, Timestamp};

pub fn answer(exchange: &Exchange<'_, impl Backend>, request: &WhoAmI<'_>, pass: Pass) -> Handled {
    let client = &exchange.visitor.client;
    let grant = client.grant();
    let scope = grant.and_then(|grant| grant.scope.as_deref().cloned());
    let rates = exchange.rates();
    let rights = Rights {
        name: grant.map(|grant| grant.name),
        nick: exchange.default_nick(),
        scope: scope.unwrap_or_else(Scope::everything),
        reads: rates.read.tokens,
        writes: rates.write.tokens,
        rooms: rates.rooms.tokens,
        waiters: client.waiters().max,
        expires: grant
            .and_then(|grant| grant.expires_at)
            .map(Timestamp::to_text),
    };
    Ok(render(&pass.reply(rights), request.format, exchange.style, 0).into())
}
