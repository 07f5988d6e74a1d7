//! `/kv/<ns>`: one page of a namespace's keys, or all of them as a stream.

use std::io::Write;

use super::body::Body;
use super::dispatch::{Handled, Output};
use super::name_page::{NamePage, name_range};
use super::route::parse_namespace;
use super::spent::{Bucket, Spent};
use super::table::operations::LIST_NOTES;
use super::table::parameters::{KEY_LIMIT, VALUES};
use super::view::push_all;
use super::{Backend, Exchange, Stream};
use crate::config::limits::{KEY_STREAM_BYTES_RESERVED, PAGE_KEYS_MAX};
use crate::coordinator::Reservation;
use crate::http::{JSON, Response, TEXT};
use crate::protocol::{Name, Namespace, Now, Refusal};
use crate::shard::{Format, ListKeyChanges, ListKeys};
use crate::storage::KeyRange;

/// Asks the namespace's owner for the keys in `range`.
pub(super) async fn find_keys(
    backend: &impl Backend,
    range: KeyRange,
) -> Result<Vec<Name>, Refusal> {
    let shared = &backend.service().shared;
    let owner = shared.owner(&range.ns.home());
    let mut other_changes = Vec::new();
    // A room's notes live with the room, so every core may have unsaved keys of such a namespace.
    if range.ns.policy().room_note().is_some() {
        let others = (0..shared.settings.cores).filter(|core| *core != owner);
        let ask = |core| backend.call(core, ListKeyChanges(range.clone()), Now::read());
        for reply in others.map(ask).collect::<Vec<_>>() {
            other_changes.extend(reply.await?);
        }
    }
    let list = ListKeys {
        range,
        other_changes,
    };
    backend.call(owner, list, Now::read()).await
}

/// Writes what comes before a listing's first key.
fn write_opening(ns: &Namespace, format: Format, out: &mut Vec<u8>) {
    if format == Format::Json {
        push_all(out, [r#"{"ns":""#, ns.as_str(), r#"","keys":["#]);
    }
}

fn write_key(ns: &Namespace, key: &Name, format: Format, is_first: bool, out: &mut Vec<u8>) {
    match format {
        Format::Text => push_all(out, ["/kv/", ns.as_str(), "/", key.as_str(), "\n"]),
        Format::Json if is_first => push_all(out, ["\"", key.as_str(), "\""]),
        Format::Json => push_all(out, [",\"", key.as_str(), "\""]),
    }
}

fn listing_response(format: Format, mut body: Vec<u8>) -> Response {
    if body.is_empty() {
        body.push(b'\n');
    }
    match format {
        Format::Json => Response::ok(JSON, body),
        Format::Text => Response::ok(TEXT, body),
    }
}

/// What is left of a listing that is sent a page at a time.
pub struct KeyStream {
    ns: Namespace,
    /// The last key that has been written.
    after: Option<Name>,
    format: Format,
    /// What follows the last key. It is `None` once it has been written.
    ending: Option<Vec<u8>>,
    pub(super) reservation: Reservation,
}

impl KeyStream {
    /// Appends the next page to `out`, or returns false at the end.
    pub(super) async fn next(
        &mut self,
        backend: &impl Backend,
        out: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        if self.is_finished() {
            return Ok(false);
        }
        let range = KeyRange {
            ns: self.ns,
            keys: name_range(self.after.as_ref().map(Name::as_str), ""),
            count: PAGE_KEYS_MAX,
        };
        let keys = find_keys(backend, range).await?;
        for key in &keys {
            write_key(&self.ns, key, self.format, self.after.is_none(), out);
            self.after = Some(*key);
        }
        if keys.len() < PAGE_KEYS_MAX {
            out.extend(self.ending.take().unwrap_or_default());
        }
        Ok(true)
    }

    fn is_finished(&self) -> bool {
        self.ending.is_none()
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn list_keys(&self, ns: &[u8]) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let ns = parse_namespace(ns)?;
        let params = self.params(&LIST_NOTES);
        let page = NamePage::new(&params, &KEY_LIMIT);
        if params.flag(&VALUES, &Body::NONE)? {
            self.list_values(ns, &page, &spent).await
        } else if page.is_ranged() || params.get(&KEY_LIMIT).is_some() {
            self.list_page_of_keys(ns, &page, &spent).await
        } else {
            self.list_all_keys(ns, page.format, &spent).await
        }
    }

    async fn list_page_of_keys(&self, ns: Namespace, page: &NamePage, spent: &Spent) -> Handled {
        // Asking for one key more than the page holds shows whether another page follows.
        let range = KeyRange {
            ns,
            keys: page.range(),
            count: page.limit + 1,
        };
        let mut keys = find_keys(self.backend, range).await?;
        let mut next = None;
        if keys.len() > page.limit {
            keys.truncate(page.limit);
            next = Some(page.next_url(&format!("/kv/{ns}"), keys[page.limit - 1]));
        }

        let mut out = Vec::new();
        write_opening(&ns, page.format, &mut out);
        for (index, key) in keys.iter().enumerate() {
            write_key(&ns, key, page.format, index == 0, &mut out);
        }
        match page.format {
            Format::Json => {
                let _ = write!(out, r#"],"next":{}"#, serde_json::Value::from(next));
                spent.write_json_field(&mut out);
                push_all(&mut out, ["}\n"]);
            }
            Format::Text => {
                if let Some(next) = next {
                    push_all(&mut out, ["# next: ", &next, "\n"]);
                }
                spent.write_footer(&mut out);
            }
        }
        Ok(listing_response(page.format, out).into())
    }

    /// Streams the listing, unless its first page is all of it.
    async fn list_all_keys(&self, ns: Namespace, format: Format, spent: &Spent) -> Handled {
        let mut ending = Vec::new();
        match format {
            Format::Json => {
                ending.push(b']');
                spent.write_json_field(&mut ending);
                push_all(&mut ending, ["}\n"]);
            }
            Format::Text => spent.write_footer(&mut ending),
        }
        let mut stream = KeyStream {
            ns,
            after: None,
            format,
            ending: Some(ending),
            reservation: Reservation::default(),
        };
        let mut out = Vec::new();
        write_opening(&ns, format, &mut out);
        stream.next(self.backend, &mut out).await?;
        let response = listing_response(format, out);
        if stream.is_finished() {
            return Ok(response.into());
        }
        stream.reservation = self.shared().budget.reserve(KEY_STREAM_BYTES_RESERVED)?;
        Ok(Output::streamed(response, Stream::Keys(stream)))
    }
}
