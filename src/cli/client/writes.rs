//! `say`, `set` and `delete`.

use std::io::Read;

use anyhow::{Context, ensure};
use clap::Args;

use super::{output, parse_note, parse_room};
use crate::client::{Failure, Repeat, Session, nick_for_retries};
use crate::config::limits::NOTE_BYTES_MAX;
use crate::protocol::reply::{Reply, TextView};
use crate::protocol::request::{
    self, Conditions, DeleteNote, LenientFlag, OperationRequest, SetNote, Signer, StrictNumber,
    Text,
};
use crate::protocol::{Name, NoteId, Policy, Rev, Style, SweptText, looks_like_utf_16};

#[derive(Args)]
pub struct Say {
    #[arg(value_parser = parse_room)]
    room: Name,
    /// The message, or - for standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Store the message once, though the command is run again within ten minutes
    #[arg(long)]
    id: Option<String>,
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
    /// Only if no other note there has any of the paths that the value lists
    #[arg(long, requires = "ttl", conflicts_with_all = ["if_absent", "if_matches", "if_rev"])]
    if_free: bool,
    #[command(flatten)]
    condition: ConditionOptions,
}

#[derive(Args)]
pub struct Delete {
    #[arg(value_name = "NS/KEY", value_parser = parse_note)]
    note: NoteId,
    #[command(flatten)]
    condition: ConditionOptions,
}

#[derive(Args)]
#[group(multiple = false)]
struct ConditionOptions {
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
        // A byte order mark says how a file is encoded, and is no part of a message.
        let given = given.trim_start_matches('\u{feff}').trim();
        let text = SweptText::message(given.into()).map_err(Failure::from)?;
        let key = session.identity.key.as_ref();
        let mut say = request::Say::with(&[("room", self.room.as_str()), ("text", text.as_str())])
            .map_err(Failure::from)?;
        if key.is_none() {
            let nick = match self.id {
                Some(_) if session.identity.is_anonymous => {
                    nick_for_retries(self.room.as_str(), text.as_str())
                }
                _ => session.identity.nick,
            };
            say.from = nick.as_str().into();
        }
        // The original has neither, so it must not be sent a second try.
        say.ack = LenientFlag(session.has("ack")?);
        say.id = match self.id {
            Some(id) => Some(id.into()),
            None => session.has("write-id")?.then(|| random_id().into()),
        };
        let repeat = if say.id.is_some() {
            Repeat::Safe
        } else {
            Repeat::Unsafe
        };
        let receipt = session.write(say, key, repeat)?.content;

        if text.losses().line_break {
            output::notify(
                "a message is one line, so its line breaks became spaces. `set` keeps them",
            );
        } else if text.as_str() != given {
            output::notify("control and invisible characters became spaces");
        }
        if receipt.already_stored {
            output::notify("the message was already stored");
        }
        if let Some(seconds) = receipt.expires_in_seconds {
            output::notify(&format!(
                "the room is ephemeral, so the message goes in {seconds}s"
            ));
        }
        let record = receipt.posted.0;
        Ok(output::print_line(&format!(
            "ok {} seq {} {}",
            self.room, record.seq, record.ts
        ))?)
    }
}

impl Set {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let NoteId { ns, key } = &self.note;
        let value = text_or_stdin(self.value)?;
        let signer = self.condition.signer(&self.note, session)?;
        let mut set = SetNote::with(&[
            ("ns", ns.as_str()),
            ("key", key.as_str()),
            ("value", &value),
        ])
        .map_err(Failure::from)?;
        set.conditions = self.condition.conditions();
        match (self.if_absent, signer) {
            (false, _) => {}
            (true, None) => set.conditions.if_absent = true,
            // A signature covers no other condition, and this one means the same.
            (true, Some(_)) => set.conditions.if_rev = Some(0.into()),
        }
        set.ttl = self.ttl.map(StrictNumber::from);
        // The original has no `lines`, and can still store a value that is one trimmed line.
        set.lines =
            SweptText::sweep(value.as_str().into()) != value || session.has("note-lines")?;
        if self.if_free {
            set.if_free = true;
            // With `lines`, a space is a part of a path.
            set.lines = value.contains('\n');
        }
        let repeat = repeat_under(&set.conditions);
        print_receipt(session.write(set, signer, repeat)?)
    }
}

impl Delete {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let NoteId { ns, key } = &self.note;
        let signer = self.condition.signer(&self.note, session)?;
        let mut deletion = DeleteNote::with(&[("ns", ns.as_str()), ("key", key.as_str())])
            .map_err(Failure::from)?;
        deletion.conditions = self.condition.conditions();
        let repeat = repeat_under(&deletion.conditions);
        print_receipt(session.write(deletion, signer, repeat)?)
    }
}

impl ConditionOptions {
    fn conditions(&self) -> Conditions<'_> {
        Conditions {
            holds: self.if_matches.as_deref().map(Text::from),
            if_rev: self.if_rev.map(StrictNumber::from),
            ..Conditions::default()
        }
    }

    /// Returns the session's key if the note is that key's own, and fails if it is another's.
    fn signer<'s>(
        &self,
        note: &NoteId,
        session: &'s Session,
    ) -> anyhow::Result<Option<&'s Signer>> {
        if note.policy() != Policy::Key {
            return Ok(None);
        }
        let key = session
            .identity
            .key
            .as_ref()
            .filter(|key| key.did.as_str() == note.ns.as_str());
        ensure!(
            key.is_some(),
            "only the key of {} can change its notes, and TECHNOCORE_SIGNING_KEY does not hold it",
            note.ns
        );
        ensure!(
            self.if_matches.is_none(),
            "a signature does not cover --if, so a key's note takes only --if-rev or --if-absent"
        );
        Ok(key)
    }
}

/// A second try would lose its condition to the first, and report a stored write as lost.
fn repeat_under(conditions: &Conditions<'_>) -> Repeat {
    if conditions.holds.is_some() || conditions.if_absent || conditions.if_rev.is_some() {
        return Repeat::Unsafe;
    }
    Repeat::Safe
}

fn text_or_stdin(argument: String) -> anyhow::Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let mut stdin = std::io::stdin().take(NOTE_BYTES_MAX as u64 + 1);
    stdin
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(
        bytes.len() <= NOTE_BYTES_MAX,
        "standard input is longer than any message or note can be. Split it over several writes"
    );
    ensure!(
        !looks_like_utf_16(&bytes),
        "standard input looks like UTF-16. Save it as UTF-8"
    );
    String::from_utf8(bytes)
        .ok()
        .context("standard input must be UTF-8. Send binary data as base64")
}

fn random_id() -> String {
    let random = getrandom::u64().expect("the kernel gives random bytes");
    format!("{random:016x}")
}

fn print_receipt(receipt: Reply<impl TextView>) -> anyhow::Result<()> {
    for warning in &receipt.warnings {
        output::notify(warning.words(Style::Urls));
    }
    Ok(output::print_view(&receipt.content)?)
}
