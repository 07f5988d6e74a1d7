//! Reading, waiting on, writing to and exporting one room.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::body::{Body, either};
use super::exchange::{Handled, Spent, Waited, name};
use super::route::{Route, Signed};
use super::view::WaitNote;
use super::{Backend, Exchange, Stream, params};
use crate::config::limits::PAGE_BYTES_MAX;
use crate::http::{JSON, Method, Request, Response, decode_path};
use crate::protocol::{Author, Credentials, Name, Now, Refusal, SweptText, WriteId};
use crate::shard::{self, Cursor, Format, Outcome, Page, PageKind, Post, Read, Reply};

const NDJSON: &str = "application/x-ndjson; charset=utf-8";

pub(super) fn page(outcome: Outcome) -> Result<Arc<Page>, Refusal> {
    match outcome? {
        Reply::Page(page) => Ok(page),
        other => unreachable!("a read was answered with {other:?}"),
    }
}

pub(super) fn credentials(signed: Signed<'_>) -> Result<Credentials, Refusal> {
    let [did, signature, nonce] = signed.map(decode_path);
    Credentials::parse(&did, &signature, &nonce)
}

fn parse_message(
    route: &Route<'_>,
    request: &Request<'_>,
) -> Result<(Name, Author, SweptText, Body), Refusal> {
    let (Route::Room { room } | Route::Say { room, .. } | Route::SaySigned { room, .. }) = *route
    else {
        unreachable!("not a room's route")
    };
    let room = name(room, "room")?;
    let body = body_of(request)?;
    let (author, text) = match *route {
        Route::Say { nick, text, .. } => (Author::Nick(name(nick, "nick")?), decode_path(text)),
        Route::SaySigned { signed, text, .. } => {
            (Author::Key(credentials(signed)?.into()), decode_path(text))
        }
        _ => match body.credentials()? {
            Some(credentials) => (
                Author::Key(credentials.into()),
                body.required("text")?.into(),
            ),
            None => {
                let nick =
                    Name::parse(body.required("from")?.as_bytes()).ok_or_else(Refusal::bad_from)?;
                (Author::Nick(nick), body.required("text")?.into())
            }
        },
    };
    Ok((room, author, SweptText::message(text)?, body))
}

