//! A place in a cluster's log. The log is a row of records, each of which holds journal entries.

use serde::{Deserialize, Serialize};

/// The end of one record. Two hosts at equal positions have applied the same history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    /// The record's number.
    pub index: u64,
    /// The size of the entries of all records up to it.
    pub bytes: u64,
    /// The CRC-32 of those entries, begun from a random value when the cluster was founded.
    pub checksum: u32,
}

impl LogPosition {
    /// Where the log ends once a record with these entries follows.
    pub fn after(self, entries: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(entries);
        Self {
            index: self.index + 1,
            bytes: self.bytes + entries.len() as u64,
            checksum: hasher.finalize(),
        }
    }
}
