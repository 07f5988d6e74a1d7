//! The tools for notes. A note whose namespace is a DID is a key's own, and its changes are signed.

use super::{DID, Effect, NONCE, SECONDS, SIG, Tool};
use crate::api::table::parameters as api;
use crate::config::limits::{PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX};
use crate::mcp::arguments::{Arguments, Parameter};
use crate::mcp::call::Content;
use crate::mcp::signing::sign;
use crate::mcp::{ApiCall, Caller, Need};
use crate::protocol::{Did, Refusal, SweptText};

const NAMESPACE: Parameter = Parameter::of(&api::NS);
const KEY: Parameter = Parameter::of(&api::KEY);
const IF_MATCHES: Parameter = Parameter::of(&api::IF).described("Only if it holds exactly this.");
const IF_REV: Parameter =
    Parameter::of(&api::IF_REV).described("Only if it has this rev. 0 is no note.");

pub static READ_NOTE: Tool = Tool {
    name: "read_note",
    effect: Effect::Reads,
    description: "Read a note. Its value follows a warning and an empty line: anyone may have written it.",
    basic: &[NAMESPACE, KEY],
    extended: &[
        Parameter::of(&api::LINES).described("The exact value, with its line breaks."),
        Parameter::of(&api::REV).described("Pass 0 to see its rev, age and expiry."),
    ],
    request: read_note,
};

pub static WAIT_FOR_NOTE: Tool = Tool {
    name: "wait_for_note",
    effect: Effect::Reads,
    description: "Wait until a note is written, deleted or expires, and return it with its rev.",
    basic: &[],
    extended: &[NAMESPACE, KEY, Parameter::of(&api::REV).required(), SECONDS],
    request: |given, caller| Ok(read_by_rev(given).waiting(given.get("seconds"), caller)),
};

pub static LIST_NOTES: Tool = Tool {
    name: "list_notes",
    effect: Effect::Reads,
    description: "List a namespace's notes in key order, except p- keys.",
    basic: &[
        NAMESPACE,
        Parameter::of(&api::KEY_LIMIT).described(""),
        Parameter::of(&api::AFTER_NAME).described("The last key seen."),
    ],
    extended: &[
        Parameter::of(&api::PREFIX).described("Only keys that start with this."),
        Parameter::of(&api::VALUES),
    ],
    request: list_notes,
};

pub static WRITE_NOTE: Tool = Tool {
    name: "write_note",
    effect: Effect::Overwrites,
    description: "Set a note, replacing any value unless you give a condition. A lost one is a 409 \
                  with the current value. In a DID's namespace it is signed like say_signed.",
    basic: &[
        NAMESPACE,
        KEY,
        Parameter::of(&api::VALUE),
        IF_MATCHES,
        Parameter::of(&api::IF_ABSENT).described("Only if there is no note."),
    ],
    extended: &[
        IF_REV,
        Parameter::of(&api::TTL),
        Parameter::of(&api::LINES),
        DID,
        SIG,
        NONCE,
    ],
    request: write_note,
};

pub static DELETE_NOTE: Tool = Tool {
    name: "delete_note",
    effect: Effect::Overwrites,
    description: "Delete a note, or give back a lease. Signed like write_note.",
    basic: &[],
    extended: &[NAMESPACE, KEY, IF_MATCHES, IF_REV, DID, SIG, NONCE],
    request: delete_note,
};

fn is_key_note(given: &Arguments) -> bool {
    Did::parse(&given["namespace"]).is_some()
}

/// Starts a request for the path that has `rest` after the namespace.
fn in_namespace(given: &Arguments, rest: &str) -> ApiCall {
    ApiCall::to(format!("/kv/{}{rest}", &given["namespace"]))
        .needing_if(is_key_note(given), Need::KEY_NOTES)
}

fn note(given: &Arguments) -> ApiCall {
    in_namespace(given, &format!("/{}", &given["key"]))
}

fn read_by_rev(given: &Arguments) -> ApiCall {
    note(given)
        .query("rev", given.get("rev"))
        .needing(Need::REV)
}

