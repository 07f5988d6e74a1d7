//! Owned rooms. A room and its three notes live on one core, so each rule is one synchronous check and write.

use super::Note;
use crate::protocol::{Author, Credentials, Name, Now, Refusal, RoomNote};
use crate::shard::{SetNote, Shard, Step};

impl Shard {
    pub(in crate::shard) fn check_may_post(&mut self, room: &Name, author: &Author) -> Step<()> {
        if !room.classes().ownable {
            return Ok(());
        }
        let Some(owner) = self.note(&RoomNote::Owner.id(*room))?.value else {
            return Ok(());
        };
        let signer = author
            .credentials()
            .ok_or_else(|| Refusal::unsigned_message(room, "owned"))?
            .did
            .as_str();
        if signer == &*owner {
            return Ok(());
        }
        let allowed = self.note(&RoomNote::Allow.id(*room))?.value;
        if allowed.is_some_and(|dids| dids.split_whitespace().any(|did| did == signer)) {
            return Ok(());
        }
        let cause = format_args!(
            "/r/{room} is owned. Ask its owner to add your DID to /kv/room-allow/{room}."
        );
        Err(Refusal::not_allowed(cause).into())
    }

    pub(super) fn set_ownership_note(
        &mut self,
        set: &SetNote,
        signed: &Credentials,
        now: Now,
    ) -> Step<()> {
        let room = &set.id.key;
        let [owner, allow, counter] = self.ownership_notes(room)?;
        let sets_owner = set.id.ns == RoomNote::Owner.namespace();
        match owner.live() {
            Some(owner) if owner == signed.did.as_str() => {}
            Some(_) => {
                let cause = format_args!(
                    "only the owner of /r/{room}, named in /kv/room-owners/{room}, writes this."
                );
                return Err(Refusal::not_allowed(cause).into());
            }
            None if sets_owner => self.check_claim(set, signed)?,
            None => {
                let cause = format_args!(
                    "/r/{room} has no owner. Claim it first, at /kv/room-owners/{room}."
                );
                return Err(Refusal::not_allowed(cause).into());
            }
        }
        let nonce = signed.nonce.value;
        // A counter that cannot be read must not count as none.
        let last = counter
            .value
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|_| Refusal::cannot_read())?;
        if let Some(last) = last.filter(|last| nonce <= *last) {
            return Err(Refusal::spent_nonce(room, nonce, last).into());
        }

        // The condition is not signed, so a write that loses it still spends its nonce: anyone could send the same
        // URL again without it.
        let target = if sets_owner { &owner } else { &allow };
        let counter_id = RoomNote::Nonce.id(*room);
        let condition = set.condition.check(&set.id, target.live());
        let written = [(counter_id, &counter)]
            .into_iter()
            .chain(condition.is_ok().then_some((set.id, target)));
        let new_notes: Vec<_> = written
            .filter(|(_, note)| note.live().is_none())
            .map(|(id, _)| id)
            .collect();
        self.commits.check_space()?;
        self.reserve_notes(&new_notes)?;
        self.write_note(&counter_id, &counter, &nonce.to_string(), now);
        condition?;
        if owner.live().is_none() {
            self.remove_note(&RoomNote::Allow.id(*room), &allow, now);
        }
        self.write_note(&set.id, target, set.value.as_str(), now);
        Ok(())
    }

    fn check_claim(&mut self, set: &SetNote, signed: &Credentials) -> Result<(), Refusal> {
        let room = &set.id.key;
        self.commits.hold_until_all_commit();
        let cause = if !room.classes().ownable {
            "only a room whose name starts with d- can be owned"
        } else if self.rooms.get_mut(room).is_some() {
            "it already holds messages, and a room is claimed before its first"
        } else if set.value.as_str() != signed.did.as_str() {
            "the value of a first claim must be the signer's own DID"
        } else {
            return Ok(());
        };
        Err(Refusal::not_allowed(format_args!(
            "/r/{room} cannot be claimed: {cause}."
        )))
    }

    /// The three notes go together, once their room is gone and all of them are idle.
    pub(super) fn expire_ownership(&mut self, room: &Name, now: Now) -> Step<bool> {
        let notes = self.ownership_notes(room)?;
        if self.rooms.get_mut(room).is_some() || !notes.iter().all(|note| self.is_idle(note, now)) {
            // The room may owe its life to a write in flight.
            self.commits.hold_until_all_commit();
            return Ok(false);
        }
        self.commits.check_space_for_removal()?;
        let removed = RoomNote::OWNERSHIP
            .iter()
            .zip(&notes)
            .filter(|(kind, note)| self.remove_note(&kind.id(*room), note, now));
        Ok(removed.count() > 0)
    }

    fn ownership_notes(&mut self, room: &Name) -> Step<[Note; 3]> {
        let [owner, allow, counter] = RoomNote::OWNERSHIP.map(|kind| kind.id(*room));
        Ok([self.note(&owner)?, self.note(&allow)?, self.note(&counter)?])
    }
}
