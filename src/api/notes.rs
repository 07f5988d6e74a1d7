//! Reading and writing one note.

use super::body::{Body, either};
use super::exchange::{Handled, name};
use super::params::{self, Value};
use super::rooms::{body_of, credentials};
use super::route::Route;
use super::view::push_all;
use super::{Backend, Exchange};
use crate::http::{Request, Response, decode_path};
use crate::protocol::{
    BANNER, Credentials, Did, NoteId, Refusal, RoomNote, SweptText, push_number,
};
use crate::shard::{self, Condition, Format, Reply, SetNote};

fn note_id(ns: &[u8], key: &[u8]) -> Result<NoteId, Refusal> {
    Ok(NoteId {
        ns: name(ns, "namespace")?.into(),
        key: name(key, "key")?,
    })
}

/// A condition that is dropped overwrites someone's claim, so whatever is unclear is refused.
fn condition(
    expected: &Value<'_>,
    if_absent: &Value<'_>,
    body: &Body,
) -> Result<Condition, Refusal> {
    let unclear = || {
        Refusal::bad_field(
            "if_absent",
            "send 1 or 0 (also true, yes, on; false, no, off).",
        )
    };
    let in_query = if_absent
        .as_deref()
        .map(|text| params::flag(text).ok_or_else(unclear))
        .transpose()?;
    let in_body = body
        .flag("if_absent")
        .map(|flag| flag.ok_or_else(unclear))
        .transpose()?;
    match (
        either("if_absent", in_query, in_body)?,
        either("if", expected.as_deref(), body.optional("if")?)?,
    ) {
        (Some(true), Some(_)) => Err(Refusal::bad_field(
            "if_absent",
            "it contradicts if. Send one of the two.",
        )),
        (Some(true), None) => Ok(Condition::Absent),
        (_, Some(expected)) => Ok(Condition::Holds(expected.to_owned())),
        (_, None) => Ok(Condition::None),
    }
}

/// Who may write to which namespace, and what an ownership note may hold.
fn check_namespace(
    id: &NoteId,
    value: &SweptText,
    signed: Option<&Credentials>,
) -> Result<(), Refusal> {
    let is_did = |text: &str| Did::parse(text).is_some();
    let value = value.as_str();
    match (id.policy().room_note(), signed.is_some()) {
        (Some(RoomNote::Nonce), _) => Err(Refusal::counter_is_read_only()),
        (None | Some(RoomNote::Topic), true) => Err(Refusal::not_signable()),
        (Some(RoomNote::Owner | RoomNote::Allow), false) => Err(Refusal::unsigned_ownership(id)),
        (Some(RoomNote::Owner), true) if !is_did(value) => {
            Err(Refusal::bad_field("value", "send the owner's did:key."))
        }
        (Some(RoomNote::Allow), true)
            if value != "none" && !value.split_whitespace().all(is_did) =>
        {
            Err(Refusal::bad_field(
                "value",
                "send did:keys with spaces between them, or the word none.",
            ))
        }
        _ => Ok(()),
    }
}

impl<B: Backend> Exchange<'_, B> {
    /// Nothing ever follows the value, since clients take the rest of the body for it.
    pub(super) async fn read_note(&self, ns: &[u8], key: &[u8], request: &Request<'_>) -> Handled {
        self.spend_read().await?;
        let id = note_id(ns, key)?;
        let Reply::Note(value) = self
            .call_owner(&id.home(), shard::Request::ReadNote(id))
            .await?
        else {
            unreachable!("a note's read is answered with one")
        };
        let value = value.ok_or_else(|| Refusal::no_note(&id))?;
        let ([format], _) = params::pick(request.query, ["format"]);
        let raw = format.is_some_and(|format| format.eq_ignore_ascii_case("raw"));
        Ok(Response::text(if raw {
            value.to_string()
        } else {
            [BANNER, "\n\n", &value, "\n"].concat()
        }))
    }

    pub(super) async fn write_note(&self, route: &Route<'_>, request: &Request<'_>) -> Handled {
        let spent = self.spend_write().await?;
        let (set, format, warns) = self.check_set(route, request)?;
        let id = set.id;
        let bytes = set.value.as_str().len();
        let in_path = set
            .signed
            .as_ref()
            .filter(|_| matches!(route, Route::Set { .. }));
        let signer = in_path
            .and_then(|signed| Did::ends(signed.did.as_str()))
            .map(|(a, b)| format!(" signed by {a}…{b}"));
        let Reply::Written(at) = self
            .call_owner(&id.home(), shard::Request::SetNote(set))
            .await?
        else {
            unreachable!("a note's write is answered with its time")
        };
        self.stored.set(true);
        if format == Format::Json {
            return Ok(Response::json(
                &serde_json::json!({"ns": id.ns, "key": id.key, "bytes": bytes, "ts": at.to_text()}),
            ));
        }
        let mut out = Vec::with_capacity(160);
        push_all(&mut out, ["ok ", id.ns.as_str(), "/", id.key.as_str(), " "]);
        push_number(&mut out, bytes);
        push_all(
            &mut out,
            [
                "B ",
                &at.to_text(),
                signer.as_deref().unwrap_or_default(),
                "\n",
            ],
        );
        if warns {
            out.extend_from_slice(params::UNKNOWN_PARAMETER_WARNING);
        }
        spent.write_footer(&mut out);
        Ok(Response::text(out))
    }

    /// The checks that need no stored state.
    fn check_set(
        &self,
        route: &Route<'_>,
        request: &Request<'_>,
    ) -> Result<(Box<SetNote>, Format, bool), Refusal> {
        let (Route::Note { ns, key } | Route::Set { ns, key, .. }) = *route else {
            unreachable!("not a note's route")
        };
        let id = note_id(ns, key)?;
        let body = body_of(request)?;
        let (signed, value) = match *route {
            Route::Set { signed, value, .. } => {
                (signed.map(credentials).transpose()?, decode_path(value))
            }
            _ => (body.credentials()?, body.required("value")?.into()),
        };
        let value = SweptText::note(value)?;
        let ([format, expected, if_absent], warns) =
            params::pick(request.query, ["format", "if", "if_absent"]);
        let condition = condition(&expected, &if_absent, &body)?;
        check_namespace(&id, &value, signed.as_ref())?;
        self.check_ban(signed.as_ref().map(|signed| &signed.did))?;
        signed
            .as_ref()
            .map(|signed| signed.verify_note(&id, &value))
            .transpose()?;
        Ok((
            Box::new(SetNote {
                id,
                value,
                condition,
                signed,
            }),
            params::format(&format),
            warns,
        ))
    }
}
