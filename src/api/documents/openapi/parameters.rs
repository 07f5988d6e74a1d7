//! What OpenAPI says of an operation's parameters and of its body.

use serde_json::{Value, json};

use super::reference;
use crate::api::table::{Body, Kind, Operation, Parameter};
use crate::config::limits::REV_MAX;

/// Lists the path's and the query's parameters in `entry`, and defines each in `components`.
pub fn add_parameters(entry: &mut Value, operation: &Operation, components: &mut Value) {
    let mut references = Vec::new();
    let mut define = |parameter: &Parameter, location: &str| {
        let key = parameter.component.unwrap_or(parameter.name);
        components["parameters"][key] = definition(parameter, location);
        references.push(reference("parameters", key));
    };
    for parameter in operation.endpoint().path_parameters() {
        define(parameter, "path");
    }
    for parameter in operation.query {
        if !operation.unpublished.contains(parameter) {
            define(parameter, "query");
        }
    }
    if !references.is_empty() {
        entry["parameters"] = references.into();
    }
}

/// Names the body's schema in `entry`, and fills in that schema's fields in `components`.
pub fn add_body(entry: &mut Value, operation: &Operation, components: &mut Value) {
    let body = match &operation.body {
        Body::None => return,
        Body::Json(body) => body,
        Body::Text(parameter) => {
            let content = json!({"text/plain": {"schema": schema_in_url(parameter.kind)}});
            entry["requestBody"] = json!({"required": true, "content": content});
            return;
        }
    };
    entry["requestBody"] = json!({
        "required": body.is_required,
        "content": {"application/json": {"schema": reference("schemas", body.schema)}},
    });

    for field in operation.body_fields() {
        if !body.unpublished.contains(&field) {
            let schema = schema_in_body(field.kind, components);
            components["schemas"][body.schema]["properties"][field.name] = schema;
        }
    }
}

fn definition(parameter: &Parameter, location: &str) -> Value {
    let mut definition = json!({"name": parameter.name, "in": location});
    if parameter.is_required {
        definition["required"] = true.into();
    }
    if !parameter.description.is_empty() {
        definition["description"] = parameter.description.into();
    }
    definition["schema"] = schema_in_url(parameter.kind);
    if let Some(example) = parameter.example {
        definition["example"] = example.into();
    }
    definition
}

fn schema_in_url(kind: Kind) -> Value {
    match kind {
        Kind::Name => reference("schemas", "Name"),
        Kind::Namespace | Kind::Author => reference("schemas", "Namespace"),
        Kind::Search => json!({"type": "string", "maxLength": "{{search_chars}}"}),
        Kind::Ttl => json!({"type": "integer", "minimum": 1, "maximum": "{{ttl_max}}"}),
        Kind::Rev => json!({"type": "integer", "minimum": 0, "maximum": REV_MAX}),
        Kind::Message => reference("schemas", "Text"),
        Kind::NoteValue => reference("schemas", "Value"),
        Kind::Did => reference("schemas", "Did"),
        Kind::Signature => reference("schemas", "Signature"),
        Kind::Nonce => reference("schemas", "Nonce"),
        Kind::WriteId => reference("schemas", "WriteId"),
        Kind::Flag => reference("schemas", "Flag"),
        Kind::Seq => json!({"type": "integer", "minimum": 0}),
        Kind::Limit {
            default,
            max,
            is_opt_in,
        } => {
            let mut schema = json!({"type": "integer", "minimum": 1, "maximum": max});
            if !is_opt_in {
                schema["default"] = default.into();
            }
            schema
        }
        Kind::Wait => json!({"type": "number", "minimum": 0, "maximum": "{{max_wait}}"}),
        Kind::Cursors => json!({
            "type": "string",
            "pattern": "^{{name_pattern}}(:[0-9]+)?(,{{name_pattern}}(:[0-9]+)?)*$",
        }),
        Kind::Text | Kind::Word => json!({"type": "string"}),
        Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
        Kind::Switch => json!({"type": "integer", "enum": [1]}),
    }
}

/// A body takes what a URL does, and JSON's own types as well. Its fields are written out in full,
/// because clients read a field's `maxLength` without following references.
fn schema_in_body(kind: Kind, components: &Value) -> Value {
    let mut in_url = schema_in_url(kind);
    if let Some(target) = in_url["$ref"].as_str() {
        let (_, name) = target.rsplit_once('/').expect("a reference is a path");
        in_url = components["schemas"][name].clone();
    }
    match kind {
        Kind::Nonce => {
            in_url["type"] = json!(["string", "integer"]);
            in_url["minimum"] = 0.into();
            in_url
        }
        Kind::Flag => json!({"anyOf": [{"type": "boolean"}, in_url]}),
        Kind::Text => json!({"type": ["string", "null"]}),
        _ => in_url,
    }
}
