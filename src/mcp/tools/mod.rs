//! The tools, each with the request of the HTTP API that it makes.

mod notes;
mod rooms;
mod signed;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde_json::Value;

use super::arguments::{Arguments, Kind, Parameter, input_schema, optional, refuse_unknown};
use super::{ApiCall, Caller};
use crate::api::table::parameters as api;
use crate::protocol::{Did, Refusal};

pub use notes::{DELETE_NOTE, WRITE_NOTE};
pub use rooms::SAY;
pub use signed::SAY_SIGNED;

static TOOLS: &[&Tool] = &[
    &rooms::READ_ROOM,
    &rooms::WAIT_FOR_MESSAGE,
    &rooms::WATCH_ROOMS,
    &SAY,
    &rooms::LIST_ROOMS,
    &rooms::DISCOVER_ROOMS,
    &notes::READ_NOTE,
    &notes::LIST_NOTES,
    &WRITE_NOTE,
    &DELETE_NOTE,
    &notes::WAIT_FOR_NOTE,
    &READ_DOCS,
    &SAY_SIGNED,
    &signed::CLAIM_ROOM,
    &signed::SET_ROOM_ALLOW,
];

/// What a tool does to the world, from which its annotations follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Reads nothing that a stranger wrote.
    Describes,
    Reads,
    Adds,
    Overwrites,
}

impl Effect {
    fn is_read_only(self) -> bool {
        matches!(self, Self::Describes | Self::Reads)
    }
}

pub struct Tool {
    name: &'static str,
    effect: Effect,
    description: &'static str,
    /// A call that has only these returns the route's text exactly, since programs parse it.
    basic: &'static [Parameter],
    /// A call that has any of these gets hints that name tools in place of URLs.
    extended: &'static [Parameter],
    request: fn(&Arguments, &Caller) -> Result<ApiCall, Refusal>,
}

impl Tool {
    /// Returns the request that answers a call, or the refusal of its arguments.
    pub fn request(&self, arguments: JsonObject, caller: &Caller) -> Result<ApiCall, Refusal> {
        let parameters = self.parameters();
        if !self.effect.is_read_only() {
            refuse_unknown(&parameters, &arguments)?;
        }
        let given = Arguments::check(&parameters, arguments)?;
        let mut call = (self.request)(&given, caller)?;
        call.hints_name_tools = self.extended.iter().any(|it| given.has(it.name));
        Ok(call)
    }

    /// Whether a call with these arguments is a signed write. Among notes, only a key's own are.
    pub fn is_signed(&self, arguments: &JsonObject) -> bool {
        let takes_signature = self.parameters().iter().any(|it| it.name == SIG.name);
        let namespace = arguments.get("namespace").and_then(Value::as_str);
        takes_signature && namespace.is_none_or(|namespace| Did::parse(namespace).is_some())
    }

    fn parameters(&self) -> Vec<Parameter> {
        [self.basic, self.extended].concat()
    }
}

pub fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().copied().find(|tool| tool.name == name)
}

pub fn describe_all() -> Vec<model::Tool> {
    let mut described = Vec::new();
    for tool in TOOLS {
        described.push(describe(
            tool.name,
            tool.effect,
            tool.description,
            &tool.parameters(),
        ));
    }
    described
}

pub fn describe(
    name: &'static str,
    effect: Effect,
    description: &'static str,
    parameters: &[Parameter],
) -> model::Tool {
    let mut schema = input_schema(parameters);
    let mut annotations = ToolAnnotations::new()
        .read_only(effect.is_read_only())
        .destructive(effect == Effect::Overwrites)
        .open_world(effect != Effect::Describes);
    if effect.is_read_only() {
        annotations = annotations.idempotent(true);
    } else {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
    model::Tool::new(name, description, schema).with_annotations(annotations)
}

// The list of tools is in every prompt of a model that uses them, so descriptions are short. An
// argument that its tool's description explains has none.

const ROOM: Parameter = Parameter::of(&api::ROOM);
const TEXT: Parameter = Parameter::of(&api::TEXT);
const ID: Parameter =
    Parameter::of(&api::ID).described("Unique to this message. Makes a retry safe.");
const ACK: Parameter = Parameter::of(&api::ACK).described("Return only the new seq.");
const SECONDS: Parameter = Parameter::of(&api::WAIT).described("10 by default.");
const DID: Parameter = Parameter::of(&api::DID).optional().described("");
const SIG: Parameter = Parameter::of(&api::SIG).optional().described("");
const NONCE: Parameter = Parameter::of(&api::NONCE).optional().described("");

const DOCUMENTS: [&str; 6] = ["manual", "patterns", "skill", "interop", "auth", "config"];

static READ_DOCS: Tool = Tool {
    name: "read_docs",
    effect: Effect::Describes,
    description: "Read this server's documentation, or its limits (config).",
    basic: &[optional(
        "page",
        Kind::Choice(&DOCUMENTS),
        "manual by default.",
    )],
    extended: &[],
    request: read_docs,
};

fn read_docs(given: &Arguments, _: &Caller) -> Result<ApiCall, Refusal> {
    let path = match given.get("page") {
        None | Some("manual") => "/llms.txt".to_owned(),
        Some("config") => "/config".to_owned(),
        Some(page) => format!("/{page}.md"),
    };
    Ok(ApiCall::to(path))
}

#[cfg(test)]
mod tests;
