//! Who sent a shard's latest writes, so that the operator can trace a flood.
//!
//! This is in memory only: no address is ever journalled. A write costs one hash and one append,
//! and the index is built by the operator's command, on its own thread.

#![deny(clippy::wildcard_enum_match_arm)]

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use ahash::AHashMap;

use super::Shared;
use crate::config::limits::{SENDER_BLOCK_WRITES, SENDER_BLOCKS_MAX};
use crate::protocol::{Name, NoteId, Rev, Seq};
use crate::storage::journal::Entry;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sender {
    /// An IPv4 address is mapped into this, and the name is boxed, to keep the log small.
    address: Ipv6Addr,
    token: Option<Box<Name>>,
}

impl Sender {
    pub fn new(address: IpAddr, token: Option<&Name>) -> Self {
        let address = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        let token = token.copied().map(Box::new);
        Self { address, token }
    }

    pub fn address(&self) -> IpAddr {
        self.address.to_canonical()
    }

    /// The name of the token that the write carried, if it had one.
    pub fn token(&self) -> Option<&Name> {
        self.token.as_deref()
    }
}

/// What one write stored.
#[derive(Hash)]
pub enum Stored<'a> {
    Message {
        room: &'a Name,
        generation: u64,
        seq: Seq,
    },
    Note {
        id: &'a NoteId,
        rev: Rev,
    },
}

/// Each write is known by a hash of what it stored. The hash has a secret key, so that nobody can
/// make a write pass for another's.
type Block = Vec<(u64, Sender)>;

/// Full blocks are shared, so that a copy costs the core little.
#[derive(Clone, Default)]
pub struct SenderLog {
    /// The oldest is first.
    full: VecDeque<Arc<Block>>,
    open: Block,
}

impl SenderLog {
    pub(super) fn record(&mut self, shared: &Shared, entry: &Entry<'_>, sender: &Sender) {
        let stored = match entry {
            Entry::Message(message) => Stored::Message {
                room: &message.room,
                generation: message.generation,
                seq: message.seq,
            },
            Entry::SetNote { id, note, .. } => Stored::Note { id, rev: note.rev },
            Entry::RemoveRoom { .. }
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::ForgetName { .. }
            | Entry::DeleteNote { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => return,
        };
        self.push(shared.hasher.hash_one(stored), sender.clone());
    }

    fn push(&mut self, write: u64, sender: Sender) {
        self.open.push((write, sender));
        if self.open.len() < SENDER_BLOCK_WRITES {
            return;
        }
        if self.full.len() == SENDER_BLOCKS_MAX {
            self.full.pop_front();
        }
        let next = Block::with_capacity(SENDER_BLOCK_WRITES);
        let block = std::mem::replace(&mut self.open, next);
        self.full.push_back(Arc::new(block));
    }

    fn oldest_first(&self) -> impl Iterator<Item = &(u64, Sender)> {
        let full = self.full.iter().flat_map(|block| block.iter());
        full.chain(&self.open)
    }
}

/// An index of copies of the shards' logs.
pub struct Senders<'a> {
    shared: &'a Shared,
    by_write: AHashMap<u64, &'a Sender>,
}

impl<'a> Senders<'a> {
    pub fn new(shared: &'a Shared, logs: &'a [SenderLog]) -> Self {
        let writes = logs.iter().flat_map(SenderLog::oldest_first);
        let by_write = writes.map(|(write, sender)| (*write, sender)).collect();
        Self { shared, by_write }
    }

    pub fn of(&self, stored: Stored<'_>) -> Option<&'a Sender> {
        let write = self.shared.hasher.hash_one(stored);
        self.by_write.get(&write).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_the_latest_writes_within_its_bound() {
        let kept_min = (SENDER_BLOCKS_MAX * SENDER_BLOCK_WRITES) as u64;
        let sender = Sender::new([192, 0, 2, 1].into(), None);
        let mut log = SenderLog::default();
        let end = 2 * kept_min + 7;
        for write in 0..end {
            log.push(write, sender.clone());
        }
        let kept = log.oldest_first().map(|(write, _)| *write);
        assert!(kept.eq(kept_min..end));
        assert_eq!(size_of::<(u64, Sender)>(), 32, "the docs give this size");
    }
}
