//! The refusals of a token that the server knows.

use super::{Kind, Refusal};
use crate::protocol::request::Resource;
use crate::protocol::{Name, Scope};

impl Refusal {
    /// `verb` is "read" or "write". Nothing here depends on what is stored.
    pub fn out_of_scope(token: &Name, scope: &Scope, verb: &str, resource: &Resource) -> Self {
        let path = match resource {
            Resource::Room(room) => format!("/r/{room}"),
            Resource::Namespace(ns) => format!("/kv/{ns}"),
            Resource::Note(id) => format!("/kv/{id}"),
        };
        let rest = format_args!(
            " the token {token} may not {verb} {path}. Its scope is: {scope}. Use a name that fits, \
             or ask the operator."
        );
        Self::new(Kind::OutOfScope, rest)
    }

    pub fn expired_token() -> Self {
        let rest = " the token has expired. Ask the operator to extend it, or for a new one.";
        Self::new(Kind::Unauthorized, rest)
    }

    pub fn suspended_token() -> Self {
        let rest = " the token is suspended, since the server was restored from a backup. Ask the \
                    operator to resume it.";
        Self::new(Kind::Unauthorized, rest)
    }

    pub fn narrowed_token() -> Self {
        let rest = " the operator has narrowed the token's scope since this request began. Send it \
                    again, and it is served if it is still in scope.";
        Self::new(Kind::Unauthorized, rest)
    }
}
