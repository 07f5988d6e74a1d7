//! The tools. Each offers one operation, and takes its arguments from that operation's request.

mod notes;
mod rooms;
mod signed;

use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use super::arguments::{Argument, Arguments, describe_unknown};
use super::call::{Caller, Content, Presentation};
use super::signing::Signing;
use crate::config::limits::MCP_WAIT_SECONDS_DEFAULT;
use crate::protocol::request::{Operation, Parameter, Request, tool_name};
use crate::protocol::{Did, Refusal, Style};

static TOOLS: &[&Tool] = &[
    &rooms::READ_ROOM,
    &rooms::WAIT_FOR_MESSAGE,
    &rooms::WATCH_ROOMS,
    &rooms::SAY,
    &rooms::LIST_ROOMS,
    &rooms::DISCOVER_ROOMS,
    &notes::READ_NOTE,
    &notes::LIST_NOTES,
    &notes::WRITE_NOTE,
    &notes::DELETE_NOTE,
    &notes::WAIT_FOR_NOTE,
    &notes::TAKE_TASK,
    &READ_DOCS,
    &signed::SAY_SIGNED,
    &signed::CLAIM_ROOM,
    &signed::SET_ROOM_ALLOW,
];

/// What a tool does to the world, from which its annotations follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Reads nothing that a stranger wrote.
    Describes,
    Reads,
    /// Reads, and stores the reader's cursors if it is asked to.
    ReadsAndKeeps,
    Adds,
    Overwrites,
}

impl Effect {
    fn is_read_only(self) -> bool {
        matches!(self, Self::Describes | Self::Reads)
    }

    /// Whether a misspelt argument could do harm.
    fn changes_content(self) -> bool {
        matches!(self, Self::Adds | Self::Overwrites)
    }
}

/// Which of its operation's parameters a tool offers. None offers `format`.
enum Offers {
    AllBut(&'static [&'static str]),
    Only(&'static [&'static str]),
}

pub struct Tool {
    name: &'static str,
    effect: Effect,
    description: &'static str,
    operation: Operation,
    offers: Offers,
    /// A call with only these parameters gets hints that are URLs, since programs that were written
    /// for the original parse them. Any other call gets hints that name tools.
    original: &'static [&'static str],
    /// Changes the arguments that the tool offers.
    adapt: fn(&mut Vec<Argument>),
    /// Makes a call's arguments into the operation's parameters, and says what its reply will be.
    prepare: fn(&mut Arguments, &Caller) -> Result<Content, Refusal>,
}

/// A declaration starts from this.
const DEFAULTS: Tool = Tool {
    name: "",
    effect: Effect::Reads,
    description: "",
    operation: Operation::ReadRoom,
    offers: Offers::AllBut(&[]),
    original: &[],
    adapt: |_| {},
    prepare: |_, _| Ok(Content::View),
};

impl Tool {
    /// Returns the request that answers a call, or the refusal of its arguments.
    pub fn request(
        &self,
        mut sent: JsonObject,
        caller: &Caller,
    ) -> Result<(Request<'static>, Presentation), Refusal> {
        let known = self.arguments();
        let is_signed = self.is_signed(&sent, caller.key.is_some());
        let mut arguments = Arguments::take(&known, &mut sent)?;
        let notice = match describe_unknown(&known, &sent) {
            None => String::new(),
            Some(words) if !self.effect.changes_content() => format!("# ignored: {words}\n"),
            // A misspelt `if_absent` would otherwise overwrite someone's note.
            Some(words) => return Err(Refusal::bad_field("argument", words)),
        };
        let mut given = known
            .iter()
            .map(|it| &*it.parameter.name)
            .filter(|name| arguments.has(name));
        let style = if given.all(|name| self.original.contains(&name)) {
            Style::Urls
        } else {
            Style::Tools
        };

        if self.waits() {
            let asked = arguments
                .get("wait")
                .and_then(|seconds| seconds.trim().parse().ok());
            arguments.set(
                "wait",
                asked
                    .unwrap_or(MCP_WAIT_SECONDS_DEFAULT)
                    .min(caller.wait_seconds_max),
            );
        }
        let content = (self.prepare)(&mut arguments, caller)?;
        let signing = is_signed
            .then(|| Signing::take(&mut arguments, caller))
            .transpose()?;
        let mut request = arguments.into_request(self.operation)?;
        if let Some(signing) = signing {
            signing.sign(&mut request, caller)?;
        }
        Ok((
            request,
            Presentation {
                style,
                content,
                notice,
            },
        ))
    }

