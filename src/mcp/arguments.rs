//! A tool's parameters. One declaration gives both the JSON Schema that clients see and the check
//! that calls pass. Most are made from a parameter in the API's table, by [`Parameter::of`].

use rmcp::model::JsonObject;
use serde_json::{Value, json};

use crate::api::table::{self, Place};
use crate::protocol::{Name, Namespace, Nonce, Refusal};

#[derive(Clone, Copy)]
pub enum Kind {
    /// A name that becomes a path segment, and so is checked before it could choose another route.
    Name,
    /// A name or a DID, which becomes a path segment too.
    Namespace,
    /// Any string, the empty one included.
    Text,
    /// A string that counts as absent when blank, which is how many models leave an argument out.
    Word,
    Choice(&'static [&'static str]),
    /// Items joined by this separator. An array of them is taken too.
    List(&'static str),
    Integer,
    /// The size of a page, which the HTTP API brings within range and never refuses.
    Limit {
        default: usize,
        max: usize,
    },
    /// An integer that is signed as typed, and may be too large for a JavaScript number.
    Nonce,
    Seconds,
    Flag,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    kind: Kind,
    is_required: bool,
    description: &'static str,
}

pub const fn required(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter {
        name,
        kind,
        is_required: true,
        description,
    }
}

pub const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Parameter {
    Parameter {
        name,
        kind,
        is_required: false,
        description,
    }
}

impl Kind {
    const fn of(parameter: &table::Parameter) -> Self {
        use table::Kind as Api;
        match parameter.kind {
            Api::Name if matches!(parameter.place, Place::Path) => Self::Name,
            Api::Namespace => Self::Namespace,
            Api::Name
            | Api::Author
            | Api::Search
            | Api::Did
            | Api::Signature
            | Api::WriteId
            | Api::Word => Self::Word,
            Api::Message | Api::NoteValue | Api::Text => Self::Text,
            Api::Nonce => Self::Nonce,
            Api::Seq | Api::Rev | Api::Ttl => Self::Integer,
            Api::Limit { default, max, .. } => Self::Limit { default, max },
            Api::Wait => Self::Seconds,
            Api::Cursors => Self::List(","),
            Api::Choice(choices) => Self::Choice(choices),
            Api::Flag | Api::Switch => Self::Flag,
        }
    }

    fn schema(self) -> Value {
        match self {
            Self::Name => json!({"type": "string", "pattern": "^[a-z0-9][a-z0-9_-]{0,47}$"}),
            Self::Namespace | Self::Text | Self::Word | Self::List(_) => json!({"type": "string"}),
            Self::Choice(choices) => json!({"type": "string", "enum": choices}),
            Self::Integer | Self::Limit { .. } => json!({"type": "integer"}),
            Self::Nonce => json!({"anyOf": [{"type": "integer"}, {"type": "string"}]}),
            Self::Seconds => json!({"type": "number"}),
            Self::Flag => json!({"type": "boolean"}),
        }
    }

    fn expectation(self) -> String {
        match self {
            Self::Name | Self::Namespace | Self::Text | Self::Word | Self::List(_) => {
                "a string".into()
            }
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::Integer | Self::Limit { .. } => "a whole number".into(),
            Self::Nonce => "1 to 19 digits".into(),
            Self::Seconds => "a number".into(),
            Self::Flag => "true or false".into(),
        }
    }

    /// Returns the value as the HTTP API spells it. Models often quote numbers and booleans, so
    /// those are read from their text.
    fn spell(self, value: Value) -> Option<String> {
        let text = match (self, value) {
            (_, Value::String(text)) => text,
            (Self::List(separator), Value::Array(items)) => {
                let items: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
                items?.join(separator)
            }
            (Self::Name | Self::Namespace | Self::Text | Self::Word | Self::List(_), _) => {
                return None;
            }
            (_, scalar) => scalar.to_string(),
        };
        match self {
            Self::Name | Self::Namespace | Self::Text | Self::Word | Self::List(_) => Some(text),
            Self::Choice(choices) => choices.contains(&text.as_str()).then_some(text),
            Self::Integer | Self::Limit { .. } => {
                // JSON Schema counts 5.0 as an integer.
                let number: i128 = text.trim().trim_end_matches(".0").parse().ok()?;
                Some(number.to_string())
            }
            Self::Nonce => Nonce::parse(&text).map(|_| text),
            Self::Seconds => {
                let seconds: f64 = text.trim().parse().ok()?;
                seconds.is_finite().then(|| seconds.to_string())
            }
            // The manual spells a flag as in a URL, and a model that has read it sends 1.
            Self::Flag => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "1" => Some(true.to_string()),
                "false" | "0" => Some(false.to_string()),
                _ => None,
            },
        }
    }
}

