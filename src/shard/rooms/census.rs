//! How many rooms there are of each class, and how large they are.

use crate::protocol::{Classes, Name};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub listed: u64,
    pub unlisted: u64,
    /// Rooms of no class.
    pub open: u64,
    pub mailbox: u64,
    pub ownable: u64,
    pub ephemeral: u64,
    pub listed_bytes: u64,
    pub unlisted_bytes: u64,
}

impl Census {
    pub fn add(&mut self, other: &Self) {
        self.listed += other.listed;
        self.unlisted += other.unlisted;
        self.open += other.open;
        self.mailbox += other.mailbox;
        self.ownable += other.ownable;
        self.ephemeral += other.ephemeral;
        self.listed_bytes += other.listed_bytes;
        self.unlisted_bytes += other.unlisted_bytes;
    }

    pub fn bytes(&self) -> u64 {
        self.listed_bytes + self.unlisted_bytes
    }

    pub(super) fn add_room(&mut self, name: &Name, bytes: u64) {
        for count in self.counts_of(name.classes()) {
            *count += 1;
        }
        *self.bytes_of(name) += bytes;
    }

    pub(super) fn remove_room(&mut self, name: &Name, bytes: u64) {
        for count in self.counts_of(name.classes()) {
            *count -= 1;
        }
        *self.bytes_of(name) -= bytes;
    }

    pub(super) fn bytes_of(&mut self, name: &Name) -> &mut u64 {
        if name.is_listed() {
            &mut self.listed_bytes
        } else {
            &mut self.unlisted_bytes
        }
    }

    /// The counts that include a room of these classes.
    fn counts_of(&mut self, classes: Classes) -> impl Iterator<Item = &mut u64> {
        let counts = [
            (!classes.unlisted, &mut self.listed),
            (classes.unlisted, &mut self.unlisted),
            (classes == Classes::default(), &mut self.open),
            (classes.mailbox, &mut self.mailbox),
            (classes.ownable, &mut self.ownable),
            (classes.ephemeral, &mut self.ephemeral),
        ];
        counts
            .into_iter()
            .filter_map(|(applies, count)| applies.then_some(count))
    }
}
