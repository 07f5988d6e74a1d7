//! Counts the copies of each text that a shard's rooms have lately accepted.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::Duration;

use ahash::AHashMap;

use crate::config::Settings;
use crate::config::limits::{
    DUPLICATE_TEXTS_A_CORE_MIN, DUPLICATE_TEXTS_MAX, MAINTENANCE_STEP_LINES,
};

pub(in crate::shard) struct Duplicates {
    copies: AHashMap<u64, u32>,
    /// Each accepted copy and when it stops counting, in steady milliseconds; oldest first.
    accepted: VecDeque<(u64, u64)>,
    accepted_max: usize,
    window_millis: u64,
}

impl Duplicates {
    pub fn new(settings: &Settings) -> Self {
        Self {
            copies: AHashMap::new(),
            accepted: VecDeque::new(),
            accepted_max: (DUPLICATE_TEXTS_MAX / settings.cores).max(DUPLICATE_TEXTS_A_CORE_MIN),
            window_millis: settings.dupe_window.as_millis() as u64,
        }
    }

    pub fn copies(&mut self, fingerprint: u64, now: Duration) -> u64 {
        // After a flood, more copies may have expired than one step can forget. The count would
        // then be too high, and letting a copy pass is better than refusing a fair one.
        if self.expire(now) {
            return 0;
        }
        self.copies.get(&fingerprint).copied().unwrap_or(0).into()
    }

    pub fn accept(&mut self, fingerprint: u64, now: Duration) {
        if self.accepted.len() == self.accepted_max {
            self.forget_oldest();
        }
        self.accepted
            .push_back((fingerprint, now.as_millis() as u64 + self.window_millis));
        *self.copies.entry(fingerprint).or_default() += 1;
    }

    /// Forgets one step's worth of copies that no longer count. Returns whether there may be more.
    pub fn expire(&mut self, now: Duration) -> bool {
        let now_millis = now.as_millis() as u64;
        for _ in 0..MAINTENANCE_STEP_LINES {
            if self
                .accepted
                .front()
                .is_none_or(|(_, until)| *until > now_millis)
            {
                return false;
            }
            self.forget_oldest();
        }
        true
    }

    fn forget_oldest(&mut self) {
        let Some((fingerprint, _)) = self.accepted.pop_front() else {
            return;
        };
        if let Entry::Occupied(mut copies) = self.copies.entry(fingerprint) {
            *copies.get_mut() -= 1;
            if *copies.get() == 0 {
                copies.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_may_be_a_fraction_of_a_second() {
        let settings = Settings::from_variables([("CHAT_DUPE_FILTER_SECONDS", "0.5")]).unwrap();
        let mut filter = Duplicates::new(&settings);
        filter.accept(7, Duration::ZERO);
        let copies = [499, 500].map(|now| filter.copies(7, Duration::from_millis(now)));
        assert_eq!(copies, [1, 0]);
    }

    #[test]
    fn a_flood_expires_in_steps() {
        let mut filter = Duplicates::new(
            &Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap(),
        );
        for text in 0..=MAINTENANCE_STEP_LINES as u64 {
            filter.accept(text, Duration::ZERO);
        }
        let later = Duration::from_secs(60);
        assert!(filter.expire(later));
        assert_eq!(filter.accepted.len(), 1);
        assert!(!filter.expire(later));
        assert!(filter.copies.is_empty());
    }

    #[test]
    fn each_copy_counts_for_the_window_and_memory_is_bounded() {
        let mut filter = Duplicates::new(
            &Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap(),
        );
        let at = Duration::from_secs;
        filter.accept(7, at(0));
        filter.accept(7, at(30));
        assert_eq!([59, 60, 90].map(|now| filter.copies(7, at(now))), [2, 1, 0]);
        for text in 0..2 * DUPLICATE_TEXTS_MAX as u64 {
            filter.accept(text, at(100));
        }
        assert_eq!(
            (filter.copies.len(), filter.accepted.len()),
            (DUPLICATE_TEXTS_MAX, DUPLICATE_TEXTS_MAX)
        );
    }
}