pub(super) fn body_of(request: &Request<'_>) -> Result<Body, Refusal> {
    if request.method == Method::Post {
        Body::parse(request.body)
    } else {
        Ok(Body::default())
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn read_room(&self, room: &[u8], request: &Request<'_>) -> Handled {
        let spent = self.spend_read().await?;
        let (mut read, wait) = {
            let names = ["after", "before", "since", "limit", "format", "wait"];
            let ([after, before, since, limit, format, wait], _) =
                params::pick(request.query, names);
            let cursor = params::cursor(&after, &before, &since);
            let limit = params::message_limit(&limit);
            let room = name(room, "room")?;
            let format = params::format(&format);
            (
                Read {
                    room,
                    cursor,
                    limit,
                    bytes_max: PAGE_BYTES_MAX,
                    format,
                },
                params::wait(&wait, self.settings()),
            )
        };
        let mut view = page(
            self.call_owner(&read.room, shard::Request::Read(read))
                .await,
        )?;
        let mut note = WaitNote::None;
        let can_wait =
            view.count == 0 && matches!(read.cursor, Cursor::Since(_) | Cursor::After(_));
        if let Some(duration) = wait.filter(|duration| can_wait && !duration.is_zero()) {
            read.cursor = { view }.position.cursor;
            let waited =
                Box::pin(self.wait(&spent.client, std::slice::from_ref(&read), duration)).await;
            note = waited.note();
            view = page(match waited {
                Waited::Woken(outcome) => outcome,
                _ => {
                    self.call_owner(&read.room, shard::Request::Read(read))
                        .await
                }
            })?;
        }
        let note = if view.count == 0 {
            note
        } else {
            WaitNote::None
        };
        let mut out = view.buffer();
        let response = match read.format {
            Format::Json => {
                view.open_json(&mut out);
                note.close_json(&mut out);
                Response::ok(JSON, out)
            }
            Format::Text => {
                view.write_text(&mut out);
                note.write_footer(self.settings(), &mut out);
                spent.write_footer(&mut out);
                Response::text(out)
            }
        };
        Ok(response.with_cache(self.shared_cache(&spent, wait.is_some())))
    }

    pub(super) async fn write_room(&self, route: &Route<'_>, request: &Request<'_>) -> Handled {
        let spent = self.spend_write().await?;
        let (post, warns) = self.check_post(route, request, &spent)?;
        let room = post.room;
        let ack = post.ack;
        let format = post.format;
        let view = page(self.call_owner(&room, shard::Request::Post(post)).await)?;
        self.stored.set(true);
        if view.kind == PageKind::Created {
            self.counters().creations.fetch_add(1, Relaxed);
            Box::pin(self.announce(room)).await;
        }
        let mut out = view.buffer();
        if format == Format::Json {
            view.write_json_receipt(ack, &mut out);
            return Ok(Response::ok(JSON, out));
        }
        view.write_text_receipt(ack, &mut out);
        if warns {
            out.extend_from_slice(params::UNKNOWN_PARAMETER_WARNING);
        }
        spent.write_footer(&mut out);
        Ok(Response::text(out))
    }

    /// The checks that need no stored state: syntax, signature, and what the room's name forbids.
    fn check_post(
        &self,
        route: &Route<'_>,
        request: &Request<'_>,
        spent: &Spent,
    ) -> Result<(Box<Post>, bool), Refusal> {
        let (room, author, text, body) = parse_message(route, request)?;
        let ([format, id, ack], warns) = params::pick(request.query, ["format", "id", "ack"]);
        let id = either("id", id.as_deref(), body.optional("id")?)?;
        id.map(WriteId::check).transpose()?;
        self.check_ban(author.credentials().map(|signed| &signed.did))?;
        author
            .credentials()
            .map(|signed| signed.verify_message(&room, &text))
            .transpose()?;
        if room == Name::EVENTS {
            return Err(Refusal::events_are_read_only());
        }
        if room.classes().mailbox && author.credentials().is_none() {
            return Err(Refusal::unsigned_message(&room, "a mailbox"));
        }
        let post = Post {
            room,
            id: id.map(|id| WriteId::of(&author, id, &text)),
            fingerprint: self.shared().fingerprint(&room, &text),
            ack: ack
                .as_deref()
                .map(params::flag)
                .or_else(|| body.flag("ack"))
                == Some(Some(true)),
            format: params::format(&format),
            client: Some(spent.client.clone()),
            author,
            text,
        };
        Ok((Box::new(post), warns))
    }

    /// Runs after the creation has committed, so a crash can lose an announcement and never repeat one.
    async fn announce(&self, created: Name) {
        let (true, Ok(text)) = (
            created.is_listed(),
            SweptText::message(format!("created {created}").into()),
        ) else {
            return;
        };
        let room = Name::EVENTS;
        let author = Author::Nick(Name::SERVER);
        let format = Format::Text;
        let post = Post {
            room,
            author,
            text,
            id: None,
            fingerprint: None,
            ack: true,
            format,
            client: None,
        };
        // The write that it announces is stored whatever becomes of this.
        let _ = self
            .backend
            .call(
                self.shared().owner(&room),
                shard::Request::Post(post.into()),
                Now::read(),
            )
            .await;
    }

    pub(super) async fn export(&self, room: &[u8]) -> Handled {
        self.spend_read().await?;
        let room = name(room, "room")?;
        let Reply::Export(export) = self.call_owner(&room, shard::Request::Export(room)).await?
        else {
            unreachable!("an export is answered with one")
        };
        let response =
            Response::ok(NDJSON, Vec::new()).with_header("X-Room-Generation", export.generation);
        self.continue_with(Stream::Export(*export));
        Ok(response)
    }
}
