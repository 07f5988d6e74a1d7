//! What a write to a note or its deletion must pass before it goes to the note's core.

use std::time::Duration;

use crate::api::body::Body;
use crate::api::params::{Exact, Params};
use crate::api::table::parameters::{IF, IF_ABSENT, IF_REV, LINES, TTL, VALUE};
use crate::config::Settings;

use crate::protocol::{Credentials, Did, NoteId, Policy, Refusal, RoomNote, SweptText, Writer};
use crate::shard::Condition;

/// The options of a write. A deletion has only the first two.
pub(super) struct Options<'a> {
    pub condition: Condition,
    if_rev: Option<Exact<'a>>,
    ttl: Option<Exact<'a>>,
    pub keeps_lines: bool,
}

impl<'a> Options<'a> {
    /// Refuses whatever is unclear, since a dropped condition would overwrite someone's claim.
    pub fn of_deletion(params: &'a Params<'_>, body: &'a Body) -> Result<Self, Refusal> {
        let if_absent = params.flag(&IF_ABSENT, body)?;
        let if_rev = params.exact(&IF_REV, body)?;
        let condition = match (params.text(&IF, body)?, if_absent, &if_rev) {
            (None, false, None) => Condition::None,
            (Some(expected), false, None) => Condition::Holds(expected.to_owned()),
            (None, true, None) => Condition::Absent,
            (None, false, Some(rev)) => Condition::Rev(rev.value),
            (_, _, Some(_)) => {
                let problem = "it cannot go with if or if_absent. Send one condition.";
                return Err(Refusal::bad_field(IF_REV.name, problem));
            }
            (Some(_), true, None) => {
                let problem = "it contradicts if. Send one of the two.";
                return Err(Refusal::bad_field(IF_ABSENT.name, problem));
            }
        };
        Ok(Self {
            condition,
            if_rev,
            ttl: None,
            keeps_lines: false,
        })
    }

    pub fn of_write(
        id: &NoteId,
        params: &'a Params<'_>,
        body: &'a Body,
        settings: &Settings,
    ) -> Result<Self, Refusal> {
        let mut options = Self::of_deletion(params, body)?;
        options.ttl = params.exact(&TTL, body)?;
        options.keeps_lines = params.flag(&LINES, body)?;
        let seconds_max = settings.ttl_seconds_max();
        if let Some(ttl) = &options.ttl
            && !(1..=seconds_max).contains(&ttl.value)
        {
            let problem = format_args!("send 1 to {seconds_max} seconds.");
            return Err(Refusal::bad_field(TTL.name, problem));
        }
        if id.policy().is_ownership() && (options.ttl.is_some() || options.keeps_lines) {
            let name = if options.keeps_lines {
                LINES.name
            } else {
                TTL.name
            };
            let problem = format_args!("the notes in {} take none. Leave it out.", id.ns);
            return Err(Refusal::bad_field(name, problem));
        }
        Ok(options)
    }

    pub fn ttl(&self) -> Option<Duration> {
        let ttl = self.ttl.as_ref()?;
        Some(Duration::from_secs(ttl.value))
    }

    /// An old server ignores these options, so the reply to a write that uses one shows its rev.
    pub fn asks_for_rev(&self) -> bool {
        self.if_rev.is_some() || self.ttl.is_some() || self.keeps_lines
    }
}

/// Checks who may change notes in the namespace. A deletion has no `value`.
pub(super) fn check_namespace(
    id: &NoteId,
    value: Option<&SweptText>,
    is_signed: bool,
) -> Result<(), Refusal> {
    match (id.policy().writer(), value) {
        (Writer::Server, _) => Err(Refusal::counter_is_read_only()),
        (Writer::Anyone, _) if is_signed => Err(Refusal::not_signable()),
        (Writer::Anyone, _) => Ok(()),
        (Writer::RoomOwner, None) => Err(Refusal::not_allowed(
            "a room's ownership notes cannot be deleted. Sign a new owner into room-owners, or \
             none into room-allow.",
        )),
        (Writer::NamespaceKey, None) if !is_signed => Err(Refusal::unsigned_deletion(id)),
        _ if !is_signed => Err(Refusal::unsigned_note(id)),
        (Writer::RoomOwner, Some(value)) => check_ownership_value(id, value.as_str()),
        (Writer::NamespaceKey, _) => Ok(()),
    }
}

fn check_ownership_value(id: &NoteId, value: &str) -> Result<(), Refusal> {
    let is_did = |text: &str| Did::parse(text).is_some();
    let problem = match id.policy().room_note() {
        Some(RoomNote::Owner) if !is_did(value) => "send the owner's did:key.",
        Some(RoomNote::Allow) if value != "none" && !value.split_whitespace().all(is_did) => {
            "send did:keys with spaces between them, or the word none."
        }
        _ => return Ok(()),
    };
    Err(Refusal::bad_field(VALUE.name, problem))
}

/// Checks the signature, and for a key's own note also the signer. The note's core then checks
/// the nonce.
pub(super) fn check_signature(
    id: &NoteId,
    value: Option<&SweptText>,
    options: &Options<'_>,
    signed: &Credentials,
) -> Result<(), Refusal> {
    if id.policy() != Policy::Key {
        let value = value.expect("check_namespace lets only a key's note have a signed deletion");
        return signed.verify_note(id, value);
    }
    let unsigned_condition = match options.condition {
        Condition::Holds(_) => Some(IF.name),
        Condition::Absent => Some(IF_ABSENT.name),
        Condition::None | Condition::Rev(_) => None,
    };
    if let Some(name) = unsigned_condition {
        let problem = "the signature does not cover it, so a key's note takes only if_rev.";
        return Err(Refusal::bad_field(name, problem));
    }

    let if_rev = options.if_rev.as_ref().map_or("", |rev| &rev.digits);
    let ttl = options.ttl.as_ref().map_or("", |ttl| &ttl.digits);
    match value {
        Some(value) => signed.verify_key_note(&id.key, if_rev, ttl, value)?,
        None => signed.verify_key_note_deletion(&id.key, if_rev)?,
    }
    if signed.did.as_str() != id.ns.as_str() {
        let own = &signed.did;
        return Err(Refusal::not_allowed(format_args!(
            "only its own key writes under /kv/{}. Yours writes under /kv/{own}.",
            id.ns
        )));
    }
    Ok(())
}
