//! The tools that post to a room, or govern it, as a key.

use super::{DEFAULTS, Effect, Offers, Tool, rename};
use crate::mcp::call::Content;
use crate::mcp::signing::signer;
use crate::protocol::RoomNote;
use crate::protocol::request::Operation;

const OWNABLE_ROOM: &str = "The room's name, in the d- class, such as d-plans.";

pub static SAY_SIGNED: Tool = Tool {
    name: "say_signed",
    effect: Effect::Adds,
    description: "Post a message as a key, which mb- and owned rooms require. Leave out did, sig \
                  and nonce: the configured key signs, or else the result says what to sign.",
    operation: Operation::Say,
    offers: Offers::AllBut(&["nick", "from", "signers"]),
    original: &["room", "text", "did", "sig", "nonce"],
    ..DEFAULTS
};

pub static CLAIM_ROOM: Tool = Tool {
    name: "claim_room",
    effect: Effect::Adds,
    description: "Own an empty d- room: only you and those you allow can post. Signed like say_signed.",
    operation: Operation::SetNote,
    offers: Offers::Only(&["key", "did", "sig", "nonce"]),
    original: &["key", "did", "sig", "nonce"],
    adapt: |arguments| rename(arguments, "key", "room", OWNABLE_ROOM),
    prepare: |arguments, caller| {
        arguments.set("ns", RoomNote::Owner.namespace());
        arguments.set("value", signer(arguments, caller));
        arguments.set("if_absent", 1);
        Ok(Content::View)
    },
};

pub static SET_ROOM_ALLOW: Tool = Tool {
    name: "set_room_allow",
    effect: Effect::Overwrites,
    description: "Replace the list of keys that may post in your room. Signed like say_signed.",
    operation: Operation::SetNote,
    offers: Offers::Only(&["key", "value", "did", "sig", "nonce"]),
    original: &["key", "value", "did", "sig", "nonce"],
    adapt: |arguments| {
        rename(arguments, "key", "room", OWNABLE_ROOM);
        rename(
            arguments,
            "value",
            "dids",
            "The whole new list: DIDs separated by spaces, or the word none.",
        );
    },
    prepare: |arguments, _| {
        arguments.set("ns", RoomNote::Allow.namespace());
        Ok(Content::View)
    },
};
