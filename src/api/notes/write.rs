//! Writing and deleting a note, signed or not.

use std::time::Duration;

use serde::Serialize;

use crate::api::admission::Pass;
use crate::api::dispatch::Handler;
use crate::api::output::{Handled, Output, render};
use crate::api::{Backend, Exchange};
use crate::config::Settings;
use crate::http::Method;
use crate::protocol::coordination::ReservedPath;
use crate::protocol::reply::{NoteDeleted, NoteWritten, TextView, Warning};
use crate::protocol::request::{Condition, DeleteNote, Form, SetNote, StrictNumber};
use crate::protocol::{
    Credentials, Did, NoteId, Policy, Refusal, RoomNote, Style, SweptText, Writer,
};
use crate::shard;

pub fn set<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: SetNote<'f>,
    pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    if request.signature.did().is_none() {
        return store(exchange, &request, pass);
    }
    Ok(Box::pin(async move {
        exchange.await_signature_turn().await;
        store(exchange, &request, pass)?.await
    }))
}

/// This is not an `async fn`, because that would keep the whole request until the commit.
fn store<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: &SetNote<'_>,
    mut pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    let set = check_set(request, exchange.settings())?;
    Warning::of_sweep(&request.value, &set.value, &mut pass.warnings);
    let id = set.id;
    let bytes = set.value.as_str().len();
    let stored = if request.if_free {
        let paths = check_reservation(&set, request.lines)?;
        exchange.call_traced(&id.home(), shard::Reserve { write: set, paths })
    } else {
        exchange.call_traced(&id.home(), set)
    };
    let form = request.format;
    // An old server ignores these parameters, so the rev shows that this one understood.
    let shows_rev = request.conditions.if_rev.is_some() || request.ttl.is_some() || request.lines;
    let signer = request
        .signature
        .did()
        .filter(|_| exchange.request.method == Method::Get)
        .and_then(Did::ends)
        .map(|(start, end)| format!("{start}…{end}"));
    Ok(Box::pin(async move {
        let written = stored.await?;
        // The JSON of a write that the original would understand keeps the original's keys.
        if written.lifts_expiry && (shows_rev || form != Form::Json) {
            pass.warnings.push(Warning::LostExpiry);
        }
        let receipt = NoteWritten {
            ns: id.ns,
            key: id.key,
            bytes,
            ts: written.at.to_text(),
            rev: shows_rev.then_some(written.rev),
            by: exchange.default_nick().filter(|_| shows_rev),
            signer,
        };
        Ok(render_receipt(receipt, pass, form, exchange.style))
    }))
}

pub async fn delete(
    exchange: &mut Exchange<'_, impl Backend>,
    request: DeleteNote<'_>,
    pass: Pass,
) -> Handled {
    if request.signature.did().is_some() {
        exchange.await_signature_turn().await;
    }
    let id = request.id();
    let signed = request.signature.credentials()?;
    let condition = request.conditions.single()?;
    check_namespace(&id, None, signed.is_some())?;
    if let Some(signed) = &signed {
        check_signature(&id, &condition, signed, &request.to_sign(signed.nonce))?;
    }
    exchange
        .call_owner(
            &id.home(),
            shard::DeleteNote {
                id,
                condition,
                signed,
            },
        )
        .await?;
    let receipt = NoteDeleted {
        ns: id.ns,
        key: id.key,
        deleted: true,
        rev: request.conditions.if_rev.map(|_| 0),
    };
    Ok(render_receipt(
        receipt,
        pass,
        request.format,
        exchange.style,
    ))
}

fn render_receipt(
    receipt: impl Serialize + TextView,
    mut pass: Pass,
    form: Form,
    style: Style,
) -> Output {
    // The original's clients expect exactly its keys in this JSON, also when the budget runs low.
    pass.budget.take_if(|_| form == Form::Json);
    Output::stored(render(&pass.receipt(receipt, form), form, style, 0))
}

