//! A shard's data, and the one function that changes it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;

use super::batches::{Batches, Role};
use super::cache::ShardCache;
use super::change_logs::ChangeLogs;
use super::index::{Indexes, KeyContent};
use super::notes::Notes;
use super::rooms::{Census, Discontinuity, Duplicates, OpenExports, Rooms};
use super::{Page, Read, SenderLog, Shared, Subject};
use crate::protocol::{Line, Name, NoteId, RoomNote};
use crate::storage::catalog::{HighWater, Ledger, StoredNote, Tally};
use crate::storage::journal::{Batch, BatchNumber, Entry, Removal, RuleKind};

/// One shard's share of the figures in `/rooms` and `/stats`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub census: Census,
    pub tally: Tally,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.census.add(&other.census);
        self.tally.add(&other.tally);
    }
}

/// The part of an entry's work that must wait until the entry is durable.
pub(super) enum CommitEffect {
    RoomWritten(Name),
    RoomRemoved(Name, Removal),
    NameForgotten(Name),
    NoteChanged(NoteId),
    RuleSet {
        kind: RuleKind,
        subject: String,
        terms: Option<String>,
    },
}

pub struct State {
    pub(super) shared: Arc<Shared>,
    /// The index of the core that runs this shard.
    pub(super) core: usize,
    pub(super) rooms: Rooms,
    pub(super) notes: Notes,
    pub(super) indexes: Indexes,
    pub(super) change_logs: ChangeLogs,
    pub(super) duplicates: Duplicates,
    pub(super) exports: OpenExports,
    pub(super) senders: SenderLog,
    pub(super) batches: Batches,
    pub(super) cache: ShardCache,
    /// What this shard's entries have added to the totals that were saved at the start.
    pub(super) tally: Tally,
    pub(super) high_water: HighWater,
    /// While a crowd of waiters is woken, the pages that have been rendered for them, each with the
    /// latest batch that it shows.
    pub(super) shared_pages: Option<AHashMap<Read, (Arc<Page>, BatchNumber)>>,
    /// A buffer for rendering records, kept so that it need not grow again.
    pub(super) scratch: Vec<u8>,
}

impl State {
    pub(super) fn new(shared: Arc<Shared>, core: usize, ledger: &Ledger) -> Self {
        let role = match shared.settings.cluster {
            Some(_) => Role::Standby,
            None => Role::Single,
        };
        Self {
            core,
            rooms: Rooms::new(ledger.origin, shared.settings.cluster_reach()),
            notes: Notes::default(),
            indexes: Indexes::default(),
            change_logs: ChangeLogs::default(),
            duplicates: Duplicates::new(&shared.settings),
            exports: OpenExports::default(),
            senders: SenderLog::default(),
            batches: Batches::new(role),
            cache: ShardCache::new(&shared.settings),
            tally: Tally::default(),
            high_water: ledger.high_water,
            shared_pages: None,
            scratch: Vec::new(),
            shared,
        }
    }

    /// Applies an entry of `batch` to memory. Live writes and replay both change state only here.
    ///
    /// A writer that has rendered a message's `line` already may pass it, which saves parsing it.
    /// The result is what must happen once the batch is committed.
    pub(super) fn apply(
        &mut self,
        entry: &Entry<'_>,
        line: Option<Line>,
        batch: BatchNumber,
    ) -> Result<Option<CommitEffect>, Discontinuity> {
        self.tally.count(entry);
        self.high_water.observe(entry);
        let cache = &mut self.cache;
        match entry {
            Entry::Message(message) => {
                let line = line.or_else(|| Line::parse(message.json, &mut self.scratch));
                let line = line.ok_or(Discontinuity)?;
                let is_first_in_batch = self.rooms.append(message, line, batch, cache)?;
                Ok(is_first_in_batch.then_some(CommitEffect::RoomWritten(message.room)))
            }
            Entry::RemoveRoom { room, reason, .. } => {
                self.rooms.begin_removal(room, batch, cache)?;
                Ok(Some(CommitEffect::RoomRemoved(*room, *reason)))
            }
            // The records change when a checkpoint rewrites the room's file.
            Entry::Redact { room, .. }
            | Entry::RemoveMessages { room, .. }
            | Entry::DropBefore { room, .. } => {
                self.rooms.keep_until_saved(room, batch, cache)?;
                Ok(None)
            }
            Entry::ForgetName { room } => {
                self.rooms.begin_forgetting(room, batch, cache)?;
                let counter = RoomNote::Nonce.id(*room);
                self.notes.keep_until_saved(&counter, batch, cache);
                Ok(Some(CommitEffect::NameForgotten(*room)))
            }
            Entry::SetNote { id, note, .. } => {
                Ok(self.change_note(id, StoredNote::Present(note.shared()), batch))
            }
            Entry::DeleteNote { id, .. } | Entry::ForgetNonce { id, .. } => {
                Ok(self.change_note(id, StoredNote::Absent { spent_nonce: None }, batch))
            }
            Entry::SpendNonce { id, nonce, .. } => {
                let spent_nonce = Some(*nonce);
                Ok(self.change_note(id, StoredNote::Absent { spent_nonce }, batch))
            }
            Entry::SetRule {
                kind,
                subject,
                terms,
            } => Ok(Some(CommitEffect::RuleSet {
                kind: *kind,
                subject: subject.to_string(),
                terms: terms.map(str::to_owned),
            })),
        }
    }

