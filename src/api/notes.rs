//! Reading and writing one note.

use std::borrow::Cow;

use super::body::Body;
use super::dispatch::{Handled, Output};
use super::params::{Params, UNKNOWN_PARAMETER_WARNING};
use super::route::{Route, parse_name};
use super::spent::{Bucket, Spent};
use super::table::operations::READ_NOTE;
use super::table::parameters::{IF, IF_ABSENT, NOTE_FORMAT, VALUE};
use super::view::push_all;
use super::{Backend, Exchange};
use crate::http::{Response, decode_path};
use crate::protocol::{
    BANNER, Credentials, Did, NoteId, Refusal, RoomNote, SweptText, Timestamp, push_number,
};
use crate::shard::{Condition, Format, ReadNote, SetNote};
use crate::storage::catalog::StoredNote;

/// Most receipts fit in this, so their buffer is allocated once.
const RECEIPT_BYTES_TYPICAL: usize = 160;

/// What the reply to a write will say, once the note is stored.
struct Receipt {
    id: NoteId,
    value_bytes: usize,
    format: Format,
    /// The signer's DID in short. Only a write that is signed in its path shows it.
    signer: Option<String>,
    has_unknown_parameter: bool,
}

impl Receipt {
    fn response(&self, written_at: Timestamp, spent: &Spent) -> Response {
        let NoteId { ns, key } = &self.id;
        let time = written_at.to_text();
        if self.format == Format::Json {
            let bytes = self.value_bytes;
            let receipt = serde_json::json!({"ns": ns, "key": key, "bytes": bytes, "ts": time});
            return Response::json(&receipt);
        }
        let mut out = Vec::with_capacity(RECEIPT_BYTES_TYPICAL);
        push_all(&mut out, ["ok ", ns.as_str(), "/", key.as_str(), " "]);
        push_number(&mut out, self.value_bytes);
        push_all(&mut out, ["B ", &time]);
        if let Some(signer) = &self.signer {
            push_all(&mut out, [" signed by ", signer]);
        }
        out.push(b'\n');
        if self.has_unknown_parameter {
            out.extend_from_slice(UNKNOWN_PARAMETER_WARNING);
        }
        spent.write_footer(&mut out);
        Response::text(out)
    }
}

fn parse_note_id(ns: &[u8], key: &[u8]) -> Result<NoteId, Refusal> {
    Ok(NoteId {
        ns: parse_name(ns, "namespace")?.into(),
        key: parse_name(key, "key")?,
    })
}

/// Refuses whatever is unclear, since a dropped condition would overwrite someone's claim.
fn parse_condition(params: &Params<'_>, body: &Body) -> Result<Condition, Refusal> {
    let if_absent = params.flag(&IF_ABSENT, body)?;
    match params.text(&IF, body)? {
        Some(_) if if_absent => Err(Refusal::bad_field(
            IF_ABSENT.name,
            "it contradicts if. Send one of the two.",
        )),
        Some(expected) => Ok(Condition::Holds(expected.to_owned())),
        None if if_absent => Ok(Condition::Absent),
        None => Ok(Condition::None),
    }
}

/// Checks who may write to the namespace, and what an ownership note may hold.
fn check_namespace(
    id: &NoteId,
    value: &SweptText,
    signed: Option<&Credentials>,
) -> Result<(), Refusal> {
    let is_did = |text: &str| Did::parse(text).is_some();
    let value = value.as_str();
    match id.policy().room_note() {
        Some(RoomNote::Nonce) => Err(Refusal::counter_is_read_only()),
        None | Some(RoomNote::Topic) if signed.is_some() => Err(Refusal::not_signable()),
        Some(RoomNote::Owner | RoomNote::Allow) if signed.is_none() => {
            Err(Refusal::unsigned_note(id))
        }
        Some(RoomNote::Owner) if !is_did(value) => {
            Err(Refusal::bad_field(VALUE.name, "send the owner's did:key."))
        }
        Some(RoomNote::Allow) if value != "none" && !value.split_whitespace().all(is_did) => {
            Err(Refusal::bad_field(
                VALUE.name,
                "send did:keys with spaces between them, or the word none.",
            ))
        }
        _ => Ok(()),
    }
}

impl<B: Backend> Exchange<'_, B> {
    /// No footer ever follows the value, since clients take the rest of the body for it.
    pub(super) async fn read_note(&self, ns: &[u8], key: &[u8]) -> Handled {
        self.spend(Bucket::Read).await?;
        let id = parse_note_id(ns, key)?;
        let stored = self
            .call_owner(&id.home(), ReadNote { id, known_rev: 0 })
            .await?;
        let value = match stored {
            StoredNote::Present(note) => note.value,
            // A reaped ownership counter stays readable, since a new claim must exceed it.
            StoredNote::Absent {
                spent_nonce: Some(nonce),
            } if id.policy().is_ownership() => nonce.to_string().into(),
            StoredNote::Absent { .. } => return Err(Refusal::no_note(&id)),
        };
        let text = if self.params(&READ_NOTE).is(&NOTE_FORMAT, "raw") {
            value.to_string()
        } else {
            [BANNER, "\n\n", &value, "\n"].concat()
        };
        Ok(Response::text(text).into())
    }

    pub(super) async fn write_note(&self, ns: &[u8], key: &[u8], route: &Route<'_>) -> Handled {
        let spent = self.spend(Bucket::Write).await?;
        let (set, receipt) = self.check_set(ns, key, route)?;
        let written = self.call_owner(&receipt.id.home(), *set).await?;
        Ok(Output::stored(receipt.response(written.at, &spent)))
    }

    /// Makes every check that needs no stored state.
    fn check_set(
        &self,
        ns: &[u8],
        key: &[u8],
        route: &Route<'_>,
    ) -> Result<(Box<SetNote>, Receipt), Refusal> {
        let id = parse_note_id(ns, key)?;
        let body = Body::of(self.request)?;
        let signed = match route {
            Route::Set {
                signed: Some(signed),
                ..
            } => Some(signed.credentials()?),
            _ => body.credentials()?,
        };
        let value = match route {
            Route::Set { value, .. } => decode_path(value),
            _ => Cow::Borrowed(body.required(&VALUE)?),
        };
        let value = SweptText::note(value)?;
        let params = self.params(self.operation(route));
        let condition = parse_condition(&params, &body)?;

        check_namespace(&id, &value, signed.as_ref())?;
        self.check_ban(signed.as_ref().map(|signed| &signed.did))?;
        let mut signer = None;
        if let Some(signed) = &signed {
            signed.verify_note(&id, &value)?;
            if matches!(route, Route::Set { .. }) {
                let ends = Did::ends(signed.did.as_str());
                signer = ends.map(|(start, end)| format!("{start}…{end}"));
            }
        }

        let receipt = Receipt {
            id,
            value_bytes: value.as_str().len(),
            format: params.format(),
            signer,
            has_unknown_parameter: params.has_unknown,
        };
        let set = SetNote {
            id,
            value,
            condition,
            ttl: None,
            signed,
        };
        Ok((Box::new(set), receipt))
    }
}
