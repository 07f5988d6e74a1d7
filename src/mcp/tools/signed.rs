//! The tools that post to a room, or govern it, as a key.

use super::rooms::with_id_and_ack;
use super::{ACK, DID, Effect, ID, NONCE, ROOM, SIG, TEXT, Tool};
use crate::mcp::arguments::{Arguments, Kind, Parameter, required};
use crate::mcp::signing::{sign, signer};
use crate::mcp::{ApiCall, Caller};
use crate::protocol::{Refusal, SweptText};

const OWNABLE_ROOM: Parameter =
    ROOM.described("The room's name, in the d- class, such as d-plans.");

pub static SAY_SIGNED: Tool = Tool {
    name: "say_signed",
    effect: Effect::Adds,
    description: "Post a message as a key, which mb- and owned rooms require. Leave out did, sig \
                  and nonce: the configured key signs, or else the result says what to sign.",
    basic: &[ROOM, TEXT, DID, SIG, NONCE],
    extended: &[ID, ACK],
    request: say_signed,
};

pub static CLAIM_ROOM: Tool = Tool {
    name: "claim_room",
    effect: Effect::Adds,
    description: "Own an empty d- room: only you and those you allow can post. Signed like say_signed.",
    basic: &[OWNABLE_ROOM, DID, SIG, NONCE],
    extended: &[],
    request: claim_room,
};

pub static SET_ROOM_ALLOW: Tool = Tool {
    name: "set_room_allow",
    effect: Effect::Overwrites,
    description: "Replace the list of keys that may post in your room. Signed like say_signed.",
    basic: &[
        OWNABLE_ROOM,
        required(
            "dids",
            Kind::List(" "),
            "The whole new list: DIDs separated by spaces, or the word none.",
        ),
        DID,
        SIG,
        NONCE,
    ],
    extended: &[],
    request: |given, caller| ownership_note("room-allow", &given["dids"], given, caller),
};

fn say_signed(given: &Arguments, caller: &Caller) -> Result<ApiCall, Refusal> {
    let room = &given["room"];
    let swept = SweptText::message(given["text"].into())?;
    let text = swept.as_str();
    let write = ApiCall::to(format!("/r/{room}")).field("text", text);
    let statement = |nonce: &str| format!("{room}|{nonce}|{text}");
    let write = sign(write, &signer(given, caller), statement, given, caller)?;
    Ok(with_id_and_ack(write, given))
}

fn claim_room(given: &Arguments, caller: &Caller) -> Result<ApiCall, Refusal> {
    let write = ownership_note("room-owners", &signer(given, caller), given, caller)?;
    Ok(write.field("if_absent", "true"))
}

fn ownership_note(
    namespace: &str,
    value: &str,
    given: &Arguments,
    caller: &Caller,
) -> Result<ApiCall, Refusal> {
    let room = &given["room"];
    let swept = SweptText::note(value.into())?;
    let value = swept.as_str();
    let write = ApiCall::to(format!("/kv/{namespace}/{room}")).field("value", value);
    let statement = |nonce: &str| format!("{namespace}|{room}|{nonce}|{value}");
    sign(write, &signer(given, caller), statement, given, caller)
}
