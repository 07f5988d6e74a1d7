//! The operator's pins and freezes, as a call sees them.

use super::View;
use crate::coordinator::{Rules, Target};
use crate::protocol::{Name, NoteId, Refusal};

impl View<'_> {
    pub fn check_room_is_thawed(&self, room: &Name) -> Result<(), Refusal> {
        let target = Target::Room(*room);
        if self.read_rules(|rules| rules.freezes.contains(&target)) {
            return Err(Refusal::frozen(target));
        }
        Ok(())
    }

    pub fn check_new_rooms_are_thawed(&self) -> Result<(), Refusal> {
        if self.read_rules(|rules| rules.freezes.contains(&Target::NewRooms)) {
            return Err(Refusal::new_rooms_are_frozen());
        }
        Ok(())
    }

    pub fn check_note_is_thawed(&self, id: &NoteId) -> Result<(), Refusal> {
        match self.read_rules(|rules| rules.freezes.covering(id)) {
            Some(target) => Err(Refusal::frozen(target)),
            None => Ok(()),
        }
    }

    pub fn is_pinned(&self, id: &NoteId) -> bool {
        self.read_rules(|rules| rules.pins.keep(id))
    }

    fn read_rules<T>(&self, look: impl FnOnce(&Rules) -> T) -> T {
        self.state.shared.rules.read(self.state.core, look)
    }
}
