//! A start: builds the shards and their workers from what recovery found, for any number of cores.

use std::sync::Arc;

use super::{CheckpointWorker, JournalWorker};
use crate::protocol::RoomNote;
use crate::shard::{Shard, Shared};
use crate::storage::catalog::{Catalog, StoredRoom, Tally};
use crate::storage::disk::Disk;
use crate::storage::journal::{Journal, JournalStatus, Stretch};
use crate::storage::{self, Checkpointer, Error, Reader};

pub struct Started {
    /// One for each core. A shard takes no write until its journal's first grant.
    pub shards: Vec<Shard>,
    pub journals: Vec<JournalWorker>,
    pub checkpoints: CheckpointWorker,
    pub journal_status: Arc<JournalStatus>,
}

/// `shared` must be fresh, since its caps and rules are filled in here.
pub fn start(disk: Arc<dyn Disk>, shared: &Arc<Shared>) -> storage::Result<Started> {
    let settings = &shared.settings;
    let recovered = storage::recover(disk.clone(), settings.clone())?;
    let mut checkpointer = recovered.checkpointer;
    checkpointer.keep_protection()?;
    let journal_status = recovered.journal_status;

    restore_shared(shared, checkpointer.catalog(), &checkpointer.ledger().tally)?;
    let mut shards = restore_shards(shared, &checkpointer, recovered.rooms);
    let reader = Reader::open(disk.clone())?;
    replay(
        shared,
        &checkpointer,
        &recovered.streams,
        &reader,
        &mut shards,
    )?;

    // In a cluster, etcd has synced a batch before any journal gets it.
    let fsync = settings.fsync && settings.cluster.is_none();
    let mut journals = Vec::new();
    for core in 0..settings.cores {
        let journal = Journal::new(disk.clone(), journal_status.clone(), core, fsync);
        journals.push(JournalWorker::new(journal));
    }
    Ok(Started {
        shards,
        journals,
        checkpoints: CheckpointWorker::new(checkpointer, shared.clone(), journal_status.clone()),
        journal_status,
    })
}

fn restore_shared(shared: &Shared, catalog: &Catalog, tally: &Tally) -> storage::Result<()> {
    shared.caps.notes.occupy(tally.notes.max(0) as u64);
    for kind in RoomNote::ALL {
        let size = catalog.namespace_size(&kind.namespace())?;
        shared.caps.room_notes(kind).occupy(size);
    }
    let mut rules = shared.rules.copy();
    for rule in catalog.rules()? {
        rules.set(rule.kind, &rule.subject, Some(&rule.terms));
    }
    shared.rules.publish(rules);
    Ok(())
}

fn restore_shards(
    shared: &Arc<Shared>,
    checkpointer: &Checkpointer,
    rooms: Vec<StoredRoom>,
) -> Vec<Shard> {
    let mut shares = vec![Vec::new(); shared.settings.cores];
    for room in &rooms {
        shares[shared.owner(&room.name)].push(room);
    }
    // Only the sum of the shards' tallies is ever shown, so the first takes all that was saved.
    let mut tally = checkpointer.ledger().tally;
    let mut shards = Vec::new();
    for (core, share) in shares.into_iter().enumerate() {
        let mut shard = Shard::new(shared.clone(), core, checkpointer.ledger());
        shard.restore(share, std::mem::take(&mut tally));
        shards.push(shard);
    }
    shards
}

fn replay(
    shared: &Shared,
    checkpointer: &Checkpointer,
    streams: &[Stretch],
    reader: &Reader,
    shards: &mut [Shard],
) -> storage::Result<()> {
    let mut high_water = checkpointer.ledger().high_water;
    for stream in streams {
        stream.for_each_entry(stream.end(), |entry| {
            high_water.observe(&entry);
            let shard = &mut shards[shared.owner(&entry.home())];
            if shard.replay(&entry, reader)? {
                return Ok(());
            }
            let journal = format!("journal {}-{}", stream.id.run, stream.id.core);
            Err(Error::Damage(format!(
                "{journal}: it does not continue the catalog"
            )))
        })?;
    }
    for shard in shards {
        shard.finish_replay(high_water);
    }
    Ok(())
}
