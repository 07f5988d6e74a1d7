//! The tools for notes. A note whose namespace is a DID is a key's own, and its changes are signed.

use serde_json::json;

use super::{DEFAULTS, Effect, Offers, Tool, own_argument, rename};
use crate::config::limits::PAGE_KEYS_DEFAULT;
use crate::mcp::arguments::Arguments;
use crate::mcp::call::{Caller, Content};
use crate::protocol::request::Operation;
use crate::protocol::{Did, Refusal};

pub static READ_NOTE: Tool = Tool {
    name: "read_note",
    description: "Read a note. Its value follows a warning and an empty line: anyone may have written it.",
    operation: Operation::ReadNote,
    offers: Offers::AllBut(&["wait"]),
    original: &["ns", "key"],
    adapt: |arguments| {
        arguments.push(own_argument(
            "lines",
            json!({"type": "boolean"}),
            "Add no newline to the value.",
        ));
    },
    prepare: |arguments, caller| {
        let is_exact = arguments.remove("lines").is_some();
        if arguments.has("rev") {
            return Ok(Content::View);
        }
        if !is_exact && !(caller.has_extension)("raw-note") {
            return Ok(Content::Value);
        }
        arguments.set("format", "raw");
        Ok(Content::BareValue { is_exact })
    },
    ..DEFAULTS
};

pub static WAIT_FOR_NOTE: Tool = Tool {
    name: "wait_for_note",
    description: "Wait until a note is written, deleted or expires, and return it with its rev.",
    operation: Operation::ReadNote,
    adapt: |arguments| {
        for argument in arguments.iter_mut().filter(|it| it.name == "rev") {
            argument.parameter.is_required = true;
        }
    },
    ..DEFAULTS
};

pub static LIST_NOTES: Tool = Tool {
    name: "list_notes",
    description: "List a namespace's notes in key order, except p- keys.",
    operation: Operation::ListNotes,
    original: &["ns", "limit", "after"],
    prepare: |arguments, caller| {
        // A whole namespace fits neither a core's buffer nor a model's context.
        if !arguments.has("limit") && (caller.has_extension)("list-paging") {
            arguments.set("limit", PAGE_KEYS_DEFAULT);
        }
        Ok(Content::Keys)
    },
    ..DEFAULTS
};

pub static WRITE_NOTE: Tool = Tool {
    name: "write_note",
    effect: Effect::Overwrites,
    description: "Set a note, replacing any value unless you give a condition. A lost one is a 409 \
                  with the current value. In a DID's namespace it is signed like say_signed.",
    operation: Operation::SetNote,
    original: &["ns", "key", "value", "if", "if_absent"],
    prepare: choose_signer,
    ..DEFAULTS
};

pub static DELETE_NOTE: Tool = Tool {
    name: "delete_note",
    effect: Effect::Overwrites,
    description: "Delete a note, or give back a lease. Signed like write_note.",
    operation: Operation::DeleteNote,
    offers: Offers::AllBut(&["if_absent"]),
    prepare: choose_signer,
    ..DEFAULTS
};

pub static TAKE_TASK: Tool = Tool {
    name: "take_task",
    effect: Effect::Adds,
    description: "Take a board's next task that is neither held nor blocked, or renew the one that you \
                  hold. Finish it with the result's done: call.",
    operation: Operation::Take,
    adapt: |arguments| {
        rename(arguments, "nick", "nick", "Else the configured one.");
        for argument in arguments.iter_mut().filter(|it| it.name == "nick") {
            argument.parameter.is_required = false;
        }
    },
    prepare: |arguments, caller| {
        if !arguments.has("nick") {
            // A nick that was new for each call would take one more task with each retry.
            let problem = "required. Send one that no other worker has, the same in each call.";
            let nick = caller
                .nick
                .ok_or_else(|| Refusal::bad_field("nick", problem))?;
            arguments.set("nick", nick);
        }
        Ok(Content::View)
    },
    ..DEFAULTS
};

/// Refuses credentials that would protect nothing, and conditions that a signature cannot cover.
fn choose_signer(arguments: &mut Arguments, _: &Caller) -> Result<Content, Refusal> {
    let Some(owner) = arguments.get("ns").and_then(Did::parse) else {
        if arguments.has("did") || arguments.has("sig") {
            let problem = "only a DID's own notes are signed. Make your DID the namespace, or leave out did and sig.";
            return Err(Refusal::bad_field("namespace", problem));
        }
        return Ok(Content::View);
    };
    if arguments
        .get("did")
        .is_some_and(|did| did != owner.as_str())
    {
        return Err(Refusal::bad_field(
            "did",
            "only the DID that is the namespace can write there.",
        ));
    }
    for (parameter, argument) in [("if", "if_matches"), ("if_absent", "if_absent")] {
        if arguments.has(parameter) {
            let problem = "the signature does not cover it, so a key's note takes only if_rev, with 0 for no note.";
            return Err(Refusal::bad_field(argument, problem));
        }
    }
    arguments.set("did", owner);
    Ok(Content::View)
}
