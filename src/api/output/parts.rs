//! A body that is sent from memory which other replies use too, a small piece at a time.
//!
//! A connection holds no more than one piece of it. That is why a fixed document needs nothing from
//! the buffer budget, and why a page that many clients wait for is counted once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::coordinator::{Claim, HeldBody};

#[derive(Default)]
pub struct Parts {
    /// Each part has the range of its bytes that is still to be sent.
    parts: VecDeque<(Arc<Vec<u8>>, Range<usize>)>,
    /// This pays for the memory, unless that is a fixed document's.
    _claim: Option<Arc<Claim>>,
}

/// A fixed text with gaps, which each reply fills with one short string.
pub struct Template {
    around_gaps: Vec<Arc<Vec<u8>>>,
}

impl Template {
    pub fn new<T: Into<Vec<u8>>>(around_gaps: impl IntoIterator<Item = T>) -> Self {
        let around_gaps = around_gaps.into_iter().map(|text| Arc::new(text.into()));
        Self {
            around_gaps: around_gaps.collect(),
        }
    }

    pub fn fill(&self, filler: &str) -> Parts {
        let filler = Arc::new(filler.as_bytes().to_vec());
        let mut parts = Parts::default();
        for (index, text) in self.around_gaps.iter().enumerate() {
            if index > 0 {
                parts.push(filler.clone());
            }
            parts.push(text.clone());
        }
        parts
    }
}

impl From<HeldBody> for Parts {
    fn from(body: HeldBody) -> Self {
        let shared = (body.claim.bytes().clone(), 0..body.shared_bytes);
        let mut parts = Self {
            parts: VecDeque::from([shared]),
            _claim: Some(body.claim),
        };
        parts.push(Arc::new(body.tail));
        parts
    }
}

impl Parts {
    pub fn push(&mut self, bytes: Arc<Vec<u8>>) {
        let whole = 0..bytes.len();
        self.parts.push_back((bytes, whole));
    }

    /// Adds a fixed text to the end.
    pub fn append(&mut self, mut other: Self) {
        self.parts.append(&mut other.parts);
    }

    /// Returns how many bytes are left.
    pub fn size(&self) -> usize {
        self.parts.iter().map(|(_, left)| left.len()).sum()
    }

    /// Appends the next piece to `out`, or returns false at the end.
    pub fn next(&mut self, out: &mut Vec<u8>) -> bool {
        let piece_bytes = self.size().min(SMALL_REPLY_BYTES_MAX);
        out.reserve_exact(piece_bytes);
        let end = out.len() + piece_bytes;
        while out.len() < end {
            let (bytes, left) = self.parts.front_mut().expect("the size counts the parts");
            let count = left.len().min(end - out.len());
            out.extend_from_slice(&bytes[left.start..left.start + count]);
            left.start += count;
            if left.start == left.end {
                self.parts.pop_front();
            }
        }
        piece_bytes > 0
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size());
        while self.next(&mut bytes) {}
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filled_template_comes_out_whole_in_small_pieces() {
        let around_gaps = ["", &"a".repeat(SMALL_REPLY_BYTES_MAX * 2), "", "b"].map(String::from);
        let mut parts = Template::new(around_gaps.clone()).fill("gap");
        let mut body = Vec::new();
        let mut piece = Vec::new();
        while parts.next(&mut piece) {
            assert!(piece.len() <= SMALL_REPLY_BYTES_MAX);
            body.append(&mut piece);
        }
        assert!(body == around_gaps.join("gap").as_bytes());
    }
}
