//! `/kv/<ns>`: one page of a namespace's keys, or all of them as a stream.

use std::collections::BTreeSet;
use std::io::Write;

use super::exchange::{Handled, name};
use super::view::push_all;
use super::{Backend, Exchange, Stream, params};
use crate::config::limits::{PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX, STREAM_CHUNK_BYTES};
use crate::coordinator::Reservation;
use crate::http::{JSON, Request, Response, TEXT};
use crate::protocol::{Name, Namespace, Now, Refusal};
use crate::shard::{self, Format, Reply};
use crate::storage::{KeyRange, Load, Loaded};

/// Memory is asked first: a key that leaves it afterwards has been saved, so the catalog then has it.
async fn find_keys(backend: &impl Backend, range: KeyRange) -> Result<Vec<Name>, Refusal> {
    let shared = &backend.service().shared;
    let now = Now::read();
    let owner = shared.owner(&range.ns.home());
    let cores = if range.ns.policy().room_note().is_some() {
        0..shared.settings.cores
    } else {
        owner..owner + 1
    };
    let ask = |core| backend.call(core, shard::Request::UnsavedKeys(range.clone().into()), now);
    let mut unsaved = Vec::new();
    for call in cores.map(ask).collect::<Vec<_>>() {
        let Reply::UnsavedKeys(keys) = call.await? else {
            unreachable!("asked for unsaved keys")
        };
        unsaved.extend(keys);
    }
    let count = range.count;
    let deleted = unsaved.iter().filter(|(_, exists)| !exists).count();
    let load = Load::Keys(KeyRange {
        count: count + deleted,
        ..range
    });
    let Loaded::Keys(saved) = super::stream::fetch(backend, load).await? else {
        unreachable!("asked for keys")
    };
    let mut keys = BTreeSet::from_iter(saved);
    for (key, exists) in unsaved {
        if exists {
            keys.insert(key)
        } else {
            keys.remove(&key)
        };
    }
    Ok(keys.into_iter().take(count).collect())
}

fn write_keys(ns: &Namespace, keys: &[Name], format: Format, continued: bool, out: &mut Vec<u8>) {
    for (index, key) in keys.iter().enumerate() {
        match format {
            Format::Text => push_all(out, ["/kv/", ns.as_str(), "/", key.as_str(), "\n"]),
            Format::Json => push_all(
                out,
                [
                    if continued || index > 0 { ",\"" } else { "\"" },
                    key.as_str(),
                    "\"",
                ],
            ),
        }
    }
}

/// What is left of a listing that is sent a page at a time.
pub struct KeyStream {
    ns: Namespace,
    after: Option<Name>,
    format: Format,
    /// Written after the last key.
    ending: Option<Vec<u8>>,
    reservation: Reservation,
}

impl KeyStream {
    pub(super) async fn next(
        &mut self,
        backend: &impl Backend,
        out: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        if self.ending.is_none() {
            return Ok(false);
        }
        let keys = params::name_range(&self.after.map(|key| key.to_string().into()), &None);
        let keys = find_keys(
            backend,
            KeyRange {
                ns: self.ns,
                keys,
                count: PAGE_KEYS_MAX,
            },
        )
        .await?;
        write_keys(&self.ns, &keys, self.format, self.after.is_some(), out);
        self.after = keys.last().copied();
        if keys.len() < PAGE_KEYS_MAX {
            out.extend(self.ending.take().unwrap_or_default());
        }
        Ok(true)
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn list_keys(&self, ns: &[u8], request: &Request<'_>) -> Handled {
        let spent = self.spend_read().await?;
        let ns = Namespace::from(name(ns, "namespace")?);
        let ([limit, after, prefix, format], _) =
            params::pick(request.query, ["limit", "after", "prefix", "format"]);
        let format = params::format(&format);
        let mut out = Vec::new();
        let mut ending = Vec::new();
        match format {
            Format::Json => push_all(&mut out, [r#"{"ns":""#, ns.as_str(), r#"","keys":["#]),
            Format::Text => spent.write_footer(&mut ending),
        }
        if limit.is_some() || after.is_some() || prefix.is_some() {
            let limit = params::limit(&limit, PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX);
            let range = KeyRange {
                ns,
                keys: params::name_range(&after, &prefix),
                count: limit + 1,
            };
            let keys = find_keys(self.backend, range).await?;
            write_keys(&ns, &keys[..keys.len().min(limit)], format, false, &mut out);
            let next = (keys.len() > limit).then(|| {
                params::next_page(
                    &format!("/kv/{ns}"),
                    keys[limit - 1].as_str(),
                    &prefix,
                    limit,
                    format,
                )
            });
            let _ = match (format, next) {
                (Format::Json, next) => {
                    writeln!(out, r#"],"next":{}}}"#, serde_json::Value::from(next))
                }
                (Format::Text, Some(next)) => writeln!(out, "# next: {next}"),
                (Format::Text, None) => Ok(()),
            };
            out.extend(ending);
        } else {
            push_all(
                &mut ending,
                [if format == Format::Json { "]}\n" } else { "" }],
            );
            let mut stream = KeyStream {
                ns,
                after: None,
                format,
                ending: Some(ending),
                reservation: Reservation::default(),
            };
            stream.next(self.backend, &mut out).await?;
            if stream.ending.is_some() {
                stream.reservation = self.shared().budget.reserve(4 * STREAM_CHUNK_BYTES)?;
                self.continue_with(Stream::Keys(stream));
            }
        }
        if out.is_empty() {
            out.push(b'\n');
        }
        Ok(Response::ok(
            if format == Format::Json { JSON } else { TEXT },
            out,
        ))
    }
}
