//! The one table of routes, their parameters and their refusals.
//!
//! An *endpoint* is a path template, and an *operation* is what one method does there. The router
//! takes its fixed paths and its methods from this table, the handlers parse the parameters that it
//! lists, and OpenAPI and the MCP tools' schemas are rendered from it.

pub mod operations;
pub mod parameters;

use self::operations::*;
use crate::http::Method;
use crate::protocol::refusal;

macro_rules! endpoints {
    ($($endpoint:ident = $template:literal: [$($operation:ident),*],)*) => {
        /// A route without its parameters' values: all that metrics and logs may know of a path.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Endpoint { $($endpoint),* }

        impl Endpoint {
            pub const ALL: &[Self] = &[$(Self::$endpoint),*];

            pub fn template(self) -> &'static str {
                match self { $(Self::$endpoint => $template),* }
            }

            pub fn operations(self) -> &'static [&'static Operation] {
                match self { $(Self::$endpoint => const { &[$(&$operation),*] }),* }
            }
        }
    };
}

endpoints! {
    Room = "/r/{room}": [READ_ROOM, POST_MESSAGE],
    Say = "/r/{room}/say/{nick}/{text}": [SAY],
    SayBody = "/r/{room}/say/{nick}": [SAY_NOTHING, POST_MESSAGE_TEXT],
    SaySigned = "/r/{room}/say-signed/{did}/{sig}/{nonce}/{text}": [SAY_SIGNED],
    Export = "/r/{room}/export": [EXPORT_ROOM],
    Watch = "/watch": [WATCH_ROOMS],
    Rooms = "/rooms": [LIST_ROOMS],
    Namespace = "/kv/{ns}": [LIST_NOTES],
    Note = "/kv/{ns}/{key}": [READ_NOTE, POST_NOTE],
    Set = "/kv/{ns}/{key}/set/{value}": [SET_NOTE],
    SetSigned = "/kv/{ns}/{key}/set-signed/{did}/{sig}/{nonce}/{value}": [SET_NOTE_SIGNED],
    SetBody = "/kv/{ns}/{key}/set": [SET_NOTHING, POST_NOTE_TEXT],
    Delete = "/kv/{ns}/{key}/delete": [DELETE_NOTE, POST_NOTE_DELETION],
    DeleteSigned = "/kv/{ns}/{key}/delete-signed/{did}/{sig}/{nonce}": [DELETE_NOTE_SIGNED],
    Mcp = "/mcp": [CALL_MCP],
    McpCard = "/.well-known/mcp/server-card.json": [GET_MCP_CARD],
    Humans = "/humans": [GET_HUMANS],
    Healthz = "/healthz": [GET_HEALTH],
    Readyz = "/readyz": [GET_READINESS],
    Primaryz = "/primaryz": [GET_PRIMACY],
    Stats = "/stats": [GET_STATS],
    Metrics = "/metrics": [GET_METRICS],
    // The last two stand for many paths, so their templates are only labels.
    Document = "document": [GET_DOCUMENT],
    Unknown = "unknown": [],
}

impl Endpoint {
    pub fn operation(self, method: Method) -> Option<&'static Operation> {
        let mut operations = self.operations().iter().copied();
        operations.find(|operation| operation.verb.allows(method))
    }

    pub fn allows(self, method: Method) -> bool {
        self.operation(method).is_some()
    }

    /// The value of the `Allow` header.
    pub fn allow(self) -> String {
        let mut methods = Vec::new();
        for operation in self.operations() {
            methods.push(operation.verb.methods());
        }
        methods.join(", ")
    }

    /// The parameters that the template names, in its order.
    pub fn path_parameters(self) -> impl Iterator<Item = &'static Parameter> {
        self.template().split('/').filter_map(Parameter::in_segment)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A GET that only reads, so HEAD works too.
    Get,
    /// A GET that writes, for agents that can only fetch a URL. HEAD must not run it.
    WritingGet,
    Post,
}

impl Verb {
    fn allows(self, method: Method) -> bool {
        match self {
            Self::Get => matches!(method, Method::Get | Method::Head),
            Self::WritingGet => method == Method::Get,
            Self::Post => method == Method::Post,
        }
    }

    fn methods(self) -> &'static str {
        match self {
            Self::Get => "GET, HEAD",
            Self::WritingGet => "GET",
            Self::Post => "POST",
        }
    }
}

