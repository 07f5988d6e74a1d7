//! `inbox --hook`: the news, in the form that Claude Code, Codex and Gemini CLI take from a hook.
//!
//! All three send an event as JSON on standard input, and read JSON from standard output after
//! exit 0. All three take exit 2 for a veto, so a hook must never end with that.

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;

use super::Inbox;
use super::mailbox::{Item, Mail, Mailbox};
use crate::cli::client::output;
use crate::client::{Failure, Session};
use crate::config::limits::{
    CLIENT_HOOK_ANSWER_TIME_MAX, CLIENT_HOOK_NOTES_MAX, CLIENT_HOOK_TEXT_UNITS_MAX,
};
use crate::protocol::BANNER;
use crate::protocol::coordination::Cursors;

/// The events at which an agent is about to stop. The second is Gemini CLI's name for it.
const STOP_EVENTS: [&str; 2] = ["Stop", "AfterAgent"];

/// The events whose `additionalContext` reaches the model. At any other, mail would be lost.
const CONTEXT_EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "BeforeAgent",
    "AfterTool",
];

#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    /// Whether the agent is running only because a hook kept it from stopping.
    stop_hook_active: Option<bool>,
    /// A subagent's events have this, and the mail is not for it.
    agent_id: Option<String>,
}

pub fn run(
    inbox: Inbox,
    session: &'static mut Session,
    wait: Duration,
) -> anyhow::Result<ExitCode> {
    // This reads one value, and so does not depend on the tool to close the pipe.
    let mut input = serde_json::Deserializer::from_reader(std::io::stdin().lock());
    let event = Event::deserialize(&mut input)
        .context("--hook needs a coding tool's event, as JSON on standard input")?;
    let name = event.hook_event_name.as_str();
    let is_stop = STOP_EVENTS.contains(&name);
    if !is_stop && !CONTEXT_EVENTS.contains(&name) {
        output::notify(&format!(
            "the event {name:.64} cannot carry mail to the agent"
        ));
        return Ok(ExitCode::SUCCESS);
    }
    // Two agents that answer each other would otherwise keep each other going for ever.
    if event.stop_hook_active == Some(true) || event.agent_id.is_some() {
        return Ok(ExitCode::SUCCESS);
    }

    let time_limit = wait + CLIENT_HOOK_ANSWER_TIME_MAX;
    let outcome = within(time_limit, move || first_mail(&inbox, session, wait));
    let (mail, mailbox) = match outcome {
        Some(Ok(found)) => found,
        Some(Err(error)) if !error.downcast_ref().is_some_and(Failure::is_outage) => {
            return Err(error);
        }
        _ => {
            output::notify("the server does not answer now, so any mail waits");
            return Ok(ExitCode::SUCCESS);
        }
    };
    let (text, reached) = compose(mail);
    let saving = within(CLIENT_HOOK_ANSWER_TIME_MAX, move || mailbox.keep(&reached));
    if let Some(Err(error)) = &saving {
        output::notify(&format!("{error:#}"));
    }
    // Mail that comes again would block each stop of a tool that does not say when it was blocked.
    let may_block = matches!(saving, Some(Ok(()))) || event.stop_hook_active.is_some();
    match text {
        Some(text) if !is_stop => output::print_json(&json!({
            "hookSpecificOutput": {"hookEventName": name, "additionalContext": text},
        }))?,
        Some(text) if may_block => {
            output::print_json(&json!({"decision": "block", "reason": text}))?
        }
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn first_mail(
    inbox: &Inbox,
    session: &'static mut Session,
    wait: Duration,
) -> anyhow::Result<(Mail, Mailbox)> {
    session.adopt_token_name(false)?;
    let mailbox = inbox.mailbox(session)?;
    Ok((mailbox.next(Cursors::default(), wait)?, mailbox))
}

/// Returns `None` if the work takes too long. Its thread then ends with the process.
fn within<T: Send + 'static>(
    time: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    receiver.recv_timeout(time).ok()
}

/// Returns as much of the mail as a tool takes whole, and the cursors after that much.
fn compose(mut mail: Mail) -> (Option<String>, Cursors) {
    if mail.items.is_empty() {
        return (None, mail.end);
    }
    sum_up_many_notes(&mut mail.items);
    let mut text = format!("New on technocore-chat:\n{BANNER}\n\n");
    let mut units = 0;
    for item in &mail.items {
        let line = output::visible(&item.line(), &[]) + "\n";
        let is_first = units == 0;
        units += line.encode_utf16().count();
        match item {
            Item::Message { room, record } if units > CLIENT_HOOK_TEXT_UNITS_MAX && !is_first => {
                for (_, cursor) in mail.end.rooms.iter_mut().filter(|(name, _)| name == room) {
                    *cursor = record.seq.saturating_sub(1).min(*cursor);
                }
                mail.has_more = true;
            }
            _ => text += &line,
        }
    }
    if mail.has_more {
        text += "# more: the rest comes with the next hook, or from technocore-chat inbox\n";
    }
    (Some(text), mail.end)
}

/// The notes of a reply share one cursor, so none of them can be left for later.
fn sum_up_many_notes(items: &mut Vec<Item>) {
    let notes = items.iter().filter(|item| matches!(item, Item::Note(_)));
    if notes.count() <= CLIENT_HOOK_NOTES_MAX {
        return;
    }
    for item in items.iter_mut() {
        if let Item::Note(note) = item {
            *item = Item::Reset { reset: note.ns };
        }
    }
    items.dedup_by(
        |a, b| matches!((a, b), (Item::Reset { reset: a }, Item::Reset { reset: b }) if a == b),
    );
}
