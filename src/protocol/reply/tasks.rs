//! The reply of `/take`.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units::period;
use super::{Destination, Hint, NoteState, TextView, push_all};
use crate::config::limits::{NAME_BYTES_MAX, TASK_NEEDS_BYTES_MAX};
use crate::protocol::coordination::{Obstacle, TASK_KEY_BYTES_MAX, hold_key};
use crate::protocol::{BANNER, Name, NoteId, Style};

/// The task that the nick now holds, if any, and how many others cannot be taken.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Assignment<'a> {
    /// To finish it, write `done` with its `rev` as `if_rev`. `expires_in_seconds` is that of the hold.
    pub task: Option<NoteState<'a>>,
    /// This counts your own task too.
    pub held: usize,
    pub blocked: usize,
    /// With no task: the first few that are blocked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_tasks: Vec<BlockedTask>,
    /// With a task: who holds it, and the request that renews the hold.
    #[serde(skip)]
    pub holder: Option<(Name, Hint)>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct BlockedTask {
    pub key: Name,
    /// What it waits for, in words.
    pub reason: String,
}

impl BlockedTask {
    pub fn new(key: Name, obstacle: &Obstacle) -> Self {
        let reason = match obstacle {
            Obstacle::Needs(needs) => {
                let needs: Vec<_> = needs.iter().map(|need| describe_need(need)).collect();
                format!("needs {}", needs.join(", "))
            }
            Obstacle::TooManyNeeds => format!("its needs take over {TASK_NEEDS_BYTES_MAX} bytes"),
            Obstacle::UnusableKey if key.as_str().len() > TASK_KEY_BYTES_MAX => {
                format!("its key has over {TASK_KEY_BYTES_MAX} characters")
            }
            Obstacle::UnusableKey => format!("its hold, {key}-held, would be unlisted"),
            Obstacle::Unreadable => "its note is damaged".to_owned(),
        };
        Self { key, reason }
    }
}

/// These words stand under no banner, so they show a need only if it looks much like a key.
fn describe_need(need: &str) -> String {
    let is_harmless = need.len() <= NAME_BYTES_MAX
        && need
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    match Name::parse(need.as_bytes()) {
        Some(key) if key.is_listed() => need.to_owned(),
        Some(_) => format!("{need} (unlisted, so it never counts)"),
        None if is_harmless => format!("{need} (not a key)"),
        None => "(not a key)".to_owned(),
    }
}

impl TextView for Assignment<'_> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        let (Some(task), Some((nick, renewal))) = (&self.task, &self.holder) else {
            let _ = writeln!(
                out,
                "# no task  held {}  blocked {}",
                self.held, self.blocked
            );
            for BlockedTask { key, reason } in &self.blocked_tasks {
                let _ = writeln!(out, "# blocked: {key}  {reason}");
            }
            return;
        };
        let id = NoteId {
            ns: task.ns,
            key: task.key,
        };
        let lasts = period(task.expires_in_seconds.unwrap_or_default());
        let _ = writeln!(
            out,
            "# task {id}  rev {}  expires in {lasts}\n{BANNER}\n",
            task.rev
        );
        task.write_lines(out);

        push_all(out, ["\ndone: "]);
        Hint::from(Destination::Done(id))
            .number("if_rev", task.rev)
            .write_text(style, out);
        push_all(out, ["renew: "]);
        renewal.write_text(style, out);
        push_all(out, ["release: "]);
        let key = hold_key(&id.key).expect("a task that is taken has a hold");
        let release = Hint::from(Destination::Deletion(NoteId { key, ..id }));
        release.names("if", Some(nick)).write_text(style, out);
    }
}