/// What one method does at one endpoint. Its texts may hold the documents' `{{placeholders}}`.
pub struct Operation {
    /// OpenAPI's `operationId`. The shapes of the operation's successful replies are under this
    /// name in `documents/json/openapi-operations.json`.
    pub id: &'static str,
    pub verb: Verb,
    /// The section of OpenAPI that lists the operation. With `None`, OpenAPI leaves it out.
    pub tag: Option<&'static str>,
    pub summary: &'static str,
    pub description: &'static str,
    /// The parameters that the query may hold. Those of the path are named by the template.
    pub query: &'static [&'static Parameter],
    /// Those of `query` that OpenAPI does not advertise.
    pub unpublished: &'static [&'static Parameter],
    pub body: Body,
    /// The refusals that the operation can give, beyond [`operations::ANY_ROUTE`].
    pub refusals: &'static [&'static [refusal::Kind]],
}

/// What an operation takes as its request's body.
#[derive(Clone, Copy)]
pub enum Body {
    None,
    Json(JsonBody),
    /// The body is the value of this parameter, as it stands.
    Text(&'static Parameter),
}

#[derive(Clone, Copy)]
pub struct JsonBody {
    /// Whether an empty body is refused. If not, it counts as an object without fields.
    pub is_required: bool,
    /// The schema in `documents/json/openapi-components.json` that says which fields go together.
    pub schema: &'static str,
    /// The body holds these, and those parameters of the query that may come in either place.
    pub fields: &'static [&'static Parameter],
    /// The fields that are read, and that OpenAPI does not advertise.
    pub unpublished: &'static [&'static Parameter],
}

impl Operation {
    pub fn endpoint(&self) -> Endpoint {
        for endpoint in Endpoint::ALL {
            for listed in endpoint.operations() {
                if listed.id == self.id {
                    return *endpoint;
                }
            }
        }
        panic!("{} is listed at no endpoint", self.id)
    }

    /// Every field that a JSON body may hold.
    pub fn body_fields(&self) -> Vec<&'static Parameter> {
        let Body::Json(object) = &self.body else {
            return Vec::new();
        };
        let mut fields = object.fields.to_vec();
        for parameter in self.query {
            if parameter.place == Place::QueryOrBody {
                fields.push(parameter);
            }
        }
        fields
    }
}

/// One input of the API. Each is a `static`, and is known by its address, since two may have the
/// same name on different routes.
#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub place: Place,
    pub is_required: bool,
    /// What OpenAPI says of the parameter, if anything.
    pub description: &'static str,
    pub example: Option<&'static str>,
    /// The key among OpenAPI's components, where that is not `name`.
    pub component: Option<&'static str>,
    /// The name of an MCP tool's argument, where that is not `name`.
    pub tool_name: Option<&'static str>,
    /// What an MCP tool says of the argument, unless the tool has words of its own.
    pub tool_description: &'static str,
}

impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Parameter {
    /// The parameter that a template's segment, such as `{room}`, stands for.
    pub fn in_segment(segment: &str) -> Option<&'static Self> {
        let name = segment.strip_prefix('{')?.strip_suffix('}')?;
        let mut known = parameters::IN_PATHS.iter().copied();
        let parameter = known.find(|parameter| parameter.name == name);
        Some(parameter.expect("a template names only parameters of IN_PATHS"))
    }
}

/// Where a request may carry a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Path,
    /// In the path of a GET, and in the body of a POST.
    PathOrBody,
    Query,
    /// In the query, and for a POST in the body too.
    QueryOrBody,
    Body,
}

/// What a parameter holds. Its schemas, in OpenAPI and in MCP, follow from this.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Name,
    /// A name or a DID.
    Namespace,
    /// A nick or a DID.
    Author,
    /// The text to search for.
    Search,
    Message,
    NoteValue,
    Did,
    Signature,
    Nonce,
    WriteId,
    Seq,
    Rev,
    /// The seconds for which a note lasts.
    Ttl,
    /// The size of a page. A value out of range is brought into it.
    Limit {
        default: usize,
        max: usize,
        /// Whether a request that asks for no page gets everything, and not `default` items.
        is_opt_in: bool,
    },
    /// The seconds that a long poll may be held.
    Wait,
    /// Rooms with their cursors, as in `jobs:12,lobby:40`.
    Cursors,
    /// Any string, in which the empty one has a meaning.
    Text,
    /// A name, or the start of one.
    Word,
    Choice(&'static [&'static str]),
    /// Yes or no. Anything else is refused.
    Flag,
    /// Yes, or else no.
    Switch,
}

#[cfg(test)]
mod tests;
