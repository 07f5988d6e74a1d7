//! The order in which the reader threads take loads.
//!
//! Point loads go before bulk loads, and some readers are never given a bulk load, so that a small
//! request never waits behind large ones. Within each lane, clients take turns.

use std::collections::VecDeque;

use hashlink::LinkedHashMap;

use crate::shard::{Lane, Load};

/// Each client's waiting items, with the client whose turn is next in front.
struct Turns<T>(LinkedHashMap<u64, VecDeque<T>, ahash::RandomState>);

impl<T> Turns<T> {
    fn new() -> Self {
        Self(LinkedHashMap::default())
    }

    fn push(&mut self, client: u64, item: T) {
        match self.0.get_mut(&client) {
            Some(items) => items.push_back(item),
            None => {
                self.0.insert(client, VecDeque::from([item]));
            }
        }
    }

    fn pop(&mut self) -> Option<T> {
        let (&client, _) = self.0.front()?;
        let items = self.0.to_back(&client).expect("it was in front");
        let item = items.pop_front();
        if items.is_empty() {
            self.0.pop_back();
        }
        item
    }
}

/// Holds each load with the core that sent it. A request has a bounded number of loads under way,
/// and connections are bounded, so this needs no bound of its own.
pub struct LoadQueue {
    point: Turns<(usize, Load)>,
    bulk: Turns<(usize, Load)>,
    running_bulk_loads: usize,
    running_bulk_loads_max: usize,
}

impl LoadQueue {
    pub fn new(readers: usize) -> Self {
        Self {
            point: Turns::new(),
            bulk: Turns::new(),
            running_bulk_loads: 0,
            running_bulk_loads_max: readers.div_ceil(2),
        }
    }

    pub fn push(&mut self, core: usize, load: Load) {
        let turns = match load.lane {
            Lane::Point => &mut self.point,
            Lane::Bulk => &mut self.bulk,
        };
        turns.push(load.client, (core, load));
    }

    /// Returns the next load and its core. Call `finish` once it has run.
    pub fn take(&mut self) -> Option<(usize, Load)> {
        if let Some(next) = self.point.pop() {
            return Some(next);
        }
        if self.running_bulk_loads == self.running_bulk_loads_max {
            return None;
        }
        let next = self.bulk.pop()?;
        self.running_bulk_loads += 1;
        Some(next)
    }

    pub fn running_bulk_loads(&self) -> usize {
        self.running_bulk_loads
    }

    pub fn has_point_loads(&self) -> bool {
        !self.point.0.is_empty()
    }

    pub fn finish(&mut self, lane: Lane) {
        if lane == Lane::Bulk {
            self.running_bulk_loads -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(loads: &[(Lane, u64)]) -> LoadQueue {
        let mut queue = LoadQueue::new(4);
        for (lane, client) in loads {
            queue.push(0, Load::empty(*lane, *client));
        }
        queue
    }

    fn take_all(queue: &mut LoadQueue) -> Vec<(Lane, u64)> {
        let loads = std::iter::from_fn(|| queue.take());
        loads.map(|(_, load)| (load.lane, load.client)).collect()
    }

    #[test]
    fn clients_take_turns() {
        let mut queue = queue_of(&[1, 1, 1, 2, 3, 2].map(|client| (Lane::Point, client)));
        let expected = [1, 2, 3, 1, 2, 1].map(|client| (Lane::Point, client));
        assert_eq!(take_all(&mut queue), expected);
    }

    #[test]
    fn point_loads_go_first_and_bulk_loads_get_half_the_readers() {
        let bulk = (Lane::Bulk, 1);
        let point = (Lane::Point, 2);
        let mut queue = queue_of(&[bulk, bulk, bulk, bulk, point]);
        assert_eq!(take_all(&mut queue), [point, bulk, bulk]);
        queue.finish(Lane::Bulk);
        assert_eq!(take_all(&mut queue), [bulk]);
    }
}
