//! `say`, `set` and `delete`. Each makes the request of an MCP tool, and so signs as that does.

use std::io::Read;

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::{output, parse_note, parse_room};
use crate::client::{Failure, Repeat, Session};
use crate::config::limits::BODY_BYTES_MAX;
use crate::mcp::{Need, tools};
use crate::protocol::{Name, NoteId, Policy, Rev, SweptText};

#[derive(Args)]
pub struct Say {
    #[arg(value_parser = parse_room)]
    room: Name,
    /// The message, or - for standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
}

#[derive(Args)]
pub struct Set {
    #[arg(value_name = "NS/KEY", value_parser = parse_note)]
    note: NoteId,
    /// The value, or - for standard input
    #[arg(allow_hyphen_values = true)]
    value: String,
    /// Let the note expire after this many seconds
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<u64>,
    /// Only if there is no note
    #[arg(long, conflicts_with_all = ["if_matches", "if_rev"])]
    if_absent: bool,
    #[command(flatten)]
    condition: Condition,
}

#[derive(Args)]
pub struct Delete {
    #[arg(value_name = "NS/KEY", value_parser = parse_note)]
    note: NoteId,
    #[command(flatten)]
    condition: Condition,
}

#[derive(Args)]
#[group(multiple = false)]
struct Condition {
    /// Only if the note holds exactly this
    #[arg(long = "if", value_name = "VALUE", allow_hyphen_values = true)]
    if_matches: Option<String>,
    /// Only if the note has this rev; 0 is no note
    #[arg(long, value_name = "N")]
    if_rev: Option<Rev>,
}

impl Say {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let given = text_or_stdin(self.text)?;
        let text = SweptText::message(given.trim().into()).map_err(Failure::from)?;
        let tool = match session.did() {
            Some(_) => &tools::SAY_SIGNED,
            None => &tools::SAY,
        };
        // An instance that ignores ids would store a second try too.
        let repeat = if session.has(Need::WRITE_ID.extension)? {
            Repeat::Safe
        } else {
            Repeat::Unsafe
        };
        let arguments =
            json!({"room": self.room, "text": text.as_str(), "id": random_id(), "ack": true});
        let receipt = session.write(tool, arguments, repeat)?;

        if text.losses().line_break {
            output::notify(
                "a message is one line, so its line breaks became spaces. `set` keeps them",
            );
        } else if text.as_str() != given.trim() {
            output::notify("control and invisible characters became spaces");
        }
        // An instance without `ack` answers with the room, whose range ends at the new message.
        let heading = receipt.lines().next().unwrap_or_default();
        match heading
            .strip_prefix("# room ")
            .and_then(|rest| rest.rsplit_once(".."))
        {
            Some((_, seq)) => print_receipt(&format!("ok {} seq {seq}", self.room)),
            None => print_receipt(&receipt),
        }
    }
}

impl Set {
    pub fn run(mut self, session: &Session) -> anyhow::Result<()> {
        let given = text_or_stdin(self.value)?;
        let value = SweptText::lines(given.as_str().into()).map_err(Failure::from)?;
        // A signature covers no other condition, and this one means the same.
        if self.if_absent && self.note.policy() == Policy::Key {
            self.if_absent = false;
            self.condition.if_rev = Some(0);
        }
        let mut arguments = self.condition.arguments(&self.note, session)?;
        arguments["value"] = value.as_str().into();
        arguments["ttl"] = self.ttl.into();
        arguments["if_absent"] = self.if_absent.then_some(true).into();
        // An instance without `lines` can still store a value that is one trimmed line.
        let is_one_line = SweptText::sweep(value.as_str().into()) == value.as_str();
        arguments["lines"] = (!is_one_line || session.has(Need::LINES.extension)?).into();

        let repeat = if self.if_absent {
            Repeat::Unsafe
        } else {
            self.condition.repeat()
        };
        let receipt = session.write(&tools::WRITE_NOTE, arguments, repeat)?;
        if value.as_str() != given {
            output::notify(
                "control and invisible characters, other than LF, CR and TAB, became spaces",
            );
        }
        print_receipt(&receipt)
    }
}

impl Delete {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let arguments = self.condition.arguments(&self.note, session)?;
        let receipt = session.write(&tools::DELETE_NOTE, arguments, self.condition.repeat())?;
        print_receipt(&receipt)
    }
}

impl Condition {
    /// Returns the arguments that name the note and the condition, if the session may change it.
    fn arguments(&self, note: &NoteId, session: &Session) -> anyhow::Result<Value> {
        let is_own = session.did().is_some_and(|did| did == note.ns.as_str());
        ensure!(
            note.policy() != Policy::Key || is_own,
            "only the key of {} can change its notes, and TECHNOCORE_SIGNING_KEY does not hold it",
            note.ns
        );
        ensure!(
            note.policy() != Policy::Key || self.if_matches.is_none(),
            "a signature does not cover --if, so a key's note takes only --if-rev or --if-absent"
        );
        Ok(
            json!({"namespace": note.ns, "key": note.key, "if_matches": self.if_matches, "if_rev": self.if_rev}),
        )
    }

    /// A second try would lose its condition to the first, and report a stored write as lost.
    fn repeat(&self) -> Repeat {
        if self.if_matches.is_some() || self.if_rev.is_some() {
            return Repeat::Unsafe;
        }
        Repeat::Safe
    }
}

fn text_or_stdin(argument: String) -> anyhow::Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let mut stdin = std::io::stdin().take(BODY_BYTES_MAX as u64 + 1);
    stdin
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(
        bytes.len() <= BODY_BYTES_MAX,
        "standard input is longer than any message or note can be. Split it over several writes"
    );
    let text = str::from_utf8(&bytes)
        .context("standard input must be UTF-8. Send binary data as base64")?;
    // A byte order mark says how a file is encoded, and is no part of its text.
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned())
}

fn random_id() -> String {
    let random = getrandom::u64().expect("the kernel gives random bytes");
    format!("{random:016x}")
}

/// Prints the line that says what was stored and the rev, and passes on any warning.
fn print_receipt(receipt: &str) -> anyhow::Result<()> {
    ensure!(
        receipt.starts_with("ok "),
        "the reply is not a receipt. Check TECHNOCORE_URL"
    );
    for line in receipt.lines() {
        if line.starts_with("ok ") || line.starts_with("# rev ") {
            output::print_line(line)?;
        } else if let Some(warning) = line.strip_prefix("# warning: ") {
            output::notify(warning);
        }
    }
    Ok(())
}
