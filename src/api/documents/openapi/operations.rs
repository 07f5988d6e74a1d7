//! What OpenAPI says of an operation's parameters, its body and its reply.

use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::reference;
use crate::api::routes::{Body, Endpoint, Route};
use crate::protocol::request::{Operation, Parameter};

pub fn add_request(
    entry: &mut Value,
    endpoint: Endpoint,
    route: &Route,
    operation: Operation,
    components: &mut Value,
) {
    let parameters = operation.parameters();
    let named = |name| {
        parameters
            .iter()
            .find(|it| it.name == name)
            .expect("a route names only its request's fields")
    };
    let in_path = endpoint
        .path_parameters()
        .map(|name| definition(named(name), "path"));
    let in_query = parameters
        .iter()
        .filter(|it| route.takes_in_query(&it.name));
    let definitions = in_path.chain(in_query.map(|it| definition(it, "query")));
    entry["parameters"] = definitions.map(|it| share(it, components)).collect();

    let content = match route.body {
        Body::None => return,
        Body::Text(name) => json!({"text/plain": {"schema": named(name).schema}}),
        Body::Json | Body::OptionalJson => {
            json!({"application/json": {"schema": body_schema(route, parameters)}})
        }
    };
    entry["requestBody"] =
        json!({"required": route.body != Body::OptionalJson, "content": content});
}

fn definition(parameter: &Parameter, location: &str) -> Value {
    let mut schema = parameter.schema.clone();
    let examples = schema.shift_remove("examples");
    // In a URL a flag is a word.
    if schema["type"] == "boolean" {
        schema["type"] = "string".into();
        schema.insert(
            "enum".into(),
            json!(["1", "true", "yes", "on", "0", "false", "no", "off", ""]),
        );
    }
    let mut definition = json!({
        "name": parameter.name,
        "in": location,
        "required": parameter.is_required || location == "path",
        "description": parameter.description,
        "schema": schema,
    });
    if let Some(examples) = examples {
        definition["example"] = examples[0].clone();
    }
    definition
}

/// Returns a reference to a parameter's definition. Routes that define it alike refer to one
/// component, which keeps the document small.
fn share(definition: Value, components: &mut Value) -> Value {
    let name = definition["name"].as_str().expect("a parameter has a name");
    let mut key = name.to_owned();
    for number in 2.. {
        let component = &components["parameters"][&key];
        if component.is_null() || *component == definition {
            break;
        }
        key = format!("{name}{number}");
    }
    components["parameters"][&key] = definition;
    reference("parameters", &key)
}

fn body_schema(route: &Route, parameters: &[Parameter]) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for parameter in parameters.iter().filter(|it| route.takes_in_body(&it.name)) {
        let mut schema = Value::from(parameter.schema.clone());
        schema["description"] = parameter.description.clone().into();
        match &*parameter.name {
            "nonce" => {
                (schema["type"], schema["minimum"]) = (json!(["string", "integer"]), 0.into())
            }
            "if" => schema["type"] = json!(["string", "null"]),
            _ => {}
        }
        properties.insert(parameter.name.clone(), schema);
        required.extend(parameter.is_required.then_some(&parameter.name));
    }
    let has_author = properties.contains_key("from");
    let mut schema = json!({
        "type": "object",
        "description": "Give each parameter here or in the query. Two values that differ are refused, except for `ack`.",
        "properties": properties,
        "required": required,
        "dependentSchemas": {"did": {"required": ["sig", "nonce"]}},
    });
    if has_author {
        schema["anyOf"] = json!([{"required": ["from"]}, {"required": ["did", "sig", "nonce"]}]);
    }
    schema
}

/// The response with status 200.
pub fn success(operation: Operation, schemas: &mut SchemaGenerator) -> Value {
    let text = json!({"schema": {"type": "string"}});
    let reply = operation.reply_schema(schemas);
    if operation == Operation::ExportRoom {
        return json!({
            "description": "One `Record` a line.",
            "content": {"application/x-ndjson": text},
            "headers": {"X-Room-Generation": {"required": true, "schema": {"type": "integer"}}},
        });
    }
    let mut content = json!({"text/plain": text, "application/json": {"schema": reply}});
    if operation == Operation::Watch {
        // Tools differ on whether a schema here is that of the stream or of one event.
        content["text/event-stream"] = json!({});
    }
    json!({"description": "Text, unless `format` asks for another form.", "content": content})
}