    /// Adds an entry to the open batch, applies it, and returns the batch's number.
    pub(super) fn journal(
        &mut self,
        entry: &Entry<'_>,
        line: Option<Line>,
    ) -> Result<BatchNumber, Discontinuity> {
        debug_assert_eq!(
            self.shared.owner(&entry.home()),
            self.core,
            "only a name's owner changes it"
        );
        let totals = || Totals {
            census: self.rooms.census(),
            tally: self.tally,
        };
        let batch = self.batches.append(entry, totals);
        if let Some(effect) = self.apply(entry, line, batch)? {
            self.batches.add_effect(effect);
        }
        Ok(batch)
    }

    fn change_note(
        &mut self,
        id: &NoteId,
        note: StoredNote,
        batch: BatchNumber,
    ) -> Option<CommitEffect> {
        let content = note.present().map_or(KeyContent::Nothing, KeyContent::Note);
        self.indexes.record(id, content, batch, &mut self.cache);
        let notes_in_store = self.shared.caps.notes.used();
        let is_first_in_batch = self
            .notes
            .change(id, note, batch, notes_in_store, &mut self.cache);
        is_first_in_batch.then_some(CommitEffect::NoteChanged(*id))
    }

    /// Carries out the effects of a batch that is committed, and adds what they change to `changed`.
    pub(super) fn take_effect(
        &mut self,
        effects: impl IntoIterator<Item = CommitEffect>,
        changed: &mut Vec<Subject>,
    ) {
        let caps = &self.shared.caps;
        let mut rules = None;
        // A batch may change a namespace many times, and its waiters need waking only once.
        let mut namespaces = BTreeSet::new();
        let mut boards = BTreeSet::new();
        for effect in effects {
            match effect {
                CommitEffect::RoomWritten(room) => changed.push(Subject::Room(room)),
                CommitEffect::RoomRemoved(room, reason) => {
                    self.rooms.finish_removal(&room, reason, &mut self.cache);
                    if room != Name::EVENTS {
                        caps.rooms.release(1);
                    }
                    if reason == Removal::Purged {
                        self.exports.cut(&room);
                    }
                }
                CommitEffect::NameForgotten(room) => {
                    self.rooms.finish_forgetting(&room);
                    self.notes.forget_counter(room);
                    // The name's waiters hold cursors that are now above its head.
                    changed.push(Subject::Room(room));
                }
                CommitEffect::NoteChanged(id) => {
                    if self.change_logs.is_watched(&id.ns) {
                        let transition = self.notes.oldest_transition(&id);
                        if self.change_logs.record(&id.ns, id.key, &transition) {
                            namespaces.insert(id.ns);
                        }
                    }
                    if self.indexes.take_news(&id.ns) {
                        boards.insert(id.ns);
                    }
                    for _ in 0..self.notes.commit_change(&id) {
                        caps.release_note(id.policy().room_note());
                    }
                    changed.push(Subject::Note(id));
                }
                CommitEffect::RuleSet {
                    kind,
                    subject,
                    terms,
                } => {
                    let rules = rules.get_or_insert_with(|| self.shared.rules.copy());
                    rules.set(kind, &subject, terms.as_deref());
                }
            }
        }
        changed.extend(namespaces.into_iter().map(Subject::Namespace));
        changed.extend(boards.into_iter().map(Subject::Board));
        if let Some(rules) = rules {
            self.shared.rules.publish(rules);
        }
    }

    pub(super) fn take_batch(&mut self, steady_now: Duration) -> Option<Batch> {
        let mut batch = self.batches.close(steady_now)?;
        batch.pinned_bytes = std::mem::take(&mut self.cache.newly_pinned_bytes);
        self.rooms.publish_bytes(&self.shared.caps);
        Some(batch)
    }
}