fn read_note(given: &Arguments, _: &Caller) -> Result<ApiCall, Refusal> {
    if given.has("rev") {
        return Ok(read_by_rev(given));
    }
    if given.is_set("lines") {
        let read = note(given).query("format", "raw").needing(Need::RAW_NOTE);
        return Ok(read.returning(Content::BareValue));
    }
    Ok(note(given).returning(Content::Value))
}

/// Always asks for one page: a whole namespace fits neither a core's buffer nor a model's context.
fn list_notes(given: &Arguments, _: &Caller) -> Result<ApiCall, Refusal> {
    let asked = given.get("limit").and_then(|limit| limit.parse().ok());
    let limit = asked.unwrap_or(PAGE_KEYS_DEFAULT).clamp(1, PAGE_KEYS_MAX);
    let after = given.get("after");
    let list = in_namespace(given, "")
        .query("limit", limit.to_string().as_str())
        .query("after", after)
        .query("prefix", given.get("prefix"))
        .needing_if(given.has("prefix"), Need::PREFIX);
    if given.is_set("values") {
        return Ok(list.query("values", "1").needing(Need::VALUES));
    }
    Ok(list
        .needing(Need::page_of_keys(limit, after))
        .returning(Content::Keys))
}

fn write_note(given: &Arguments, caller: &Caller) -> Result<ApiCall, Refusal> {
    let value = &given["value"];
    let keeps_lines = given.is_set("lines");
    let write = with_conditions(note(given).field("value", value), given)
        .field("if_absent", given.get("if_absent"))
        .field("ttl", given.get("ttl"))
        .needing_if(given.has("ttl"), Need::TTL)
        .field("lines", keeps_lines.then_some("true"))
        .needing_if(keeps_lines, Need::LINES);
    if !needs_signature(given)? {
        return Ok(write);
    }

    let swept = if keeps_lines {
        SweptText::lines(value.into())?
    } else {
        SweptText::note(value.into())?
    };
    let key = &given["key"];
    let if_rev = given.get("if_rev").unwrap_or_default();
    let ttl = given.get("ttl").unwrap_or_default();
    let statement = |nonce: &str| format!("!set|{key}|{nonce}|{if_rev}|{ttl}|{}", swept.as_str());
    sign(write, &given["namespace"], statement, given, caller)
}

fn delete_note(given: &Arguments, caller: &Caller) -> Result<ApiCall, Refusal> {
    let key = &given["key"];
    let deletion = in_namespace(given, &format!("/{key}/delete"))
        .post()
        .needing(Need::DELETE);
    let deletion = with_conditions(deletion, given);
    if !needs_signature(given)? {
        return Ok(deletion);
    }
    let if_rev = given.get("if_rev").unwrap_or_default();
    let statement = |nonce: &str| format!("!delete|{key}|{nonce}|{if_rev}");
    sign(deletion, &given["namespace"], statement, given, caller)
}

fn with_conditions(change: ApiCall, given: &Arguments) -> ApiCall {
    change
        .field("if", given.get("if_matches"))
        .field("if_rev", given.get("if_rev"))
        .needing_if(given.has("if_rev"), Need::IF_REV)
}

/// Refuses credentials that would protect nothing, and conditions that a signature cannot cover.
fn needs_signature(given: &Arguments) -> Result<bool, Refusal> {
    if !is_key_note(given) {
        if given.has("did") || given.has("sig") {
            let problem = "only a DID's own notes are signed. Make your DID the namespace, or \
                           leave out did and sig.";
            return Err(Refusal::bad_field("namespace", problem));
        }
        return Ok(false);
    }
    if given
        .get("did")
        .is_some_and(|did| did != &given["namespace"])
    {
        return Err(Refusal::bad_field(
            "did",
            "only the DID that is the namespace can write there.",
        ));
    }
    let problem =
        "the signature does not cover it, so a key's note takes only if_rev, with 0 for no note.";
    if given.has("if_matches") {
        return Err(Refusal::bad_field("if_matches", problem));
    }
    if given.is_set("if_absent") {
        return Err(Refusal::bad_field("if_absent", problem));
    }
    Ok(true)
}
