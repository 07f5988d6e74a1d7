//! Posting a message to a room, signed or not.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::options::ViewOptions;
use super::view::RoomView;
use crate::api::admission::Pass;
use crate::api::dispatch::Handler;
use crate::api::output::{Output, render};
use crate::api::{Backend, Exchange};
use crate::protocol::reply::{Posted, RoomPage, Shown, Warning};
use crate::protocol::request::Say;
use crate::protocol::{ANNOUNCEMENT_START, Author, Name, Now, Refusal, SweptText, WriteId};
use crate::shard::{Format, PageKind, Post};

pub fn say<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: Say<'f>,
    pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    if request.signature.did().is_none() {
        return post(exchange, &request, pass);
    }
    Ok(Box::pin(async move {
        exchange.await_signature_turn().await;
        post(exchange, &request, pass)?.await
    }))
}

/// This is not an `async fn`, because that would keep the whole request until the commit.
fn post<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: &Say<'_>,
    mut pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    let (post, options) = check(exchange, request)?;
    Warning::of_sweep(&request.text, &post.text, &mut pass.warnings);
    let is_ack = post.ack;
    let stored = exchange.call_traced(&request.room, post);
    Ok(Box::pin(async move {
        let page = stored.await?;
        if page.kind == PageKind::Created {
            exchange.counters().creations.fetch_add(1, Relaxed);
            Box::pin(announce(exchange, page.position.room)).await;
        }
        Ok(receipt(exchange, &page.into(), is_ack, &options, pass))
    }))
}

fn receipt(
    exchange: &Exchange<'_, impl Backend>,
    view: &RoomView,
    is_ack: bool,
    options: &ViewOptions,
    pass: Pass,
) -> Output {
    let page = &*view.page;
    let room = view.room();
    let shown = if is_ack {
        Shown::Ack { room }
    } else {
        Shown::Page(RoomPage {
            next: Some(view.next(options)),
            ..view.reply(options)
        })
    };
    let lifetime = Duration::from_secs(exchange.settings().ephemeral_ttl_seconds);
    let seconds_left = || {
        page.last_at
            .max(exchange.now.wall)
            .seconds_until(page.last_at.plus(lifetime))
    };
    let posted = Posted {
        shown,
        // The write's own message is the last of its page.
        posted: serde_bytes::Bytes::new(&page.records[page.last_record_offset..]),
        already_stored: page.kind == PageKind::AlreadyStored,
        expires_in_seconds: room.classes().ephemeral.then(seconds_left),
        seq_and_time: (view.last_seq(), page.last_at),
    };
    Output::stored(render(
        &pass.receipt(posted, options.form),
        options.form,
        exchange.style,
        page.records.len(),
    ))
}

/// Makes every check that needs no stored state: the syntax, the signature, and what the room's
/// name forbids.
fn check(
    exchange: &Exchange<'_, impl Backend>,
    request: &Say<'_>,
) -> Result<(Post, ViewOptions), Refusal> {
    let room = request.room;
    let author = request.author(exchange.default_nick())?;
    let text = request.swept()?;
    let options = ViewOptions::new(request.format, None, request.signers.as_deref())?;
    if let Some(id) = &request.id {
        WriteId::check(id)?;
    }
    let signed = author.credentials();
    if let Some(signed) = signed {
        signed.verify(&request.to_sign(signed.nonce, &text))?;
    }
    if room == Name::EVENTS {
        return Err(Refusal::events_are_read_only());
    }
    if room.classes().mailbox && signed.is_none() {
        return Err(Refusal::unsigned_message(&room, "a mailbox"));
    }
    let post = Post {
        room,
        id: request
            .id
            .as_ref()
            .map(|id| WriteId::of(&author, id, &text)),
        fingerprint: exchange.shared().fingerprint(&room, &text),
        ack: request.ack.0,
        format: options.page_format(),
        client: Some(exchange.visitor.client.clone()),
        author,
        text,
    };
    Ok((post, options))
}

/// Tells the events room of a new listed room. This runs after the creation has committed, so a
/// crash can lose an announcement but never repeat one.
async fn announce(exchange: &Exchange<'_, impl Backend>, created: Name) {
    if !created.is_listed() {
        return;
    }
    let Ok(text) = SweptText::message(format!("{ANNOUNCEMENT_START}{created}").into()) else {
        return;
    };
    let room = Name::EVENTS;
    let post = Post {
        room,
        author: Author::Nick(Name::SERVER),
        text,
        id: None,
        fingerprint: None,
        ack: true,
        format: Format::Text,
        client: None,
    };
    // The write that created the room is stored whatever becomes of its announcement.
    let owner = exchange.shared().owner(&room);
    let _ = exchange.backend.call(owner, post, Now::read()).await;
}