impl Parameter {
    /// The argument that stands for one of the API's parameters.
    pub const fn of(parameter: &table::Parameter) -> Self {
        Self {
            name: match parameter.tool_name {
                Some(name) => name,
                None => parameter.name,
            },
            kind: Kind::of(parameter),
            is_required: parameter.is_required,
            description: parameter.tool_description,
        }
    }

    pub const fn described(self, description: &'static str) -> Self {
        Self {
            description,
            ..self
        }
    }

    pub const fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }

    pub const fn optional(self) -> Self {
        Self {
            is_required: false,
            ..self
        }
    }

    fn schema(&self) -> Value {
        let mut schema = self.kind.schema();
        let mut description = self.description.to_owned();
        if let Kind::Limit { default, max } = self.kind {
            description += &format!(" {default} by default, {max} at most.");
        }
        if !description.is_empty() {
            schema["description"] = description.trim_start().into();
        }
        schema
    }

    fn is_left_out(&self, value: &Value) -> bool {
        let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
        value.is_null()
            || (is_blank && !matches!(self.kind, Kind::Text | Kind::Name | Kind::Namespace))
    }

    fn check(&self, value: Value) -> Result<Option<String>, Refusal> {
        let Self {
            name,
            kind,
            description,
            ..
        } = *self;
        if self.is_left_out(&value) {
            return if self.is_required {
                Err(Refusal::bad_field(
                    name,
                    format!("required. {description}").trim_end(),
                ))
            } else {
                Ok(None)
            };
        }
        let text = kind.spell(value).ok_or_else(|| {
            Refusal::bad_field(name, format_args!("must be {}.", kind.expectation()))
        })?;
        let is_valid = match kind {
            Kind::Name => Name::parse(text.as_bytes()).is_some(),
            Kind::Namespace => Namespace::parse(text.as_bytes()).is_some(),
            _ => true,
        };
        if !is_valid {
            return Err(Refusal::bad_name(name));
        }
        Ok(Some(text))
    }
}

pub fn input_schema(parameters: &[Parameter]) -> JsonObject {
    let mut properties = JsonObject::new();
    let mut required = Vec::new();
    for parameter in parameters {
        properties.insert(parameter.name.to_owned(), parameter.schema());
        if parameter.is_required {
            required.push(parameter.name);
        }
    }
    rmcp::model::object(json!({"type": "object", "properties": properties, "required": required}))
}

/// Some MCP clients add these to the calls of every tool, for their own bookkeeping.
const CLIENTS_OWN_ARGUMENTS: [&str; 3] = ["wait_for_previous", "task_progress", "toolCallId"];

/// Refuses an argument that the tool does not have. A write needs this check, since a misspelt
/// `if_absent` would otherwise overwrite someone's note.
pub fn refuse_unknown(parameters: &[Parameter], given: &JsonObject) -> Result<(), Refusal> {
    let known: Vec<_> = parameters.iter().map(|parameter| parameter.name).collect();
    for name in given.keys().map(String::as_str) {
        if !known.contains(&name) && !CLIENTS_OWN_ARGUMENTS.contains(&name) {
            let name = name.escape_debug().to_string();
            let reason = format!("{name:.64} is none of ({}).", known.join(", "));
            return Err(Refusal::bad_field("argument", reason));
        }
    }
    Ok(())
}

/// A call's arguments, checked, each in the text that the HTTP API takes.
pub struct Arguments(Vec<(&'static str, String)>);

impl Arguments {
    pub fn check(parameters: &[Parameter], mut given: JsonObject) -> Result<Self, Refusal> {
        let mut checked = Vec::new();
        for parameter in parameters {
            let value = given.remove(parameter.name).unwrap_or_default();
            checked.extend(parameter.check(value)?.map(|text| (parameter.name, text)));
        }
        Ok(Self(checked))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether a flag was given as true.
    pub fn is_set(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(given, _)| *given == name)
            .map(|(_, text)| text.as_str())
    }
}

impl std::ops::Index<&str> for Arguments {
    type Output = str;

    fn index(&self, name: &str) -> &str {
        self.get(name)
            .expect("only a required parameter is indexed")
    }
}
