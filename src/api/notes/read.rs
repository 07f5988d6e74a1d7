//! Reading a note: plainly, or with `rev=`, which shows its rev and age and can wait for a change.

use std::time::Duration;

use super::{NoteView, parse_note_id};
use crate::api::body::Body;
use crate::api::dispatch::Handled;
use crate::api::spent::{Bucket, Spent};
use crate::api::table::operations::READ_NOTE;
use crate::api::table::parameters::{NOTE_FORMAT, REV};
use crate::api::view::WaitNote;
use crate::api::{Backend, Exchange};
use crate::http::{JSON, Response};
use crate::protocol::{BANNER, NoteId, Refusal, Rev, SweptText};
use crate::shard::ReadNote;
use crate::storage::catalog::StoredNote;

#[derive(Clone, Copy, PartialEq)]
enum NoteFormat {
    Text,
    Json,
    Raw,
}

/// What a request to read a note asks for.
struct NoteQuery {
    format: NoteFormat,
    known_rev: Option<Rev>,
    wait: Option<Duration>,
}

impl<B: Backend> Exchange<'_, B> {
    /// In a plain read no footer ever follows the value, since clients take the rest of the body for it.
    pub(in crate::api) async fn read_note(&self, ns: &[u8], key: &[u8]) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let id = parse_note_id(ns, key)?;
        let NoteQuery {
            format,
            known_rev,
            wait,
        } = self.parse_note_query()?;
        if let Some(known_rev) = known_rev {
            let read = ReadNote { id, known_rev };
            return Box::pin(self.read_note_by_rev(read, format, wait, &spent)).await;
        }
        let stored = self
            .call_owner(&id.home(), ReadNote { id, known_rev: 0 })
            .await?;
        Ok(Response::text(plain_text(&id, stored, format)?).into())
    }

    fn parse_note_query(&self) -> Result<NoteQuery, Refusal> {
        let params = self.params(&READ_NOTE);
        let format = if params.is(&NOTE_FORMAT, "raw") {
            NoteFormat::Raw
        } else if params.is(&NOTE_FORMAT, "json") {
            NoteFormat::Json
        } else {
            NoteFormat::Text
        };
        let known_rev = params.exact(&REV, &Body::NONE)?.map(|rev| rev.value);
        let wait = params.wait(self.settings());
        Ok(NoteQuery {
            format,
            known_rev,
            wait,
        })
    }

    async fn read_note_by_rev(
        &self,
        read: ReadNote,
        format: NoteFormat,
        wait: Option<Duration>,
        spent: &Spent,
    ) -> Handled {
        let ReadNote { id, known_rev } = read;
        let (mut stored, mut wait_note) = match wait {
            Some(duration) if !duration.is_zero() => {
                self.long_poll(&spent.client, &id.home(), read, duration)
                    .await?
            }
            _ => (self.call_owner(&id.home(), read).await?, WaitNote::None),
        };
        // A standby's own clock can end a wait on a lease that the primary has renewed meanwhile.
        if wait.is_some() && stored.present().is_none() && !self.is_authoritative() {
            if !Box::pin(self.catch_up()).await {
                return Err(Refusal::out_of_touch());
            }
            let again = ReadNote { id, known_rev };
            stored = self.call_owner(&id.home(), again).await?;
        }
        let note = stored.present();
        if note.map_or(0, |note| note.rev) != known_rev {
            wait_note = WaitNote::None;
        }

        let view = NoteView::new(id, note, self.now().wall);
        let mut out = Vec::new();
        let response = match format {
            // No value is empty, so an empty body can only mean that there is no note.
            NoteFormat::Raw => Response::text(note.map_or("", |note| &note.value)),
            NoteFormat::Json => {
                view.open_json(&mut out);
                spent.write_json_field(&mut out);
                wait_note.close_json(&mut out);
                Response::ok(JSON, out)
            }
            NoteFormat::Text => {
                view.write_text(&mut out);
                wait_note.write_footer(self.settings(), &mut out);
                spent.write_footer(&mut out);
                Response::text(out)
            }
        };
        Ok(response.into())
    }
}

fn plain_text(id: &NoteId, stored: StoredNote, format: NoteFormat) -> Result<String, Refusal> {
    let value = match stored {
        StoredNote::Present(note) => note.value,
        // A reaped ownership counter stays readable, since a new claim must exceed it.
        StoredNote::Absent {
            spent_nonce: Some(nonce),
        } if id.policy().is_ownership() => nonce.to_string().into(),
        StoredNote::Absent { .. } => return Err(Refusal::no_note(id)),
    };
    if format == NoteFormat::Raw {
        return Ok(value.to_string());
    }
    Ok([BANNER, "\n\n", &SweptText::sweep((*value).into()), "\n"].concat())
}
