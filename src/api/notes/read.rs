//! Reading a note: plainly, or with `rev=`, which shows its rev and age and can wait for a change.

use crate::api::admission::Pass;
use crate::api::output::{Handled, render};
use crate::api::waits::{confirm_still_current, long_poll};
use crate::api::{Backend, Exchange};
use crate::http::Response;
use crate::protocol::reply::NoteState;
use crate::protocol::request::{Form, ReadNote};
use crate::protocol::{BANNER, NoteId, Refusal, Rev, SweptText};
use crate::shard;
use crate::storage::catalog::StoredNote;

pub async fn read(
    exchange: &mut Exchange<'_, impl Backend>,
    request: ReadNote<'_>,
    pass: Pass,
) -> Handled {
    if let Some(rev) = request.rev {
        return Box::pin(read_by_rev(exchange, request, rev.value, pass)).await;
    }
    let id = request.id();
    let stored = exchange
        .call_owner(&id.home(), shard::ReadNote { id, known_rev: 0 })
        .await?;
    Ok(Response::text(plain_text(&id, stored, request.format)?).into())
}

/// No footer ever follows the value here, since clients take the rest of the body for it.
fn plain_text(id: &NoteId, stored: StoredNote, form: Form) -> Result<String, Refusal> {
    let value = match stored {
        StoredNote::Present(note) => note.value,
        // A reaped ownership counter stays readable, since a new claim must exceed it.
        StoredNote::Absent {
            spent_nonce: Some(nonce),
        } if id.policy().is_ownership() => nonce.to_string().into(),
        StoredNote::Absent { .. } => return Err(Refusal::no_note(id)),
    };
    if form == Form::Raw {
        return Ok(value.to_string());
    }
    Ok([BANNER, "\n\n", SweptText::spaced(&value).trim(), "\n"].concat())
}

async fn read_by_rev(
    exchange: &mut Exchange<'_, impl Backend>,
    request: ReadNote<'_>,
    known_rev: Rev,
    pass: Pass,
) -> Handled {
    let id = request.id();
    let read = || shard::ReadNote { id, known_rev };
    let hold = request.wait.within(exchange.settings().max_wait);
    let (mut stored, waited) = long_poll(exchange, Some(&pass), id.home(), read(), hold).await?;
    // A standby's own clock can end a wait on a lease that the primary has renewed meanwhile.
    if hold.is_some() && stored.present().is_none() && !exchange.is_authoritative() {
        confirm_still_current(exchange, &pass).await?;
        stored = exchange.call_owner(&id.home(), read()).await?;
    }

    let state = NoteState::new(id, stored.present(), exchange.now.wall);
    let value = state.value.as_deref().unwrap_or_default();
    if request.format == Form::Raw {
        // No value is empty, so an empty body can only mean that there is no note.
        return Ok(Response::text(value).into());
    }
    let bytes = value.len();
    let mut reply = pass.reply(state);
    reply.wait_held = waited.filter(|_| reply.content.rev == known_rev);
    Ok(render(&reply, request.format, exchange.style, bytes).into())
}
