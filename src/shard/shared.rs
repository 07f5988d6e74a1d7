//! What every core shares, and how a name finds its core.

use std::sync::Arc;

use crate::config::Settings;
use crate::coordinator::{Budget, Caps, Rates, RuleBook, Standing};
use crate::protocol::{Name, SweptText, Timestamp, fold_for_comparison};
use crate::storage::catalog::NoteLocator;

pub struct Shared {
    pub settings: Arc<Settings>,
    pub rates: Rates,
    pub caps: Caps,
    pub budget: Budget,
    pub rules: RuleBook,
    pub standing: Standing,
    pub(super) locator: NoteLocator,
    pub(super) hasher: ahash::RandomState,
}

impl Shared {
    /// Strangers choose the names, so a server takes a fresh random `key` at each start.
    pub fn new(settings: Arc<Settings>, key: [u64; 4]) -> Self {
        let hasher = ahash::RandomState::with_seeds(key[0], key[1], key[2], key[3]);
        let standby_shards = settings.cluster.as_ref().map_or(0, |_| settings.cores);
        Self {
            standing: Standing::new(standby_shards),
            rates: Rates::new(&settings),
            caps: Caps::new(&settings),
            budget: Budget::default(),
            rules: RuleBook::new(settings.cores),
            locator: NoteLocator::new(hasher.clone()),
            hasher,
            settings,
        }
    }

    /// The core that owns the room, or the namespace, of this name.
    pub fn owner(&self, name: &Name) -> usize {
        match self.settings.cores {
            1 => 0,
            cores => ((u128::from(self.hasher.hash_one(name)) * cores as u128) >> 64) as usize,
        }
    }

    /// A room or note that was last written at this time or before is idle. A period of 0 is never.
    pub fn idle_cutoff(&self, now: Timestamp) -> Option<Timestamp> {
        cutoff(self.settings.idle_seconds, now)
    }

    /// The same for a room that has taken just one message.
    pub fn stillborn_cutoff(&self, now: Timestamp) -> Option<Timestamp> {
        cutoff(self.settings.stillborn_seconds, now)
    }

    /// What the duplicate filter knows this text by, unless the text is exempt.
    pub fn fingerprint(&self, room: &Name, text: &SweptText) -> Option<u64> {
        if self.settings.dupe_window.is_zero() {
            return None;
        }
        let folded = fold_for_comparison(text);
        (folded.chars().count() as u64 >= self.settings.dupe_min_length)
            .then(|| self.hasher.hash_one((room, folded)))
    }
}

fn cutoff(period_seconds: u64, now: Timestamp) -> Option<Timestamp> {
    (period_seconds != 0).then(|| now.minus_seconds(period_seconds))
}
