//! Holds the tools to the API's table of routes.

use ed25519_dalek::SigningKey;
use serde_json::{Value, json};

use super::*;
use crate::api::route::Route;
use crate::http::{Method, Query};

/// A value for the argument that `schema` describes.
fn example(schema: &Value) -> Value {
    if let Some(choices) = schema["enum"].as_array() {
        return choices[0].clone();
    }
    match schema["type"].as_str() {
        Some("string") => json!("abc"),
        Some("boolean") => json!(true),
        _ => json!(7),
    }
}

/// Calls the tool with every argument but the signature, which the caller's key then makes.
fn call_with_everything(tool: &Tool, is_key_note: bool) -> ApiCall {
    let schema = input_schema(&tool.parameters());
    let mut arguments = JsonObject::new();
    for (name, property) in schema["properties"].as_object().unwrap() {
        if name != DID.name && name != SIG.name {
            arguments.insert(name.clone(), example(property));
        }
    }
    let key = SigningKey::from_bytes(&[1; 32]);
    if is_key_note && arguments.contains_key("namespace") {
        arguments["namespace"] = crate::mcp::did_of(&key).into();
        arguments.remove("if_matches");
        arguments.remove("if_absent");
    }
    let caller = Caller {
        nick: None,
        key: Some(&key),
        nonce: 1,
        wait_seconds_max: 10.0,
    };
    tool.request(arguments, &caller).expect(tool.name)
}

#[test]
fn a_tool_sends_only_what_the_table_lists_for_its_route() {
    for (tool, is_key_note) in TOOLS.iter().flat_map(|tool| [(tool, false), (tool, true)]) {
        let call = call_with_everything(tool, is_key_note);
        let (path, query) = call.target.split_once('?').unwrap_or((&call.target, ""));
        let method = if call.body.is_some() {
            Method::Post
        } else {
            Method::Get
        };
        let route = Route::parse(path.as_bytes()).expect(tool.name);
        let operation = route.endpoint().operation(method).expect(tool.name);
        for (name, _) in Query::new(query.as_bytes()).pairs() {
            let is_listed = operation.query.iter().any(|listed| listed.name == name);
            assert!(is_listed, "{} sends the parameter {name}", tool.name);
        }
        let fields = operation.body_fields();
        for name in call.body.iter().flat_map(JsonObject::keys) {
            let is_listed = fields.iter().any(|listed| listed.name == name);
            assert!(is_listed, "{} sends the field {name}", tool.name);
        }
    }
}
