//! After each checkpoint, the catalog is scanned for what may be due to go.
//!
//! A scan sends one page of proposals to their owning cores, and sends the next only once they have
//! all been dealt with. So reaping goes at the pace of the cores and the disk, and queues nothing.

use std::collections::VecDeque;

use crate::config::limits::{
    EXPIRY_SCAN_DELAY, FORGOTTEN_NAMES_MAX, REMEMBERED_LIFETIME, REMEMBERED_NAMES_PER_ROOM,
    SCAN_PAGE_ROWS_MAX,
};
use crate::protocol::{Name, Timestamp};
use crate::shard::{Event, ForgetName, Job, ReapNote, ScanReceipt, Shared};
use crate::storage::catalog::{ScanCursor, ScanPage};
use crate::storage::journal::BatchNumber;
use crate::storage::{self, Checkpointer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum NoteScan {
    Expired,
    Idle,
    StaleNonces,
}

enum ReapScan {
    /// Goes on after the cursor, across checkpoints.
    Notes(NoteScan, Option<ScanCursor>),
    /// The names that are still to be proposed, last first, once they have been looked up.
    Names(Option<Vec<Name>>),
}

#[derive(Default)]
pub(super) struct Scans {
    /// The scans that are under way. They take turns, a page each.
    queue: VecDeque<ReapScan>,
    receipt: ScanReceipt,
    checkpointed_at: Timestamp,
}

impl Scans {
    pub fn is_under_way(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Starts each scan that is not under way. The names are always looked up anew, since a core
    /// turns down a name that was found before the latest checkpoint.
    pub fn restart(&mut self, checkpointed_at: Timestamp) {
        self.checkpointed_at = checkpointed_at;
        self.queue
            .retain(|scan| matches!(scan, ReapScan::Notes(..)));
        for kind in [NoteScan::Expired, NoteScan::Idle, NoteScan::StaleNonces] {
            let is_this =
                |scan: &ReapScan| matches!(scan, ReapScan::Notes(other, _) if *other == kind);
            if !self.queue.iter().any(is_this) {
                self.queue.push_back(ReapScan::Notes(kind, None));
            }
        }
        self.queue.push_back(ReapScan::Names(None));
    }

    /// Returns each core's share of the next page, unless the last page is still being dealt with.
    pub fn step(
        &mut self,
        checkpointer: &Checkpointer,
        shared: &Shared,
        saved_through: &[BatchNumber],
        now: Timestamp,
    ) -> storage::Result<Vec<Vec<Event>>> {
        if self.receipt.is_outstanding() {
            return Ok(Vec::new());
        }
        let mut events: Vec<_> = saved_through.iter().map(|_| Vec::new()).collect();
        match self.queue.pop_front() {
            None => {}
            Some(ReapScan::Notes(kind, after)) => {
                let page = self.find_notes(kind, after, checkpointer, shared, now)?;
                assert!(
                    page.due.len() <= SCAN_PAGE_ROWS_MAX,
                    "a scan sends one page at a time"
                );
                for id in page.due {
                    let receipt = Some(self.receipt.clone());
                    let job = Job::background(ReapNote { id, receipt });
                    events[shared.owner(&id.home())].push(Event::Call(job));
                }
                if page.next.is_some() {
                    self.queue.push_back(ReapScan::Notes(kind, page.next));
                }
            }
            Some(ReapScan::Names(names)) => {
                let mut names = match names {
                    Some(names) => names,
                    None => find_names(checkpointer, shared, now)?,
                };
                let page = names.split_off(names.len().saturating_sub(SCAN_PAGE_ROWS_MAX));
                for room in page {
                    let core = shared.owner(&room);
                    let job = Job::background(ForgetName {
                        room,
                        saved_through: saved_through[core],
                        receipt: Some(self.receipt.clone()),
                    });
                    events[core].push(Event::Call(job));
                }
                if !names.is_empty() {
                    self.queue.push_back(ReapScan::Names(Some(names)));
                }
            }
        }
        Ok(events)
    }

    fn find_notes(
        &self,
        kind: NoteScan,
        after: Option<ScanCursor>,
        checkpointer: &Checkpointer,
        shared: &Shared,
        now: Timestamp,
    ) -> storage::Result<ScanPage> {
        let catalog = checkpointer.catalog();
        match kind {
            NoteScan::Expired => {
                let cutoff = self
                    .checkpointed_at
                    .minus_seconds(EXPIRY_SCAN_DELAY.as_secs());
                catalog.expired_notes(cutoff, after)
            }
            NoteScan::Idle => match shared.idle_cutoff(now) {
                Some(cutoff) => {
                    let pins = &shared.rules.current().pins;
                    catalog.idle_notes(cutoff, now, |id| pins.keep(id), after)
                }
                None => Ok(ScanPage::default()),
            },
            NoteScan::StaleNonces => catalog.stale_nonces(now, after),
        }
    }
}

/// The remembered names that are too old or too many, oldest last.
fn find_names(
    checkpointer: &Checkpointer,
    shared: &Shared,
    now: Timestamp,
) -> storage::Result<Vec<Name>> {
    let names_max = REMEMBERED_NAMES_PER_ROOM * shared.settings.max_rooms;
    let excess = checkpointer.ledger().remembered.saturating_sub(names_max);
    let cutoff = now.minus_seconds(REMEMBERED_LIFETIME.as_secs());
    let mut names = checkpointer
        .catalog()
        .names_to_forget(excess, cutoff, FORGOTTEN_NAMES_MAX)?;
    names.reverse();
    Ok(names)
}
