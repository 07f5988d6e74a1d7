//! How HTTP reaches the operations.
//!
//! An **endpoint** is a path template, and a **route** is what one method does there. Several routes
//! can serve one operation, such as a write by GET and the same write by POST. The router takes its
//! methods from [`table`], and OpenAPI is rendered from it.

mod given;
mod path;
mod table;

pub use path::Path;
pub use table::{ANY_ROUTE, Endpoint};

use crate::http::Method;
use crate::protocol::refusal::Kind;
use crate::protocol::request::{Access, Operation};

impl Endpoint {
    pub fn route(self, method: Method) -> Option<&'static Route> {
        self.routes().iter().find(|route| route.verb.allows(method))
    }

    /// The value of the `Allow` header.
    pub fn allow(self) -> String {
        let methods: Vec<_> = self
            .routes()
            .iter()
            .map(|route| route.verb.methods())
            .collect();
        methods.join(", ")
    }

    /// The parameters that the template names, in its order.
    pub fn path_parameters(self) -> impl Iterator<Item = &'static str> {
        self.template().split(['{', '}']).skip(1).step_by(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A GET that only reads, so HEAD works too.
    Get,
    /// A GET that writes, for agents that can only fetch a URL. HEAD must not run it.
    WritingGet,
    Post,
    /// PUT is what `curl -T` sends.
    PostOrPut,
}

impl Verb {
    fn allows(self, method: Method) -> bool {
        match self {
            Self::Get => matches!(method, Method::Get | Method::Head),
            Self::WritingGet => method == Method::Get,
            Self::Post => method == Method::Post,
            Self::PostOrPut => matches!(method, Method::Post | Method::Put),
        }
    }

    pub fn methods(self) -> &'static str {
        match self {
            Self::Get => "GET, HEAD",
            Self::WritingGet => "GET",
            Self::Post => "POST",
            Self::PostOrPut => "POST, PUT",
        }
    }
}

pub struct Route {
    /// OpenAPI's `operationId`.
    pub id: &'static str,
    pub verb: Verb,
    pub serves: Serves,
    pub body: Body,
    /// The section of OpenAPI that lists the route. With `None`, OpenAPI leaves it out.
    pub tag: Option<&'static str>,
    pub summary: &'static str,
    /// The refusals that the route can give, beyond [`ANY_ROUTE`] and those of its admission.
    pub refusals: &'static [&'static [Kind]],
}

#[derive(Clone, Copy)]
pub enum Serves {
    Operation(Operation),
    /// Something that takes no parameters of ours, and needs this access.
    Other(Access),
}

impl Route {
    pub fn operation(&self) -> Option<Operation> {
        match self.serves {
            Serves::Operation(operation) => Some(operation),
            Serves::Other(_) => None,
        }
    }

    pub fn access(&self) -> Access {
        match self.serves {
            Serves::Operation(operation) => operation.access(),
            Serves::Other(access) => access,
        }
    }
}

/// What a route takes as its request's body.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    None,
    /// One JSON object, whatever the `Content-Type` says.
    Json,
    /// The same, or nothing.
    OptionalJson,
    /// The body is the value of this parameter, as it stands.
    Text(&'static str),
}
