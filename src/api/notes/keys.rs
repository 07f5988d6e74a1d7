//! `/kv/<ns>`: one page of a namespace's keys, or all of them as a stream.

use std::sync::Arc;

use super::values::read_values;
use crate::api::admission::Pass;
use crate::api::name_page::{NamePage, name_range};
use crate::api::output::{Handled, Output, Stream, render};
use crate::api::{Backend, Exchange};
use crate::config::limits::{KEY_STREAM_BYTES_RESERVED, PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX};
use crate::coordinator::Reservation;
use crate::protocol::reply::{Destination, KeyList, Rendered, push_all};
use crate::protocol::request::{Form, ListNotes};
use crate::protocol::{Name, Namespace, Now, Refusal, Scope};
use crate::shard::{ListKeyChanges, ListKeys};
use crate::storage::KeyRange;

pub async fn list(
    exchange: &mut Exchange<'_, impl Backend>,
    request: ListNotes<'_>,
    pass: Pass,
) -> Handled {
    let ns = request.ns;
    let page = NamePage {
        after: request.after.as_deref(),
        prefix: request.prefix.as_deref(),
        limit: request
            .limit
            .unwrap_or_default()
            .limit(PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX),
        form: request.format,
    };
    let mut output = if request.values || page.is_ranged() || request.limit.is_some() {
        list_page(exchange, ns, &page, request.values, pass).await?
    } else {
        list_all(exchange, ns, page.form, pass).await?
    };
    // Every text body ends with a newline, also that of an empty listing.
    if output.response.body.is_empty() {
        output.response.body.push(b'\n');
    }
    Ok(output)
}

async fn list_page(
    exchange: &Exchange<'_, impl Backend>,
    ns: Namespace,
    page: &NamePage<'_>,
    has_values: bool,
    pass: Pass,
) -> Handled {
    // Asking for one key more than the page holds shows whether another page follows.
    let range = KeyRange {
        ns,
        keys: page.range(),
        count: page.limit + 1,
    };
    let found = find_keys_within(exchange.listing_scope(), exchange.backend, range).await?;
    let mut covered = found.len().min(page.limit);
    let mut list = KeyList {
        ns,
        keys: found[..covered].to_vec(),
        notes: None,
        unreadable: Vec::new(),
        next: None,
    };
    let mut bytes = 0;
    if has_values {
        let values = read_values(exchange, ns, &list.keys, page.form).await?;
        covered = values.covered;
        bytes = values.notes.len();
        list.keys = values.keys;
        list.unreadable = values.unreadable;
        list.notes = Some(Rendered(values.notes.into()));
    }
    let next = || {
        page.next(Destination::Namespace(ns), found[covered - 1])
            .flag("values", has_values)
    };
    list.next = Some((covered < found.len()).then(next));
    Ok(render(&pass.reply(list), page.form, exchange.style, bytes).into())
}

/// Streams the listing, unless its first page is all of it.
async fn list_all(
    exchange: &Exchange<'_, impl Backend>,
    ns: Namespace,
    form: Form,
    pass: Pass,
) -> Handled {
    // The keys go into the middle of the reply that has none: between its brackets, or before its footers.
    let empty = KeyList::<Rendered> {
        ns,
        keys: Vec::new(),
        notes: None,
        unreadable: Vec::new(),
        next: None,
    };
    let mut response = render(&pass.reply(empty), form, exchange.style, 0);
    let middle = memchr::memchr(b']', &response.body).unwrap_or(0);
    let mut stream = KeyStream {
        ns,
        scope: exchange.listing_scope().cloned(),
        after: None,
        form,
        ending: Some(response.body.split_off(middle)),
        reservation: Reservation::default(),
    };
    stream.next(exchange.backend, &mut response.body).await?;
    if stream.is_finished() {
        return Ok(response.into());
    }
    stream.reservation = exchange
        .shared()
        .budget
        .reserve(KEY_STREAM_BYTES_RESERVED)?;
    Ok(Output::streamed(response, Stream::Keys(stream)))
}

/// As `find_keys`. Where the keys are rooms' names, it passes over those that are out of `scope`.
async fn find_keys_within(
    scope: Option<&Arc<Scope>>,
    backend: &impl Backend,
    mut range: KeyRange,
) -> Result<Vec<Name>, Refusal> {
    let Some(scope) = scope.filter(|_| range.ns.policy().room_note().is_some()) else {
        return find_keys(backend, range).await;
    };
    let wanted = std::mem::replace(&mut range.count, PAGE_KEYS_MAX);
    let mut own = Vec::new();
    while own.len() < wanted {
        let keys = find_keys(backend, range.clone()).await?;
        own.extend(keys.iter().filter(|room| scope.reads_room(room)));
        let Some(last) = keys.get(PAGE_KEYS_MAX - 1) else {
            break;
        };
        range.keys.start = name_range(Some(last.as_str()), "").start;
    }
    own.truncate(wanted);
    Ok(own)
}

/// Asks the namespace's owner for the keys in `range`.
async fn find_keys(backend: &impl Backend, range: KeyRange) -> Result<Vec<Name>, Refusal> {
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

/// What is left of a listing that is sent a page at a time.
pub struct KeyStream {
    ns: Namespace,
    scope: Option<Arc<Scope>>,
    /// The last key that has been written.
    after: Option<Name>,
    form: Form,
    /// What follows the last key. It is `None` once it has been written.
    ending: Option<Vec<u8>>,
    pub reservation: Reservation,
}

impl KeyStream {
    /// Appends the next page to `out`, or returns false at the end.
    pub async fn next(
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
        let keys = find_keys_within(self.scope.as_ref(), backend, range).await?;
        for key in &keys {
            match (self.form, self.after) {
                (Form::Json, None) => push_all(out, ["\"", key.as_str(), "\""]),
                (Form::Json, Some(_)) => push_all(out, [",\"", key.as_str(), "\""]),
                _ => push_all(out, ["/kv/", self.ns.as_str(), "/", key.as_str(), "\n"]),
            }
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
