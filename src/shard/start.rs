//! Builds the shards from what recovery found, for any number of cores.

use std::sync::Arc;

use super::{Shard, Shared};
use crate::protocol::{Line, Name, RoomNote};
use crate::storage::disk::Disk;
use crate::storage::journal::{Entry, JournalStatus, REPLAYED_BATCH};
use crate::storage::{self, Checkpointer, Error};

pub struct Started {
    pub shards: Vec<Shard>,
    pub checkpointer: Checkpointer,
    pub journal_status: Arc<JournalStatus>,
}

/// `shared` must be fresh: its caps are filled in here.
pub fn start(disk: Arc<dyn Disk>, shared: &Arc<Shared>) -> storage::Result<Started> {
    let storage::Recovered {
        checkpointer,
        journal_status,
        rooms,
        tally,
        streams,
    } = storage::recover(disk, shared.settings.clone())?;
    let catalog = checkpointer.catalog();
    let caps = &shared.caps;
    let mut shards: Vec<_> = (0..shared.settings.cores)
        .map(|_| Shard::new(shared.clone()))
        .collect();

    shards[0].tally = tally;
    caps.notes.occupy(tally.notes.max(0) as u64);
    for kind in RoomNote::ALL {
        caps.room_notes(kind)
            .occupy(catalog.namespace_size(&kind.namespace())?);
    }
    let mut shares = vec![Vec::new(); shards.len()];
    for room in rooms.iter() {
        shares[shared.owner(&room.name)].push(room);
    }
    for (shard, share) in shards.iter_mut().zip(shares) {
        shard.rooms.restore(share);
    }
    drop(rooms);
    for stream in &streams {
        stream.for_each_entry(stream.end(), |entry| {
            let shard = &mut shards[shared.owner(&entry.home())];
            if let Entry::SetNote {
                id,
                replaced_bytes: None,
                ..
            }
            | Entry::DeleteNote { id, .. } = &entry
            {
                shard.notes.know_namespace(
                    &id.ns,
                    || catalog.namespace_size(&id.ns),
                    &mut shard.cache,
                )?;
            }
            shard.replay(&entry).ok_or_else(|| {
                Error::Damage(format!(
                    "journal {}-{}: it does not continue the catalog",
                    stream.id.run, stream.id.core
                ))
            })
        })?;
    }
    for shard in &mut shards {
        shard.rooms.publish_bytes(caps);
        caps.rooms
            .occupy(shard.rooms.count() - u64::from(shard.rooms.get_mut(&Name::EVENTS).is_some()));
    }
    Ok(Started {
        shards,
        checkpointer,
        journal_status,
    })
}

impl Shard {
    fn replay(&mut self, entry: &Entry<'_>) -> Option<()> {
        let caps = &self.shared.caps;
        match entry {
            Entry::Message(message) => {
                let head = self.rooms.get_mut(&message.room).map(|room| room.head);
                if head.map_or(!message.creates_room, |head| {
                    message.creates_room || message.seq != head + 1
                }) {
                    return None;
                }
                let line = Line::parse(message.json, &mut self.scratch)?;
                self.rooms
                    .append(message, line, REPLAYED_BATCH, &mut self.cache);
            }
            Entry::SetNote {
                id, replaced_bytes, ..
            } => {
                self.notes
                    .know_existence(id, replaced_bytes.is_some(), &mut self.cache);
                if replaced_bytes.is_none() {
                    caps.occupy_note(id.policy().room_note());
                }
            }
            Entry::DeleteNote { id, .. } => {
                self.notes.know_existence(id, true, &mut self.cache);
                caps.release_note(id.policy().room_note());
            }
            Entry::RemoveRoom { room, .. } | Entry::Redact { room, .. } => {
                _ = self.rooms.get_mut(room)?
            }
        }
        self.apply(entry, REPLAYED_BATCH);
        Some(())
    }
}