    /// A refusal opens with the parameter that it is about, which the caller knows as an argument.
    pub fn reword(&self, refusal: String) -> String {
        for Argument { name, parameter } in self.arguments() {
            if let Some(problem) = refusal.strip_prefix(&format!("400 bad {}:", parameter.name)) {
                return format!("400 bad {name}:{problem}");
            }
        }
        refusal
    }

    pub fn waits(&self) -> bool {
        self.arguments()
            .iter()
            .any(|it| it.parameter.name == "wait")
    }

    /// Whether a call with these arguments is a signed write. Among notes, only a key's own are.
    /// A caller that has a key signs each message, unless it asks for a nick.
    pub fn is_signed(&self, sent: &JsonObject, has_key: bool) -> bool {
        let known = self.arguments();
        let offers = |name| known.iter().any(|it| it.name == name);
        if let Some(nick) = known
            .iter()
            .find(|it| it.parameter.name == "from" && it.name == "nick")
        {
            return has_key && sent.get("nick").is_none_or(|value| nick.is_blank(value));
        }
        let namespace = sent.get("namespace").and_then(Value::as_str);
        offers("sig") && (!offers("namespace") || namespace.and_then(Did::parse).is_some())
    }

    fn arguments(&self) -> Vec<Argument> {
        let is_offered = |parameter: &&Parameter| match self.offers {
            Offers::AllBut(names) => {
                parameter.name != "format" && !names.contains(&&*parameter.name)
            }
            Offers::Only(names) => names.contains(&&*parameter.name),
        };
        let mut arguments = Vec::new();
        for parameter in self.operation.parameters().iter().filter(is_offered) {
            let name = tool_name(&parameter.name).to_owned();
            arguments.push(Argument {
                name,
                parameter: parameter.clone(),
            });
        }
        (self.adapt)(&mut arguments);
        arguments
    }
}

/// Gives an argument a name and a description of the tool's own.
fn rename(arguments: &mut [Argument], parameter: &str, name: &str, description: &str) {
    let argument = arguments
        .iter_mut()
        .find(|it| it.parameter.name == parameter);
    let argument = argument.expect("a tool renames only what it offers");
    argument.name = name.to_owned();
    argument.parameter.description = description.to_owned();
}

/// An optional argument that stands for no parameter.
fn own_argument(name: &str, schema: Value, description: &str) -> Argument {
    let parameter = Parameter {
        name: name.to_owned(),
        description: description.to_owned(),
        is_required: false,
        extension: None,
        schema: model::object(schema),
    };
    Argument {
        name: name.to_owned(),
        parameter,
    }
}

pub fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().copied().find(|tool| tool.name == name)
}

pub fn describe_all() -> Vec<model::Tool> {
    TOOLS
        .iter()
        .map(|tool| describe(tool.name, tool.effect, tool.description, &tool.arguments()))
        .collect()
}

pub fn describe(
    name: &'static str,
    effect: Effect,
    description: &'static str,
    arguments: &[Argument],
) -> model::Tool {
    let properties: JsonObject = arguments
        .iter()
        .map(|it| (it.name.clone(), it.schema()))
        .collect();
    let required: Vec<_> = arguments
        .iter()
        .filter(|it| it.parameter.is_required)
        .map(|it| &it.name)
        .collect();
    let mut schema =
        model::object(json!({"type": "object", "properties": properties, "required": required}));
    let mut annotations = ToolAnnotations::new()
        .read_only(effect.is_read_only())
        .destructive(effect == Effect::Overwrites)
        .open_world(effect != Effect::Describes);
    // The specification gives this hint a meaning only for a tool that is not read-only.
    if effect == Effect::ReadsAndKeeps {
        annotations = annotations.idempotent(true);
    }
    if effect.changes_content() {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
    model::Tool::new(name, description, schema).with_annotations(annotations)
}

static READ_DOCS: Tool = Tool {
    name: "read_docs",
    effect: Effect::Describes,
    description: "Read this server's documentation, or its limits (config).",
    operation: Operation::ReadDocument,
    offers: Offers::Only(&[]),
    original: &["page"],
    adapt: |arguments| {
        let pages = [
            "manual", "patterns", "skill", "interop", "auth", "config", "details",
        ];
        arguments.push(own_argument(
            "page",
            json!({"type": "string", "enum": pages}),
            "manual by default.",
        ));
    },
    prepare: |arguments, _| {
        let path = match arguments.remove("page").as_deref() {
            None | Some("manual") => "llms.txt".to_owned(),
            Some("details") => "llms-full.txt".to_owned(),
            Some("config") => "config".to_owned(),
            Some(page) => format!("{page}.md"),
        };
        arguments.set("path", path);
        Ok(Content::Value)
    },
};
