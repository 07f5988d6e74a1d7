//! Decides whether a request may run. Every request passes here, by every way in.

pub mod browsers;
pub mod budget;
mod visitor;

pub use visitor::{Credential, Visitor, check_token, forwarded_address};

use super::{Backend, Exchange};
use crate::coordinator::Grant;
use crate::protocol::reply::{Budget, Reply, Warning};
use crate::protocol::request::{Access, Form, Operation, Request, Resource};
use crate::protocol::{Now, Refusal};

/// The proof that a request was admitted, with what its reply must tell of that.
pub(super) struct Pass {
    /// This is there if the budget is running low.
    pub budget: Option<Budget>,
    pub warnings: Vec<Warning>,
    /// Whether the request is served from a copy that may be behind.
    pub is_stale: bool,
}

impl Pass {
    pub fn reply<T>(self, content: T) -> Reply<T> {
        Reply {
            stale: self.is_stale,
            content,
            warnings: self.warnings,
            budget: self.budget,
            wait_held: None,
        }
    }

    /// The reply to a write. Programs add parameters of their own to URLs and expect fixed keys in
    /// JSON, so only text warns of those.
    pub fn receipt<T>(mut self, content: T, form: Form) -> Reply<T> {
        if form == Form::Json {
            self.warnings
                .retain(|it| !matches!(it, Warning::UnknownParameter | Warning::RepeatedParameter));
        }
        self.reply(content)
    }
}

/// Admits the request that `decode` makes. That runs only once the request has been paid for, so a
/// malformed one costs as much as any other, and a refused client costs the server little.
pub(super) async fn admit<'r>(
    exchange: &mut Exchange<'_, impl Backend>,
    operation: Operation,
    decode: impl FnOnce() -> Result<(Request<'r>, Vec<Warning>), Refusal>,
) -> Result<(Request<'r>, Pass), Refusal> {
    let access = operation.access();
    let may_be_stale = operation == Operation::ReadRoom || access == Access::Free;
    let is_stale = admit_sender(exchange, access, may_be_stale).await?;
    if access == Access::Write {
        let has_token = exchange.visitor.credential == Credential::Valid;
        browsers::check_write(exchange.request, has_token, exchange.settings())?;
    }
    // Most takes that wait find no task. One that does pays for a write then, and gets this read back.
    let price = if operation == Operation::Take {
        Access::Read
    } else {
        access
    };
    let budget = budget::spend(exchange, price)?;
    let (request, warnings) = decode()?;
    check_scope(exchange, &request, access)?;
    if access == Access::Write && exchange.is_banned(request.signer()) {
        return Err(Refusal::banned());
    }
    Ok((
        request,
        Pass {
            budget,
            warnings,
            is_stale,
        },
    ))
}

/// A scope is enforced here alone, before anything stored is looked at. The only other readers of
/// a scope are the lists of rooms, which leave out what [`Exchange::listing_scope`] does not cover.
fn check_scope(
    exchange: &Exchange<'_, impl Backend>,
    request: &Request<'_>,
    access: Access,
) -> Result<(), Refusal> {
    let Some(Grant {
        name,
        scope: Some(scope),
        ..
    }) = exchange.visitor.client.grant()
    else {
        return Ok(());
    };
    request.check_names(|resource: Resource| {
        let (verb, is_allowed) = match access {
            Access::Write => ("write", scope.allows_writing(name, &resource)),
            _ => ("read", scope.allows_reading(name, &resource)),
        };
        if !is_allowed {
            return Err(Refusal::out_of_scope(name, scope, verb, &resource));
        }
        Ok(())
    })
}

/// The first part of [`admit`], and all of it for a route that has no operation, such as a health
/// check. Returns whether this host's copy may be behind.
pub(super) async fn admit_sender(
    exchange: &mut Exchange<'_, impl Backend>,
    access: Access,
    may_be_stale: bool,
) -> Result<bool, Refusal> {
    let credential = exchange.visitor.credential;
    let needs_token = exchange.settings().require_token && access != Access::Open;
    if needs_token && credential == Credential::Absent {
        return Err(Refusal::no_token());
    }

    // Tokens are part of a host's copy, so they are judged only once that is known to be current.
    let rests_on_copy = match access {
        Access::Open => false,
        Access::Free => credential != Credential::Absent,
        Access::Read | Access::Write => true,
    };
    let mut is_stale = false;
    if rests_on_copy && !exchange.is_authoritative() {
        if access == Access::Write {
            return Err(Refusal::not_primary());
        }
        is_stale = !Box::pin(exchange.catch_up()).await;
        if is_stale && !(may_be_stale && allows_stale_reads(exchange)) {
            return Err(Refusal::out_of_touch());
        }
    }

    let is_open = access == Access::Open;
    let refuse_guess = || budget::refuse_token(exchange, Refusal::wrong_token());
    match credential {
        // The token can be removed while its request waits for its turn.
        Credential::Valid => exchange.check_not_revoked()?,
        Credential::Unconfirmed if !is_open => return Err(Refusal::out_of_touch()),
        Credential::Lapsed(lapse) if !is_open => {
            return Err(budget::refuse_token(exchange, lapse.into()));
        }
        Credential::WrongPrefix => return Err(refuse_guess()),
        Credential::WrongBearer if needs_token => return Err(refuse_guess()),
        _ if is_open => {}
        _ => browsers::check_host(exchange.request, exchange.settings())?,
    }
    Ok(is_stale)
}

fn allows_stale_reads(exchange: &Exchange<'_, impl Backend>) -> bool {
    let cluster = exchange.settings().cluster.as_ref();
    cluster.is_some_and(|cluster| cluster.stale_reads)
        && exchange.shared().standing.may_read_stale(Now::since_boot())
}
