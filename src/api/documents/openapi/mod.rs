//! OpenAPI, rendered from the table of routes.
//!
//! The table gives the requests and the refusals. The shapes of successful replies, which no code
//! reads, are written in `json/`.

mod parameters;
mod refusals;

use serde_json::{Map, Value, json};

use self::refusals::{add_refusals, refusal_response};
use super::{Document, JSON, LINKSET, MARKDOWN, Values};
use crate::api::table::{Endpoint, Operation, Verb};
use crate::protocol::refusal::Kind;

pub fn describe(values: &Values) -> Value {
    let mut api = parse(include_str!("../json/openapi.json"));
    let mut components = parse(include_str!("../json/openapi-components.json"));
    let mut written = parse(include_str!("../json/openapi-operations.json"));
    components["responses"]["NoRoute"] = refusal_response(&[Kind::NoRoute]);

    for endpoint in Endpoint::ALL {
        for operation in endpoint.operations() {
            let Some(tag) = operation.tag else {
                continue;
            };
            let mut entry = json!({
                "operationId": operation.id,
                "tags": [tag],
                "summary": operation.summary,
            });
            if !operation.description.is_empty() {
                entry["description"] = operation.description.into();
            }
            parameters::add_parameters(&mut entry, operation, &mut components);
            parameters::add_body(&mut entry, operation, &mut components);
            let Value::Object(fields) = written[operation.id].take() else {
                panic!("openapi-operations.json lacks {}", operation.id);
            };
            for (name, field) in fields {
                entry[name] = field;
            }
            let mut own = operation.refusals.concat();
            own.extend((tag != "health").then_some(Kind::ForeignHost));
            add_refusals(&mut entry, &own, &mut components);
            api["paths"][endpoint.template()][method_key(operation)] = entry;
        }
    }
    for document in Document::ALL {
        let mut entry = document_entry(*document);
        let mut own = document.refusals().to_vec();
        own.extend((*document != Document::Robots).then_some(Kind::ForeignHost));
        add_refusals(&mut entry, &own, &mut components);
        api["paths"][document.path()]["get"] = entry;
    }
    if values.requires_token() {
        api["security"] = json!([{"token": []}]);
        components["securitySchemes"]["token"] = json!({
            "type": "http",
            "scheme": "bearer",
            "description": "A token from the operator. It may stand before the path instead, as /t/<token>/.",
        });
    }
    api["components"] = components;
    values.fill_strings(&mut api);
    api
}

fn parse(template: &str) -> Value {
    serde_json::from_str(template).expect("a JSON template is JSON")
}

fn method_key(operation: &Operation) -> &'static str {
    match operation.verb {
        Verb::Get | Verb::WritingGet => "get",
        Verb::Post => "post",
    }
}

fn document_entry(document: Document) -> Value {
    let schema = match document.content_type() {
        JSON | LINKSET => json!({"schema": {"type": "object"}}),
        _ => json!({"schema": {"type": "string"}}),
    };
    let mut content = Map::new();
    content.insert(media_type(document.content_type()), schema.clone());
    if document.is_markdown() {
        content.insert(media_type(MARKDOWN), schema);
    }
    json!({
        "operationId": format!("get{document:?}"),
        "tags": ["documents"],
        "summary": document.summary(),
        "responses": {"200": {"description": "The document.", "content": content}},
    })
}

/// A reference to the component called `name` in a section such as `schemas`.
fn reference(section: &str, name: &str) -> Value {
    json!({"$ref": format!("#/components/{section}/{name}")})
}

/// A `Content-Type` without its charset.
fn media_type(content_type: &str) -> String {
    let mut parts = content_type.split(';');
    parts.next().unwrap_or_default().to_owned()
}