/// Makes every check of a write that needs no stored state.
fn check_set(request: &SetNote<'_>, settings: &Settings) -> Result<shard::SetNote, Refusal> {
    let id = request.id();
    let signed = request.signature.credentials()?;
    let condition = request.conditions.single()?;
    let ttl = check_ttl(request.ttl, settings)?;
    if id.policy().is_ownership() && (ttl.is_some() || request.lines) {
        let name = if request.lines { "lines" } else { "ttl" };
        let problem = format_args!("the notes in {} take none. Leave it out.", id.ns);
        return Err(Refusal::bad_field(name, problem));
    }
    let value = request.swept()?;
    if value.as_str().len() > settings.note_bytes {
        return Err(Refusal::lines_too_long(
            value.as_str().len(),
            settings.note_bytes,
        ));
    }
    check_namespace(&id, Some(&value), signed.is_some())?;
    if let Some(signed) = &signed {
        check_signature(
            &id,
            &condition,
            signed,
            &request.to_sign(signed.nonce, &value),
        )?;
    }
    Ok(shard::SetNote {
        id,
        value,
        condition,
        ttl: ttl.map(Duration::from_secs),
        signed,
    })
}

/// Returns the ttl in seconds, if there is one.
pub(super) fn check_ttl(
    ttl: Option<StrictNumber>,
    settings: &Settings,
) -> Result<Option<u64>, Refusal> {
    let ttl = ttl.map(|ttl| ttl.value);
    let seconds_max = settings.ttl_seconds_max();
    if ttl.is_some_and(|ttl| !(1..=seconds_max).contains(&ttl)) {
        let problem = format_args!("send 1 to {seconds_max} seconds.");
        return Err(Refusal::bad_field("ttl", problem));
    }
    Ok(ttl)
}

/// Returns the paths that a write with `if_free` asks for.
fn check_reservation(set: &shard::SetNote, has_lines: bool) -> Result<Vec<ReservedPath>, Refusal> {
    let problem = if set.condition != Condition::None {
        "it cannot go with if, if_absent or if_rev. Send one condition."
    } else if set.ttl.is_none() {
        "add ttl=<seconds>, so that the paths come free if you die."
    } else if set.id.policy() != Policy::Open {
        "it works only in an ordinary namespace, such as files."
    } else if !set.id.key.is_listed() {
        "nobody would see the paths of an unlisted key. Use one without p-."
    } else {
        return ReservedPath::wanted(set.value.as_str(), has_lines);
    };
    Err(Refusal::bad_field("if_free", problem))
}

/// Checks who may change notes in the namespace. A deletion has no `value`.
fn check_namespace(id: &NoteId, value: Option<&SweptText>, is_signed: bool) -> Result<(), Refusal> {
    match (id.policy().writer(), value) {
        (Writer::Server, _) => Err(Refusal::counter_is_read_only()),
        (Writer::Anyone, _) if is_signed => Err(Refusal::not_signable()),
        (Writer::Anyone, _) => Ok(()),
        (Writer::RoomOwner, None) => Err(Refusal::not_allowed(
            "a room's ownership notes cannot be deleted. Sign a new owner into room-owners, or \
             none into room-allow.",
        )),
        (Writer::NamespaceKey, None) if !is_signed => Err(Refusal::unsigned_deletion(id)),
        _ if !is_signed => Err(Refusal::unsigned_note(id)),
        (Writer::RoomOwner, Some(value)) => check_ownership_value(id, value.as_str()),
        (Writer::NamespaceKey, _) => Ok(()),
    }
}

fn check_ownership_value(id: &NoteId, value: &str) -> Result<(), Refusal> {
    let is_did = |text: &str| Did::parse(text).is_some();
    let problem = match id.policy().room_note() {
        Some(RoomNote::Owner) if !is_did(value) => "send the owner's did:key.",
        Some(RoomNote::Allow) if value != "none" && !value.split_whitespace().all(is_did) => {
            "send did:keys with spaces between them, or the word none."
        }
        _ => return Ok(()),
    };
    Err(Refusal::bad_field("value", problem))
}

/// Checks the signature, and for a key's own note also the signer. The note's core then checks
/// the nonce.
fn check_signature(
    id: &NoteId,
    condition: &Condition,
    signed: &Credentials,
    covered: &str,
) -> Result<(), Refusal> {
    if id.policy() != Policy::Key {
        return signed.verify(covered);
    }
    let problem = "the signature does not cover it, so a key's note takes only if_rev.";
    match condition {
        Condition::Holds(_) => return Err(Refusal::bad_field("if", problem)),
        Condition::Absent => return Err(Refusal::bad_field("if_absent", problem)),
        Condition::None | Condition::Rev(_) => signed.verify(covered)?,
    }
    if signed.did.as_str() != id.ns.as_str() {
        let own = &signed.did;
        return Err(Refusal::not_allowed(format_args!(
            "only its own key writes under /kv/{}. Yours writes under /kv/{own}.",
            id.ns
        )));
    }
    Ok(())
}
