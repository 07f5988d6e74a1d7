//! A tool's arguments, as models really send them.
//!
//! An argument stands for a parameter of the tool's operation, whose schema says how to read it.

use std::collections::BTreeMap;

use rmcp::model::JsonObject;
use serde_json::{Value, json};

use crate::config::limits::{MCP_IGNORED_NAMED_MAX, NAME_BYTES_MAX};
use crate::protocol::request::{
    Given, Operation, Parameter, Request, Source, parse_flag, tool_name,
};
use crate::protocol::{Nonce, Refusal};

/// Some MCP clients add these to the calls of every tool, for their own bookkeeping.
const CLIENTS_OWN_ARGUMENTS: [&str; 3] = ["wait_for_previous", "task_progress", "toolCallId"];

pub struct Argument {
    pub name: String,
    pub parameter: Parameter,
}

impl Argument {
    /// The list of tools is in every prompt of a model that uses them, so this says only what a
    /// model needs.
    pub fn schema(&self) -> Value {
        let Parameter { name, schema, .. } = &self.parameter;
        let mut short = json!({"type": schema["type"]});
        match &**name {
            // A nonce is signed as typed, and may be too large for a JavaScript number.
            "nonce" => return json!({"anyOf": [{"type": "integer"}, short]}),
            "did" | "sig" => return short,
            _ => {}
        }
        if let Some(choices) = schema.get("enum") {
            short["enum"] = choices.clone();
        }
        if schema.get("maxLength") == Some(&NAME_BYTES_MAX.into()) {
            short["pattern"] = schema["pattern"].clone();
        }
        // These need no words beyond their names, unless a tool has renamed them.
        if matches!(&**name, "room" | "ns" | "key") && self.name == tool_name(name) {
            return short;
        }
        let mut description = self.first_sentence().to_owned();
        // A maximum that is no number stands for a setting, and this list is the same on every server.
        match (schema.get("default"), schema.get("maximum")) {
            (Some(default), Some(Value::Number(max))) => {
                description += &format!(" {default} by default, {max} at most.")
            }
            (Some(default), _) => description += &format!(" {default} by default."),
            (None, _) => {}
        }
        short["description"] = description.into();
        short
    }

    fn first_sentence(&self) -> &str {
        let description = &self.parameter.description;
        description
            .find(". ")
            .map_or(description, |dot| &description[..=dot])
    }

    /// Many models fill every optional argument with a blank. One counts as absent, unless it has a
    /// meaning of its own, as an empty `if` and a cursor of 0 have.
    pub fn is_blank(&self, value: &Value) -> bool {
        let Parameter {
            name,
            schema,
            is_required,
            ..
        } = &self.parameter;
        let text = value.as_str().map(str::trim);
        let is_zero = value.as_f64() == Some(0.0) || text == Some("0");
        // Some models send -1 for a cursor that they do not mean to give.
        let is_negative = value.as_f64().is_some_and(|number| number < 0.0)
            || text.is_some_and(|text| text.starts_with('-'));
        let is_cursor =
            schema["type"] == "integer" && matches!(&**name, "since" | "after" | "before");
        let is_required_text = *is_required && schema["type"] == "string";
        let means_something_when_empty = name == "if" || is_required_text;
        match value {
            Value::Null => true,
            Value::Bool(false) => !is_required,
            Value::Array(items) if items.is_empty() => !is_required,
            _ if is_zero => schema.get("minimum") == Some(&1.into()),
            _ if is_negative => is_cursor,
            _ => text == Some("") && !means_something_when_empty,
        }
    }

