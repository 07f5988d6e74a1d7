//! Posting a message to a room, by GET or by POST, signed or not.

use std::sync::atomic::Ordering::Relaxed;

use super::body::Body;
use super::dispatch::{Handled, Output};
use super::room_view::RoomView;
use super::route::{Route, parse_name};
use super::spent::Spent;
use super::table::parameters::{ACK, FROM, ID, TEXT};
use super::text::{RawText, Warnings};
use super::view::push_all;
use super::view_options::ViewOptions;
use super::{Backend, Exchange};
use crate::http::{JSON, Response};
use crate::protocol::{Author, Name, Now, Refusal, SweptText, WriteId};
use crate::shard::{Format, PageKind, Post};

/// A message that has passed every check that needs no stored state.
struct CheckedPost {
    post: Post,
    options: ViewOptions,
    warnings: Warnings,
}

fn parse_author(route: &Route<'_>, body: &Body) -> Result<Author, Refusal> {
    match route {
        Route::Say { nick, .. } | Route::SayBody { nick, .. } => {
            return Ok(Author::Nick(parse_name(nick, "nick")?));
        }
        Route::SaySigned { signed, .. } => return Ok(Author::Key(signed.credentials()?.into())),
        _ => {}
    }
    if let Some(credentials) = body.credentials()? {
        return Ok(Author::Key(credentials.into()));
    }
    let nick = Name::parse(body.required(&FROM)?.as_bytes());
    Ok(Author::Nick(nick.ok_or_else(Refusal::bad_from)?))
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn write_room(&self, room: &[u8], route: &Route<'_>) -> Handled {
        let spent = self.spend_write(route).await?;
        // The call is sent inside this block, so that the task need not keep a copy of it.
        let (reply, ack, options, warnings) = {
            let CheckedPost {
                post,
                options,
                warnings,
            } = self.check_post(room, route, &spent)?;
            let room = post.room;
            let ack = post.ack;
            (self.call_traced(&room, post), ack, options, warnings)
        };
        let view = RoomView::from(reply.await?);
        if view.page.kind == PageKind::Created {
            self.counters().creations.fetch_add(1, Relaxed);
            Box::pin(self.announce(view.room())).await;
        }

        let mut out = view.buffer();
        if options.format == Format::Json {
            view.open_json_receipt(ack, &mut out);
            spent.write_json_field(&mut out);
            push_all(&mut out, ["}\n"]);
            return Ok(Output::stored(Response::ok(JSON, out)));
        }
        view.write_text_receipt(ack, &options, &mut out);
        warnings.write(&mut out);
        spent.write_footer(&mut out);
        Ok(Output::stored(Response::text(out)))
    }

    /// Checks the syntax, the bans, the signature, and what the room's name forbids.
    fn check_post(
        &self,
        room: &[u8],
        route: &Route<'_>,
        spent: &Spent,
    ) -> Result<CheckedPost, Refusal> {
        let room = parse_name(room, "room")?;
        let operation = self.operation(route);
        let body = Body::of(self.request, operation)?;
        let author = parse_author(route, &body)?;
        let raw = match route {
            Route::Say { text, .. } | Route::SaySigned { text, .. } => RawText::in_path(text),
            Route::SayBody { .. } => RawText::in_body(self.request)?,
            _ => RawText::in_field(body.required(&TEXT)?),
        };
        let text = SweptText::message(raw.text)?;
        let params = self.params(operation);
        let options = ViewOptions::unfiltered(&params, params.format())?;
        let id = params.text(&ID, &body)?;
        if let Some(id) = id {
            WriteId::check(id)?;
        }

        let signed = author.credentials();
        self.check_ban(signed.map(|signed| &signed.did))?;
        if let Some(signed) = signed {
            signed.verify_message(&room, &text)?;
        }
        if room == Name::EVENTS {
            return Err(Refusal::events_are_read_only());
        }
        if room.classes().mailbox && signed.is_none() {
            return Err(Refusal::unsigned_message(&room, "a mailbox"));
        }

        let warnings = Warnings {
            has_unknown_parameter: params.has_unknown,
            was_mended: raw.was_mended,
            losses: text.losses(),
        };
        let post = Post {
            room,
            id: id.map(|id| WriteId::of(&author, id, &text)),
            fingerprint: self.shared().fingerprint(&room, &text),
            ack: params.switch(&ACK, &body),
            format: options.page_format(),
            client: Some(spent.client.clone()),
            author,
            text,
        };
        Ok(CheckedPost {
            post,
            options,
            warnings,
        })
    }

    /// Tells the events room of a new listed room. This runs after the creation has committed, so a
    /// crash can lose an announcement but never repeat one.
    async fn announce(&self, created: Name) {
        if !created.is_listed() {
            return;
        }
        let Ok(text) = SweptText::message(format!("created {created}").into()) else {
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
        let _ = self
            .backend
            .call(self.shared().owner(&room), post, Now::read())
            .await;
    }
}
