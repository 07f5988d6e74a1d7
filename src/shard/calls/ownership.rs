//! Owned rooms. A room and its three ownership notes live on one core, so each rule is one check
//! and one write with nothing in between.

use super::note_writes::{NoteWrite, plan_deletion, reserve_notes};
use super::{SetNote, Written};
use crate::protocol::{Author, Did, Name, Refusal, RoomNote};
use crate::shard::call::Planned;
use crate::shard::view::View;
use crate::storage::journal::Deletion;

pub(super) fn check_may_post(view: &mut View<'_>, room: &Name, author: &Author) -> Planned<()> {
    if !room.classes().ownable {
        return Ok(());
    }
    let owner = view.latest_note(&RoomNote::Owner.id(*room))?;
    let Some(owner) = owner.present() else {
        return Ok(());
    };
    let Some(credentials) = author.credentials() else {
        return Err(Refusal::unsigned_message(room, "owned").into());
    };
    let signer = credentials.did.as_str();
    if *signer == *owner.value {
        return Ok(());
    }
    let allowed = view.latest_note(&RoomNote::Allow.id(*room))?;
    let allowed = allowed.present().map_or("", |note| &note.value);
    if allowed.split_whitespace().any(|did| did == signer) {
        return Ok(());
    }
    let cause =
        format_args!("/r/{room} is owned. Ask its owner to add your DID to /kv/room-allow/{room}.");
    Err(Refusal::not_allowed(cause).into())
}

/// Writes a note in `room-owners` or `room-allow`, and raises the room's counter.
pub(super) fn set_ownership_note(set: &SetNote, mut view: View<'_>) -> Planned<Written> {
    let signed = set
        .signed
        .as_ref()
        .expect("the caller checks who may write");
    let room = set.id.key;
    let is_claim = check_writer(&mut view, set, &signed.did)?;

    let counter_id = RoomNote::Nonce.id(room);
    let counter = view.latest_note(&counter_id)?;
    let nonce = signed.nonce.value;
    if let Some(last) = counter.last_nonce()
        && nonce <= last
    {
        return Err(Refusal::spent_nonce(&room, nonce, last).into());
    }

    let target = view.latest_note(&set.id)?;
    let condition = set.condition.check(&set.id, target.present());
    let mut old_allow_list = None;
    if is_claim {
        old_allow_list = plan_deletion(&mut view, &RoomNote::Allow.id(room))?;
    }
    let mut new_notes = Vec::new();
    if counter.present().is_none() {
        new_notes.push(counter_id);
    }
    if condition.is_ok() && target.present().is_none() {
        new_notes.push(set.id);
    }
    let space = view.space()?;
    reserve_notes(&mut view, &new_notes)?;

    // The condition is not signed, so anyone could send the same URL again without it. A write that
    // loses its condition therefore still spends its nonce. No other refusal changes anything.
    let mut stage = view.stage(space);
    let raise_counter = NoteWrite {
        id: counter_id,
        value: &nonce.to_string(),
        expires_at: None,
        nonce: Some(nonce),
    };
    raise_counter.stage(&mut stage, &counter);
    condition?;
    if let Some(deletion) = old_allow_list {
        deletion.stage(&mut stage, Deletion::Requested);
    }
    let write = NoteWrite {
        id: set.id,
        value: set.value.as_str(),
        expires_at: None,
        nonce: None,
    };
    Ok(write.stage(&mut stage, &target))
}

/// Checks that `signer` owns the room or may claim it. Returns whether the write is a claim.
fn check_writer(view: &mut View<'_>, set: &SetNote, signer: &Did) -> Planned<bool> {
    let room = set.id.key;
    let owner_id = RoomNote::Owner.id(room);
    let cause = match view.latest_note(&owner_id)?.present() {
        Some(owner) if *owner.value == *signer.as_str() => return Ok(false),
        Some(_) => {
            format!("only the owner of /r/{room}, named in /kv/room-owners/{room}, writes this.")
        }
        None if set.id == owner_id => return check_claim(view, set, signer).map(|()| true),
        None => format!("/r/{room} has no owner. Claim it first, at /kv/room-owners/{room}."),
    };
    Err(Refusal::not_allowed(cause).into())
}

fn check_claim(view: &mut View<'_>, set: &SetNote, signer: &Did) -> Planned<()> {
    let room = &set.id.key;
    let cause = if !room.classes().ownable {
        "only a room whose name starts with d- can be owned"
    } else if view.latest_extent(room)?.is_some() {
        "it already holds messages, and a room is claimed before its first"
    } else if set.value.as_str() != signer.as_str() {
        "the value of a first claim must be the signer's own DID"
    } else {
        return Ok(());
    };
    Err(Refusal::not_allowed(format_args!("/r/{room} cannot be claimed: {cause}.")).into())
}
