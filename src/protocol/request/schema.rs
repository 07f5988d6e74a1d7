//! An operation's parameters as data, for OpenAPI, for MCP's tools and for our own client.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::{Operation, Request, Resource};
use crate::config::limits::{DID_BYTES, NAME_BYTES_MAX};
use crate::protocol::{Name, Namespace, NoteId, Policy};

/// Gives a type the JSON Schema that follows it. `x-optional` marks a type that can be left out
/// though it is no `Option`.
macro_rules! schema {
    ($type:ty, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(in crate::protocol) use schema;

pub(super) const NAME_PATTERN: &str = "[a-z0-9][a-z0-9_-]{0,47}";
pub(super) const DID_PATTERN: &str = "did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}";

schema!(Name, {"type": "string", "maxLength": NAME_BYTES_MAX, "pattern": format!("^{NAME_PATTERN}$")});
schema!(Namespace, {
    "type": "string",
    "maxLength": DID_BYTES,
    "pattern": format!("^({NAME_PATTERN}|{DID_PATTERN})$"),
});

/// The extensions that no parameter or operation stands for.
const OTHER_EXTENSIONS: [&str; 7] = [
    "key-notes",
    "large-notes",
    "nonce-str",
    "problem-json",
    "raw-note",
    "stream",
    "text-post",
];

/// One field of a request.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub description: String,
    pub is_required: bool,
    /// The extension that a server must have, or it would ignore the parameter.
    pub extension: Option<String>,
    /// This may hold the documents' `{{placeholders}}`.
    pub schema: Map<String, Value>,
}

/// What MCP's tools call a parameter. The original's wrapper gave these their names.
pub fn tool_name(parameter: &str) -> &str {
    match parameter {
        "ns" => "namespace",
        "if" => "if_matches",
        "wait" => "seconds",
        "r" => "rooms",
        other => other,
    }
}

/// What an operation's request type says of itself.
struct Description {
    text: String,
    extension: Option<String>,
    parameters: Vec<Parameter>,
}

fn take_text(schema: &mut Map<String, Value>, key: &str) -> Option<String> {
    Some(schema.shift_remove(key)?.as_str()?.replace('\n', " "))
}

fn describe(operation: Operation) -> Description {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut request = operation.request_schema(settings.into_generator());
    let request = request.ensure_object();
    let required = request.shift_remove("required").unwrap_or_default();
    let mut parameters = Vec::new();
    for (name, schema) in request["properties"]
        .as_object()
        .expect("a request is a struct")
    {
        let mut schema = schema.as_object().expect("a field has a type").clone();
        // The type of an `Option` also lists null, which no URL can spell.
        if let Some(types) = schema["type"].as_array() {
            schema["type"] = types[0].clone();
        }
        let is_optional =
            schema.shift_remove("x-optional").is_some() || schema["type"] == "boolean";
        let is_listed = required
            .as_array()
            .is_some_and(|names| names.iter().any(|it| it == name));
        parameters.push(Parameter {
            name: name.clone(),
            description: take_text(&mut schema, "description").unwrap_or_default(),
            is_required: is_listed && !is_optional,
            extension: take_text(&mut schema, "x-extension"),
            schema,
        });
    }
    Description {
        text: take_text(request, "description").unwrap_or_default(),
        extension: take_text(request, "x-extension"),
        parameters,
    }
}

impl Operation {
    fn described(self) -> &'static Description {
        static ALL: LazyLock<Vec<Description>> =
            LazyLock::new(|| Operation::ALL.iter().copied().map(describe).collect());
        &ALL[self as usize]
    }

    pub fn description(self) -> &'static str {
        &self.described().text
    }

    pub fn parameters(self) -> &'static [Parameter] {
        &self.described().parameters
    }

    /// Every extension that this server has.
    pub fn extensions() -> BTreeSet<&'static str> {
        let mut extensions = BTreeSet::from(OTHER_EXTENSIONS);
        for operation in Self::ALL {
            extensions.extend(operation.described().extension.as_deref());
            extensions.extend(
                operation
                    .parameters()
                    .iter()
                    .filter_map(|it| it.extension.as_deref()),
            );
        }
        extensions
    }
}

impl Request<'_> {
    /// The parameters that the request has, by name. A flag that is off is left out.
    pub fn parameters(&self) -> Map<String, Value> {
        fn gather(value: Value, name: String, parameters: &mut Map<String, Value>) {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Object(group) => group
                    .into_iter()
                    .for_each(|(name, it)| gather(it, name, parameters)),
                value => drop(parameters.insert(name, value)),
            }
        }
        let mut parameters = Map::new();
        gather(serde_json::json!(self), String::new(), &mut parameters);
        parameters
    }

    /// The extensions that a server must have to understand the request, each with what needs it.
    pub fn needs(&self) -> Vec<(&'static str, &'static str)> {
        let described = self.operation().described();
        let given = self.parameters();
        let mut needs = Vec::new();
        needs.extend(
            described
                .extension
                .as_deref()
                .map(|it| (it, "this operation")),
        );
        for parameter in described
            .parameters
            .iter()
            .filter(|it| given.contains_key(&it.name))
        {
            needs.extend(
                parameter
                    .extension
                    .as_deref()
                    .map(|it| (it, &*parameter.name)),
            );
        }
        match given.get("format").and_then(Value::as_str) {
            Some("raw") => needs.push(("raw-note", "format=raw")),
            Some("sse") => needs.push(("stream", "format=sse")),
            _ => {}
        }
        let is_keys_own = |resource| match resource {
            Resource::Namespace(ns) | Resource::Note(NoteId { ns, .. })
                if ns.policy() == Policy::Key =>
            {
                Err(())
            }
            _ => Ok(()),
        };
        if self.check_names(is_keys_own).is_err() {
            needs.push(("key-notes", "a DID as a namespace"));
        }
        needs
    }
}
