//! Writing and deleting a note, by GET or by POST, signed or not.

use std::io::Write;

use serde_json::json;

use super::checks::{Options, check_namespace, check_signature};
use super::parse_note_id;
use crate::api::body::Body;
use crate::api::dispatch::{Handled, Output};
use crate::api::params::Params;
use crate::api::route::Route;
use crate::api::spent::Spent;
use crate::api::table::parameters::VALUE;
use crate::api::text::{RawText, Warnings};
use crate::api::view::push_all;
use crate::api::{Backend, Exchange};
use crate::http::Response;
use crate::protocol::{
    Credentials, Did, NoteId, Policy, Refusal, Rev, RoomNote, SweptText, push_number,
};
use crate::shard::{DeleteNote, Format, SetNote, Written};

/// Most receipts fit in this, so their buffer is allocated once.
const RECEIPT_BYTES_TYPICAL: usize = 160;

/// What the reply to a write or a deletion will say, once that is stored.
struct Receipt {
    id: NoteId,
    format: Format,
    shows_rev: bool,
    warnings: Warnings,
    value_bytes: usize,
    /// The signer's DID in short. Only a write that is signed in its path shows it.
    signer: Option<String>,
}

impl Receipt {
    fn new(id: NoteId, params: &Params<'_>, options: &Options<'_>) -> Self {
        Self {
            id,
            format: params.format(),
            shows_rev: options.asks_for_rev(),
            warnings: Warnings {
                has_unknown_parameter: params.has_unknown,
                ..Warnings::default()
            },
            value_bytes: 0,
            signer: None,
        }
    }

    fn of_write(&self, written: Written, spent: &Spent) -> Response {
        let NoteId { ns, key } = &self.id;
        let time = written.at.to_text();
        if self.format == Format::Json {
            let fields = json!({"ns": ns, "key": key, "bytes": self.value_bytes, "ts": time});
            return self.finish_json(fields, written.rev);
        }
        let mut out = Vec::with_capacity(RECEIPT_BYTES_TYPICAL);
        push_all(&mut out, ["ok ", ns.as_str(), "/", key.as_str(), " "]);
        push_number(&mut out, self.value_bytes);
        push_all(&mut out, ["B ", &time]);
        if let Some(signer) = &self.signer {
            push_all(&mut out, [" signed by ", signer]);
        }
        out.push(b'\n');
        self.finish_text(out, written.rev, spent)
    }

    fn of_deletion(&self, spent: &Spent) -> Response {
        let NoteId { ns, key } = &self.id;
        match self.format {
            Format::Json => self.finish_json(json!({"ns": ns, "key": key, "deleted": true}), 0),
            Format::Text => self.finish_text(format!("ok {ns}/{key} deleted\n").into(), 0, spent),
        }
    }

    fn finish_json(&self, mut fields: serde_json::Value, rev: Rev) -> Response {
        if self.shows_rev {
            fields["rev"] = rev.into();
        }
        Response::json(&fields)
    }

    fn finish_text(&self, mut out: Vec<u8>, rev: Rev, spent: &Spent) -> Response {
        if self.shows_rev {
            let _ = writeln!(out, "# rev {rev}");
        }
        self.warnings.write(&mut out);
        spent.write_footer(&mut out);
        Response::text(out)
    }
}

fn parse_credentials(route: &Route<'_>, body: &Body) -> Result<Option<Credentials>, Refusal> {
    match route {
        Route::Set {
            signed: Some(signed),
            ..
        }
        | Route::Delete {
            signed: Some(signed),
            ..
        } => signed.credentials().map(Some),
        _ => body.credentials(),
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(in crate::api) async fn write_note(
        &self,
        ns: &[u8],
        key: &[u8],
        route: &Route<'_>,
    ) -> Handled {
        let spent = self.spend_write(route).await?;
        // The call is sent inside this block, so that the task need not keep a copy of it.
        let (reply, receipt) = {
            let (set, receipt) = self.check_set(ns, key, route)?;
            (self.call_traced(&receipt.id.home(), set), receipt)
        };
        Ok(Output::stored(receipt.of_write(reply.await?, &spent)))
    }

    pub(in crate::api) async fn delete_note(
        &self,
        ns: &[u8],
        key: &[u8],
        route: &Route<'_>,
    ) -> Handled {
        let spent = self.spend_write(route).await?;
        let (deletion, receipt) = self.check_deletion(ns, key, route)?;
        self.call_owner(&receipt.id.home(), deletion).await?;
        Ok(Output::stored(receipt.of_deletion(&spent)))
    }

    /// Makes every check of a write that needs no stored state.
    fn check_set(
        &self,
        ns: &[u8],
        key: &[u8],
        route: &Route<'_>,
    ) -> Result<(SetNote, Receipt), Refusal> {
        let id = parse_note_id(ns, key)?;
        let operation = self.operation(route);
        let body = Body::of(self.request, operation)?;
        let signed = parse_credentials(route, &body)?;
        let raw = match route {
            Route::Set { value, .. } => RawText::in_path(value),
            Route::SetBody { .. } => RawText::in_body(self.request)?,
            _ => RawText::in_field(body.required(&VALUE)?),
        };
        let params = self.params(operation);
        let options = Options::of_write(&id, &params, &body, self.settings())?;
        // A topic is shown inside a row of `/rooms`, so it is one line whatever was asked.
        let value = if options.keeps_lines && id.policy() != Policy::Room(RoomNote::Topic) {
            SweptText::lines(raw.text)?
        } else {
            SweptText::note(raw.text)?
        };
        self.check_writer(&id, Some(&value), &options, signed.as_ref())?;

        let mut receipt = Receipt::new(id, &params, &options);
        receipt.value_bytes = value.as_str().len();
        receipt.warnings.was_mended = raw.was_mended;
        receipt.warnings.losses = value.losses();
        if let (Some(signed), Route::Set { .. }) = (&signed, route) {
            let ends = Did::ends(signed.did.as_str());
            receipt.signer = ends.map(|(start, end)| format!("{start}…{end}"));
        }
        let ttl = options.ttl();
        let set = SetNote {
            id,
            value,
            condition: options.condition,
            ttl,
            signed,
        };
        Ok((set, receipt))
    }

    /// Makes every check of a deletion that needs no stored state.
    fn check_deletion(
        &self,
        ns: &[u8],
        key: &[u8],
        route: &Route<'_>,
    ) -> Result<(DeleteNote, Receipt), Refusal> {
        let id = parse_note_id(ns, key)?;
        let operation = self.operation(route);
        let body = Body::of(self.request, operation)?;
        let signed = parse_credentials(route, &body)?;
        let params = self.params(operation);
        let options = Options::of_deletion(&params, &body)?;
        self.check_writer(&id, None, &options, signed.as_ref())?;

        let receipt = Receipt::new(id, &params, &options);
        Ok((
            DeleteNote {
                id,
                condition: options.condition,
                signed,
            },
            receipt,
        ))
    }

    fn check_writer(
        &self,
        id: &NoteId,
        value: Option<&SweptText>,
        options: &Options<'_>,
        signed: Option<&Credentials>,
    ) -> Result<(), Refusal> {
        check_namespace(id, value, signed.is_some())?;
        self.check_ban(signed.map(|signed| &signed.did))?;
        match signed {
            Some(signed) => check_signature(id, value, options, signed),
            None => Ok(()),
        }
    }
}
