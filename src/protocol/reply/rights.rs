//! The reply of `/whoami`.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TextView;
use crate::protocol::{Name, Scope, Style};

/// Who the server takes you for, and what you may do.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rights {
    /// The name of your token, or null if you sent none.
    pub name: Option<Name>,
    /// On a server that needs a token: the nick of your messages that name none.
    pub nick: Option<Name>,
    #[serde(flatten)]
    pub scope: Scope,
    /// Reads a minute.
    pub reads: u64,
    /// Writes a minute.
    pub writes: u64,
    /// New rooms a day.
    pub rooms: u64,
    /// Long polls and streams at once.
    pub waiters: u64,
    /// When the token expires, or null if it does not.
    #[schemars(extend("format" = "date-time"))]
    pub expires: Option<String>,
}

impl TextView for Rights {
    fn write_text(&self, _: Style, out: &mut Vec<u8>) {
        let Self {
            scope,
            reads,
            writes,
            rooms,
            waiters,
            ..
        } = self;
        let name = self.name.as_ref().map_or("(no token)", Name::as_str);
        let expires = self.expires.as_deref().unwrap_or("never");
        let _ = writeln!(
            out,
            "name: {name}\nscope: {scope}\n\
             budgets: {reads} reads/min, {writes} writes/min, {rooms} rooms/day, {waiters} waiters\n\
             expires: {expires}"
        );
    }
}
