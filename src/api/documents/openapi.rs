//! OpenAPI. Requests and successes are written in `json/`; refusals come from the table that the server answers from.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Document, JSON, LINKSET, MARKDOWN, TEXT, Values};
use crate::protocol::refusal::Kind::{self, *};

type Kinds = &'static [Kind];

/// Decided before any route's own code runs.
const ANY_ROUTE: Kinds = &[
    BadRequest,
    WrongMethod,
    Timeout,
    BodyTooLarge,
    UriTooLong,
    HeadersTooLarge,
    UnknownCoding,
    Busy,
];
const READ: Kinds = &[RateLimited, CannotRead];
const WRITE: Kinds = &[
    RateLimited,
    Banned,
    BadName,
    EmptyText,
    TextTooLong,
    ServerOnly,
    CannotStore,
    CannotRead,
];
const MESSAGE: Kinds = &[BadField, Duplicate, RoomLimit, StorageFull, CreationLimited];
const NOTE: Kinds = &[BadField, Conflict, NoteLimit];
const UNSIGNED: Kinds = &[SignatureRequired];
const SIGNED_MESSAGE: Kinds = &[BadSignature, NotAllowed, StaleNonce];
const SIGNED_NOTE: Kinds = &[BadSignature, NotAllowed, NotSignable, SpentNonce];

/// What an operation can answer beyond `ANY_ROUTE`.
fn own_refusals(operation_id: &str) -> &'static [Kinds] {
    match operation_id {
        "readRoom" | "exportRoom" | "listNotes" => &[READ, &[BadName]],
        "readNote" => &[READ, &[BadName, NoNote]],
        "watchRooms" => &[READ, &[BadField]],
        "listRooms" => &[&[RateLimited]],
        "say" => &[WRITE, MESSAGE, UNSIGNED],
        "saySigned" => &[WRITE, MESSAGE, SIGNED_MESSAGE],
        "postMessage" => &[WRITE, MESSAGE, UNSIGNED, SIGNED_MESSAGE, &[NotJson]],
        "setNote" => &[WRITE, NOTE, UNSIGNED],
        "setNoteSigned" => &[WRITE, NOTE, SIGNED_NOTE],
        "postNote" => &[WRITE, NOTE, UNSIGNED, SIGNED_NOTE, &[NotJson]],
        "getSecurity" | "getSitemap" => &[&[NotConfigured]],
        "getReadiness" => &[&[CannotStore]],
        _ => &[],
    }
}

pub fn describe(values: &Values) -> Value {
    let mut api = values.fill_json(include_str!("json/openapi.json"));
    api["components"] = values.fill_json(include_str!("json/openapi-components.json"));
    for &document in Document::ALL {
        api["paths"][document.path()] = json!({"get": document_operation(document)});
    }

    let mut shared = Map::from_iter([("NoRoute".to_owned(), refusal_response(&[NoRoute]))]);
    let paths = api["paths"].as_object_mut().expect("paths is an object");
    for operation in paths
        .values_mut()
        .filter_map(Value::as_object_mut)
        .flat_map(Map::values_mut)
    {
        add_refusals(operation, &mut shared);
    }
    api["components"]["responses"]
        .as_object_mut()
        .expect("responses is an object")
        .extend(shared);
    api
}

fn document_operation(document: Document) -> Value {
    let schema = if matches!(document.content_type(), JSON | LINKSET) {
        "object"
    } else {
        "string"
    };
    let types = [document.content_type()]
        .into_iter()
        .chain(document.is_markdown().then_some(MARKDOWN));
    let content: Map<_, _> = types
        .map(|name| (media_type(name), json!({"schema": {"type": schema}})))
        .collect();
    json!({
        "operationId": format!("get{document:?}"),
        "tags": ["documents"],
        "summary": document.summary(),
        "responses": {"200": {"description": "The document.", "content": content}},
    })
}

/// Operations that refuse alike refer to one entry of `shared`, which keeps the document small.
fn add_refusals(operation: &mut Value, shared: &mut Map<String, Value>) {
    let mut by_status = BTreeMap::<u16, Vec<Kind>>::new();
    let own = own_refusals(
        operation["operationId"]
            .as_str()
            .expect("every operation has an id"),
    )
    .concat();
    for &kind in Kind::ALL
        .iter()
        .filter(|kind| ANY_ROUTE.contains(kind) || own.contains(kind))
    {
        by_status.entry(kind.status()).or_default().push(kind);
    }
    for (status, kinds) in by_status {
        let mut response = refusal_response(&kinds);
        let entry = &mut operation["responses"][status.to_string()];
        if let Some(description) = entry["description"].as_str() {
            // The route also gives this status in a form of its own, as /mcp does in JSON-RPC.
            response["description"] = format!("{description}\n\n{}", explain(&kinds)).into();
            response["content"][JSON] = entry["content"][JSON].take();
            *entry = response;
        } else {
            let name = kinds
                .iter()
                .map(|kind| format!("{kind:?}"))
                .collect::<Vec<_>>()
                .join("-");
            *entry = json!({"$ref": format!("#/components/responses/{name}")});
            shared.insert(name, response);
        }
    }
}

/// `kinds` have one status.
fn refusal_response(kinds: &[Kind]) -> Value {
    let status = kinds[0].status();
    let openings: Vec<_> = kinds.iter().map(|kind| kind.opening()).collect();
    let schema =
        json!({"type": "string", "pattern": format!("^{status} ({})", openings.join("|"))});
    let mut response = json!({
        "description": explain(kinds),
        "content": {media_type(TEXT): {"schema": schema}},
        "x-refusals": kinds.iter().map(|kind| format!("{status} {}", kind.opening())).collect::<Vec<_>>(),
    });
    let header = match status {
        405 => "Allow",
        429 | 503 => "Retry-After",
        _ => return response,
    };
    response["headers"][header] = json!({"$ref": format!("#/components/headers/{header}")});
    response
}

fn explain(kinds: &[Kind]) -> String {
    let lines = kinds.iter().map(|kind| {
        format!(
            "- `{} {}…` {}",
            kind.status(),
            kind.opening(),
            kind.meaning()
        )
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn media_type(content_type: &str) -> String {
    content_type
        .split(';')
        .next()
        .unwrap_or_default()
        .to_owned()
}
