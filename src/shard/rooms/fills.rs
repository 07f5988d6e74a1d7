//! The loads that bring parts of a room into the cache.

use super::guards::SavedNonces;
use super::room::Cached;
use super::tail::TailSize;
use crate::config::limits::{EXPIRIES_LOADED_MAX, EXPIRY_BYTES_LOADED_MAX};
use crate::protocol::{Direction, Name, PublicKey, Selection, Seq, Timestamp};
use crate::shard::loads::Fill;
use crate::shard::state::State;
use crate::storage::ring::Ring;

/// Changes the room's cached part, unless the room has been removed during the load or has another
/// ring than `ring`. A replaced one may hold what has since been erased.
fn install(state: &mut State, name: &Name, ring: Option<&Ring>, change: impl FnOnce(&mut Cached)) {
    let Some(room) = state.rooms.live_mut(name) else {
        return;
    };
    if ring.is_some_and(|ring| ring.file != room.ring.file) {
        return;
    }
    let cached = room.cached(name, &mut state.cache);
    change(cached);
    cached.recount(&mut state.cache);
}

/// Loads what is remembered of a name that has no room, and the write ids that a purge has left.
/// Until a purge is saved, the catalog has those ids under a live room.
pub fn tombstone(name: Name, has_unsaved_purge: bool) -> Fill {
    Fill::new(
        move |reader| {
            let remembered = reader.catalog().remembered(&name)?;
            let mut saved_ids = Vec::new();
            if remembered.is_some() || has_unsaved_purge {
                saved_ids = reader.catalog().write_ids(&name, Timestamp::MIN)?;
            }
            Ok((remembered, saved_ids))
        },
        move |state, (remembered, saved_ids)| {
            // On a standby, the cluster's log may have created the room during the load.
            if state.rooms.live_mut(&name).is_some() {
                return;
            }
            let is_new = !state.rooms.tombstones.contains_key(&name);
            let tombstone = state
                .rooms
                .install_tombstone(&name, remembered, &mut state.cache);
            if is_new && !saved_ids.is_empty() {
                tombstone.write_ids = Some(Box::default());
            }
            if let Some(ids) = tombstone
                .write_ids
                .as_mut()
                .filter(|ids| !ids.is_complete())
            {
                ids.install(saved_ids);
            }
            tombstone.recount(&mut state.cache);
        },
    )
}

/// Loads the newest records of the ring.
pub fn tail(name: Name, ring: Ring, size: TailSize) -> Fill {
    let selection = Selection {
        seqs: ring.first_seq..ring.last_seq + 1,
        direction: Direction::Newest,
        count: size.count,
        bytes_max: size.bytes_max,
    };
    let fill = Fill::new(
        move |reader| Ok((reader.ring(&name, ring)?.select(&selection)?, selection)),
        move |state, (lines, selection)| {
            install(state, &name, Some(&ring), |cached| {
                cached.tail.prepend(lines, &selection)
            });
        },
    );
    fill.of_ring(name, &ring)
}

/// Loads the times of the oldest records, from seq `from` on, that are not older than `cutoff`.
pub fn expiries(name: Name, ring: Ring, from: Seq, cutoff: Timestamp) -> Fill {
    let fill = Fill::new(
        move |reader| {
            let file = reader.ring(&name, ring)?;
            let (_, first) = file.bisect(|record| record.seq >= from && record.time() >= cutoff)?;
            file.select(&Selection {
                seqs: first..Seq::MAX,
                direction: Direction::Oldest,
                count: EXPIRIES_LOADED_MAX,
                bytes_max: EXPIRY_BYTES_LOADED_MAX,
            })
        },
        move |state, lines| {
            install(state, &name, Some(&ring), |cached| {
                cached.install_expiries(&lines, &ring)
            });
        },
    );
    fill.of_ring(name, &ring)
}

/// Loads one key's last nonce in the room, or every key's.
pub fn nonces(name: Name, key: Option<PublicKey>) -> Fill {
    Fill::new(
        move |reader| {
            Ok(SavedNonces::new(
                reader.catalog().nonces(&name, key.as_ref())?,
            ))
        },
        move |state, saved| {
            install(state, &name, None, |cached| {
                cached.nonces.install(key, saved)
            })
        },
    )
}

pub fn write_ids(name: Name, ring: Ring, since: Timestamp) -> Fill {
    Fill::new(
        move |reader| reader.catalog().write_ids(&name, since),
        move |state, saved| {
            install(state, &name, Some(&ring), |cached| {
                cached.write_ids.install(saved)
            });
        },
    )
}
