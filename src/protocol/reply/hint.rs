//! A hint tells a caller what to ask for next: as a URL, or as a call of a tool.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{TextView, push_all};
use crate::protocol::request::{schema, tool_name};
use crate::protocol::{Name, Namespace, NoteId, Style, push_number};

const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// In JSON a hint is its URL.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Hint {
    to: Destination,
    parameters: Vec<(&'static str, Argument)>,
}

schema!(Hint, {"type": "string"});

#[derive(Clone, Debug)]
pub enum Destination {
    /// A room's next messages.
    Room(Name),
    /// A room's earlier messages.
    History(Name),
    Watch,
    Rooms,
    Namespace(Namespace),
    Note(NoteId),
    /// The write that marks a task as done.
    Done(NoteId),
    Deletion(NoteId),
    /// A take from this namespace by this nick.
    Take(Namespace, Name),
    /// A whole path and query, as a client has received it.
    Url(String),
}

#[derive(Clone, Debug)]
enum Argument {
    Number(u64),
    /// Names, and the marks between them, need no encoding.
    Names(String),
    Text(String),
    Yes,
}

impl From<Destination> for Hint {
    fn from(to: Destination) -> Self {
        Self {
            to,
            parameters: Vec::new(),
        }
    }
}

impl From<String> for Hint {
    fn from(url: String) -> Self {
        Destination::Url(url).into()
    }
}

impl Hint {
    pub fn number(self, name: &'static str, number: u64) -> Self {
        self.with(name, Some(Argument::Number(number)))
    }

    pub fn names(self, name: &'static str, names: Option<impl ToString>) -> Self {
        self.with(name, names.map(|names| Argument::Names(names.to_string())))
    }

    pub fn text(self, name: &'static str, text: Option<&str>) -> Self {
        self.with(name, text.map(|text| Argument::Text(text.to_owned())))
    }

    pub fn flag(self, name: &'static str, is_set: bool) -> Self {
        self.with(name, is_set.then_some(Argument::Yes))
    }

    fn with(mut self, name: &'static str, argument: Option<Argument>) -> Self {
        self.parameters
            .extend(argument.map(|argument| (name, argument)));
        self
    }

    pub fn url(&self) -> String {
        let mut url = Vec::new();
        self.write_url(&mut url);
        String::from_utf8(url).expect("a URL is made of strings")
    }

    fn write_url(&self, out: &mut Vec<u8>) {
        match &self.to {
            Destination::Room(room) | Destination::History(room) => {
                push_all(out, ["/r/", room.as_str()])
            }
            Destination::Watch => push_all(out, ["/watch"]),
            Destination::Rooms => push_all(out, ["/rooms"]),
            Destination::Namespace(ns) => push_all(out, ["/kv/", ns.as_str()]),
            Destination::Note(id) => push_all(out, ["/kv/", id.ns.as_str(), "/", id.key.as_str()]),
            Destination::Done(id) => push_all(out, ["/kv/", &id.to_string(), "/set/done"]),
            Destination::Deletion(id) => push_all(out, ["/kv/", &id.to_string(), "/delete"]),
            Destination::Take(ns, nick) => {
                push_all(out, ["/take/", ns.as_str(), "/", nick.as_str()])
            }
            Destination::Url(url) => push_all(out, [url]),
        }
        let mut separator = "?";
        for (name, argument) in &self.parameters {
            push_all(out, [separator, name, "="]);
            match argument {
                Argument::Number(number) => push_number(out, *number),
                Argument::Names(names) => push_all(out, [names]),
                Argument::Text(text) => {
                    out.extend(utf8_percent_encode(text, QUERY_ESCAPES).flat_map(str::bytes))
                }
                Argument::Yes => out.push(b'1'),
            }
            separator = "&";
        }
    }

    fn write_call(&self, out: &mut Vec<u8>) {
        let (tool, mut arguments) = match &self.to {
            Destination::Room(room) => ("wait_for_message", json!({"room": room})),
            Destination::History(room) => ("read_room", json!({"room": room})),
            Destination::Watch => ("watch_rooms", json!({})),
            Destination::Rooms => ("list_rooms", json!({})),
            Destination::Namespace(ns) => ("list_notes", json!({"namespace": ns})),
            Destination::Note(id) => ("wait_for_note", json!({"namespace": id.ns, "key": id.key})),
            Destination::Done(id) => (
                "write_note",
                json!({"namespace": id.ns, "key": id.key, "value": "done"}),
            ),
            Destination::Deletion(id) => {
                ("delete_note", json!({"namespace": id.ns, "key": id.key}))
            }
            Destination::Take(ns, nick) => ("take_task", json!({"namespace": ns, "nick": nick})),
            Destination::Url(_) => return self.write_url(out),
        };
        for (name, argument) in &self.parameters {
            // A model is steered to `after`, which skips nothing.
            let name = if *name == "since" {
                "after"
            } else {
                tool_name(name)
            };
            arguments[name] = match argument {
                Argument::Number(number) => Value::from(*number),
                Argument::Names(text) | Argument::Text(text) => text.as_str().into(),
                Argument::Yes => true.into(),
            };
        }
        push_all(out, [tool, " ", &arguments.to_string()]);
    }
}

impl TextView for Hint {
    /// Ends the line too.
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        match style {
            Style::Urls => self.write_url(out),
            Style::Tools => self.write_call(out),
        }
        out.push(b'\n');
    }
}

impl Serialize for Hint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.url())
    }
}
