//! Checks an Ed25519 signature. It accepts exactly what `ed25519_dalek`'s `verify_strict` does.
//!
//! That function makes three exponentiations in the field: it decompresses the key `A` and the
//! signature's point `R`, and compresses `[s]B - [k]A` to compare it with `R`. This one saves two.
//!
//! - `R` is never decompressed. If its bytes equal those of the computed point, it is that point, and
//!   the check for small order can be made there.
//! - A key is decompressed once, and then remembered.

use std::sync::{LazyLock, Mutex};

use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::Signature;
use sha2::{Digest, Sha512};

use super::PublicKey;
use crate::config::limits::KNOWN_KEYS_MAX;

/// A key that has signed something, and so is valid and not of small order.
struct KnownKey {
    bytes: PublicKey,
    negated: EdwardsPoint,
}

type Place = Mutex<Option<Box<KnownKey>>>;

/// Each key has one place, and replaces whatever is there. A core never waits for a place: one that
/// is in use counts as a miss, which costs only time.
static KNOWN_KEYS: LazyLock<Vec<Place>> =
    LazyLock::new(|| (0..KNOWN_KEYS_MAX).map(|_| Place::default()).collect());

pub fn is_valid(key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
    let number = u32::from_le_bytes([key[0], key[1], key[2], key[3]]);
    let place = &KNOWN_KEYS[number as usize % KNOWN_KEYS_MAX];
    if let Some(negated) = recall(place, key) {
        return equation_holds(key, &negated, message, signature);
    }
    let point = CompressedEdwardsY(*key).decompress();
    let Some(point) = point.filter(|point| !point.is_small_order()) else {
        return false;
    };
    let negated = -point;
    let holds = equation_holds(key, &negated, message, signature);
    if holds && let Ok(mut place) = place.try_lock() {
        let bytes = *key;
        *place = Some(Box::new(KnownKey { bytes, negated }));
    }
    holds
}

fn recall(place: &Place, key: &PublicKey) -> Option<EdwardsPoint> {
    let place = place.try_lock().ok()?;
    let known = place.as_ref().filter(|known| known.bytes == *key)?;
    Some(known.negated)
}

/// The letters are those of RFC 8032, section 5.1.7.
fn equation_holds(
    key: &PublicKey,
    negated_key: &EdwardsPoint,
    message: &[u8],
    signature: &Signature,
) -> bool {
    let Some(s) = Scalar::from_canonical_bytes(*signature.s_bytes()).into_option() else {
        return false;
    };
    let hash = Sha512::new()
        .chain_update(signature.r_bytes())
        .chain_update(key)
        .chain_update(message);
    let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
    let r = EdwardsPoint::vartime_double_scalar_mul_basepoint(&k, negated_key, &s);
    r.compress().as_bytes() == signature.r_bytes() && !r.is_small_order()
}

#[cfg(test)]
mod tests;
