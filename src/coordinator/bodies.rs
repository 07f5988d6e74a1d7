//! The large reply bodies that are being sent, so that replies with the same bytes share one copy.
//!
//! One write can wake thousands of long polls that all get the same page. Each renders it, finds
//! here that it is being sent already, and keeps only its own footer.

use std::sync::{Arc, Mutex, Weak};

use ahash::{AHashMap, RandomState};

use super::{Budget, Client, Reservation, Share};
use crate::config::limits::{SHARED_BODY_KEY_BYTES, SMALL_REPLY_BYTES_MAX};
use crate::protocol::Refusal;

/// A body counts against the budget once, however many replies use it.
struct SharedBody {
    bytes: Arc<Vec<u8>>,
    _reservation: Reservation,
    /// These are the claims on the body, by the address of their client in memory. A live claim
    /// keeps its client alive, so no other client can have that address.
    claims: Mutex<AHashMap<usize, Weak<Claim>>>,
}

/// One client's use of a body. The body counts against that client's share once, however many of
/// its replies use it, and for no longer than they do.
pub struct Claim {
    body: Arc<SharedBody>,
    _share: Share,
}

/// A reply's body: the start of a shared one, and then what is its own.
pub struct HeldBody {
    pub claim: Arc<Claim>,
    pub shared_bytes: usize,
    pub tail: Vec<u8>,
}

/// Each core has one of these, so its lock is never contended.
#[derive(Default)]
pub struct Bodies {
    hasher: RandomState,
    by_start: Mutex<AHashMap<u64, Weak<SharedBody>>>,
}

impl Claim {
    pub fn bytes(&self) -> &Arc<Vec<u8>> {
        &self.body.bytes
    }
}

impl Bodies {
    /// Holds a large body for `client`, or refuses if the budget or the client's share is spent.
    pub fn hold(
        &self,
        bytes: Vec<u8>,
        budget: &Budget,
        client: &Arc<Client>,
    ) -> Result<HeldBody, Refusal> {
        let key = self.hasher.hash_one(&bytes[..SHARED_BODY_KEY_BYTES]);
        let mut by_start = self.by_start.lock().expect("no holder panics");
        if let Some(body) = by_start.get(&key).and_then(Weak::upgrade) {
            let shared_bytes = common_start(&body.bytes, &bytes);
            if bytes.len() - shared_bytes <= SMALL_REPLY_BYTES_MAX / 4 {
                return Ok(HeldBody {
                    claim: claim(body, budget, client)?,
                    shared_bytes,
                    tail: bytes[shared_bytes..].to_vec(),
                });
            }
        }
        let shared_bytes = bytes.len();
        let body = Arc::new(SharedBody {
            _reservation: budget.reserve(bytes.len())?,
            bytes: Arc::new(bytes),
            claims: Mutex::default(),
        });
        // Sweeping only a full map keeps it in proportion to the live bodies, at little cost.
        if by_start.len() == by_start.capacity() {
            by_start.retain(|_, body| body.strong_count() > 0);
        }
        by_start.insert(key, Arc::downgrade(&body));
        Ok(HeldBody {
            claim: claim(body, budget, client)?,
            shared_bytes,
            tail: Vec::new(),
        })
    }
}

fn claim(
    body: Arc<SharedBody>,
    budget: &Budget,
    client: &Arc<Client>,
) -> Result<Arc<Claim>, Refusal> {
    let key = Arc::as_ptr(client).addr();
    let mut claims = body.claims.lock().expect("no holder panics");
    if let Some(claim) = claims.get(&key).and_then(Weak::upgrade) {
        return Ok(claim);
    }
    let claim = Arc::new(Claim {
        _share: budget.share_reply(client, body.bytes.len())?,
        body: body.clone(),
    });
    if claims.len() == claims.capacity() {
        claims.retain(|_, claim| claim.strong_count() > 0);
    }
    claims.insert(key, Arc::downgrade(&claim));
    Ok(claim)
}

/// Returns a length up to which two bodies are the same. Comparing whole blocks is many times
/// faster than comparing bytes, and loses less than a block.
fn common_start(first: &[u8], second: &[u8]) -> usize {
    const BLOCK_BYTES: usize = 1024;
    let pairs = first.chunks(BLOCK_BYTES).zip(second.chunks(BLOCK_BYTES));
    let equal = pairs.take_while(|(first, second)| first == second);
    equal.map(|(block, _)| block.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    const PAGE_BYTES: usize = 100_000;

    fn page(footer: &str) -> Vec<u8> {
        [&[b'x'; PAGE_BYTES], footer.as_bytes()].concat()
    }

    fn bytes_of(held: &HeldBody) -> Vec<u8> {
        [&held.claim.bytes()[..held.shared_bytes], &held.tail].concat()
    }

    #[test]
    fn replies_that_differ_in_their_footers_share_a_body_and_each_client_pays_while_it_waits() {
        let bodies = Bodies::default();
        let budget = Budget::default();
        let quick = Arc::new(Client::new(0));
        let slow = Arc::new(Client::new(0));
        let first = bodies.hold(page(""), &budget, &quick).unwrap();
        let second = bodies.hold(page("# one"), &budget, &slow).unwrap();
        let third = bodies.hold(page("# two"), &budget, &slow).unwrap();
        assert!(bytes_of(&first) == page(""));
        assert!(bytes_of(&second) == page("# one"));
        assert!(bytes_of(&third) == page("# two"));

        drop(first);
        assert_eq!(budget.used_bytes(), PAGE_BYTES);
        assert_eq!(quick.buffer_bytes.load(Relaxed), 0);
        assert_eq!(slow.buffer_bytes.load(Relaxed), PAGE_BYTES);
        drop([second, third]);
        assert_eq!(budget.used_bytes(), 0);
    }

    #[test]
    fn bodies_that_only_start_alike_are_held_apart() {
        let bodies = Bodies::default();
        let budget = Budget::default();
        let client = Arc::new(Client::new(0));
        let mut other = page("");
        other[PAGE_BYTES / 2] = b'y';
        let _first = bodies.hold(page(""), &budget, &client).unwrap();
        let second = bodies.hold(other.clone(), &budget, &client).unwrap();
        assert!(bytes_of(&second) == other);
        assert_eq!(budget.used_bytes(), 2 * PAGE_BYTES);
    }
}
