//! What takes the place of an ownership note that cannot be read. A missing one would open its room to anyone.

use crate::protocol::{NoteId, RoomNote};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandIn {
    pub value: &'static str,
    /// For the operator.
    pub effect: &'static str,
}

impl StandIn {
    /// The value that permits least. `None` for a note that guards nothing.
    pub fn of(id: &NoteId) -> Option<Self> {
        let (value, effect) = match id.policy().room_note()? {
            RoomNote::Topic => return None,
            RoomNote::Owner => ("lost", "the room now has an owner that no key matches"),
            RoomNote::Allow => ("none", "the room's owner must write the list again"),
            RoomNote::Nonce => (
                "9999999999999999999",
                "the room's owner and allow-list can no longer be changed",
            ),
        };
        Some(Self { value, effect })
    }
}