    /// Returns the value as a URL would spell it. Models often quote numbers and booleans, and
    /// leave the quotes off a string.
    fn spell(&self, value: Value) -> Result<String, Refusal> {
        let separator = match &*self.name {
            "rooms" | "kv" => Some(","),
            "dids" => Some(" "),
            _ => None,
        };
        let as_text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let text = match (&value, separator) {
            (Value::Array(items), Some(separator)) => items
                .iter()
                .map(as_text)
                .collect::<Vec<_>>()
                .join(separator),
            _ => as_text(&value),
        };
        let must_be = |what: &str| Refusal::bad_field(&self.name, format_args!("must be {what}."));
        let schema = &self.parameter.schema;
        if self.name == "nonce" && Nonce::parse(&text).is_none() {
            return Err(must_be("1 to 19 digits"));
        }
        if let Some(Value::Array(choices)) = schema.get("enum")
            && !choices.iter().any(|choice| *choice == text)
        {
            let choices: Vec<_> = choices.iter().map(as_text).collect();
            return Err(must_be(&format!("one of {}", choices.join(", "))));
        }
        match schema["type"].as_str() {
            // JSON Schema counts 5.0 as an integer.
            Some("integer") => match text.trim().trim_end_matches(".0").parse::<i128>() {
                Ok(number) => Ok(number.to_string()),
                Err(_) => Err(must_be("a whole number")),
            },
            Some("number") if !text.trim().parse().is_ok_and(f64::is_finite) => {
                Err(must_be("a number"))
            }
            // The manual spells a flag as in a URL, and a model that has read it sends 1.
            Some("boolean") => match parse_flag(text.trim().as_bytes()) {
                Some(flag) => Ok(u8::from(flag).to_string()),
                None => Err(must_be("true or false")),
            },
            _ => Ok(text),
        }
    }
}

/// A call's arguments, each under its parameter's name and as a URL would spell it.
#[derive(Default)]
pub struct Arguments(BTreeMap<String, String>);

impl Arguments {
    /// Takes the `known` arguments out of `sent`.
    pub fn take(known: &[Argument], sent: &mut JsonObject) -> Result<Self, Refusal> {
        let mut arguments = Self::default();
        for argument in known {
            let parameter = &argument.parameter;
            let value = sent.remove(&argument.name).unwrap_or_default();
            if !argument.is_blank(&value) {
                let text = argument.spell(value)?;
                let is_off = parameter.schema["type"] == "boolean" && text == "0";
                arguments
                    .0
                    .extend((!is_off).then(|| (parameter.name.clone(), text)));
            } else if parameter.is_required {
                let problem = format_args!("required. {}", argument.first_sentence());
                return Err(Refusal::bad_field(&argument.name, problem));
            }
        }
        arguments.drop_blanks_beside_others();
        Ok(arguments)
    }

    /// Only one cursor and one condition can count. So a blank one has lost its meaning if a real
    /// one stands beside it.
    fn drop_blanks_beside_others(&mut self) {
        const CURSORS: &[(&str, &str)] = &[("since", "0"), ("after", "0"), ("before", "0")];
        const CONDITIONS: &[(&str, &str)] = &[
            ("if", ""),
            ("if_rev", "0"),
            ("if_absent", "0"),
            ("if_free", "0"),
        ];
        for rivals in [CURSORS, CONDITIONS] {
            for (name, blank) in rivals {
                // Where all are blank, this keeps the last, which skips and overwrites nothing.
                let has_rival = rivals
                    .iter()
                    .any(|(rival, _)| rival != name && self.has(rival));
                if has_rival && self.get(name) == Some(blank) {
                    self.remove(name);
                }
            }
        }
        if !self.has("sig") && self.get("nonce") == Some("0") {
            self.remove("nonce");
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn into_request(self, operation: Operation) -> Result<Request<'static>, Refusal> {
        let mut given = Given::default();
        for (name, text) in self.0 {
            given.add(Source::Direct, name, text.into_bytes());
        }
        operation.decode(given).map(|(request, _)| request)
    }
}

/// Names the arguments in `left_over`, which the tool does not have, and those that it has.
pub fn describe_unknown(known: &[Argument], left_over: &JsonObject) -> Option<String> {
    let unknown = left_over
        .keys()
        .filter(|name| !CLIENTS_OWN_ARGUMENTS.contains(&name.as_str()));
    let shown = |name: &String| format!("{:.64}", name.escape_debug().to_string());
    let unknown: Vec<_> = unknown.take(MCP_IGNORED_NAMED_MAX).map(shown).collect();
    let known: Vec<_> = known.iter().map(|argument| &*argument.name).collect();
    let verb = if unknown.len() == 1 { "is" } else { "are" };
    (!unknown.is_empty()).then(|| {
        format!(
            "{} {verb} none of ({}).",
            unknown.join(", "),
            known.join(", ")
        )
    })
}
