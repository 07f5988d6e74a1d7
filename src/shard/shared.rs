//! What every core shares, and how a name finds its core.

use std::sync::Arc;

use crate::config::Settings;
use crate::coordinator::{Budget, Caps, Rates};
use crate::protocol::{Name, SweptText, fold_for_comparison};

pub struct Shared {
    pub settings: Arc<Settings>,
    pub rates: Rates,
    pub caps: Caps,
    pub budget: Budget,
    hasher: ahash::RandomState,
}

impl Shared {
    /// Strangers choose the names, so a server takes a fresh random `key` at each start.
    pub fn new(settings: Arc<Settings>, key: [u64; 4]) -> Self {
        let hasher = ahash::RandomState::with_seeds(key[0], key[1], key[2], key[3]);
        Self {
            rates: Rates::new(&settings),
            caps: Caps::new(&settings),
            budget: Budget::default(),
            hasher,
            settings,
        }
    }

    pub fn owner(&self, name: &Name) -> usize {
        match self.settings.cores {
            1 => 0,
            cores => ((u128::from(self.hasher.hash_one(name)) * cores as u128) >> 64) as usize,
        }
    }

    /// What the duplicate filter knows this text by, unless the text is exempt.
    pub fn fingerprint(&self, room: &Name, text: &SweptText) -> Option<u64> {
        if self.settings.dupe_filter_seconds == 0 {
            return None;
        }
        let folded = fold_for_comparison(text);
        (folded.chars().count() as u64 >= self.settings.dupe_min_length)
            .then(|| self.hasher.hash_one((room, folded)))
    }
}
