//! Checks an Ed25519 signature. It accepts exactly what `ed25519_dalek`'s `verify_strict` does.
//!
//! That function decompresses the key `A` and the signature's point `R`, computes `[s]B - [k]A` with
//! 253 doublings, and compresses the result to compare it with `R`. This one does less.
//!
//! - `R` is never decompressed. If its bytes equal those of the computed point, it is that point, and
//!   the check for small order can be made there.
//! - A key is decompressed once, and then remembered.
//! - `[2^128]A` is remembered with it. The two halves of `k` then share their doublings, so half as
//!   many are needed. `k` is split as a whole number, so this is exact for a key of mixed order too.

mod known_keys;

use std::sync::LazyLock;

use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::scalar::HalfWidthScalar;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::Signature;
use sha2::{Digest, Sha512};

use self::known_keys::KnownKeys;
use super::PublicKey;
use crate::config::limits::KNOWN_KEYS_MAX;

/// A key is kept only once it has signed something.
static KNOWN_KEYS: LazyLock<KnownKeys<KeyPoints>> =
    LazyLock::new(|| KnownKeys::new(KNOWN_KEYS_MAX));

pub fn is_valid(key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
    if let Some(points) = KNOWN_KEYS.recall(key) {
        return equation_holds(key, &points, message, signature);
    }
    let Some(points) = KeyPoints::of(key) else {
        return false;
    };
    let holds = equation_holds(key, &points, message, signature);
    if holds {
        KNOWN_KEYS.remember(key, points);
    }
    holds
}

/// What the low and the high half of `k` multiply.
#[derive(Clone)]
struct KeyPoints {
    /// This is `-A`.
    low: EdwardsPoint,
    /// This is `-[2^128]A`.
    high: EdwardsPoint,
}

impl KeyPoints {
    /// Gives `None` for a key that is no point, or is of small order.
    fn of(key: &PublicKey) -> Option<Self> {
        let point = CompressedEdwardsY(*key).decompress()?;
        if point.is_small_order() {
            return None;
        }
        let low = -point;
        let shift = Scalar::from(u128::MAX) + Scalar::ONE;
        // Unlike the plain product, this function skips a scalar's leading zeros.
        let high = EdwardsPoint::vartime_double_scalar_mul_basepoint(&shift, &low, &Scalar::ZERO);
        Some(Self { low, high })
    }

    /// Computes `[s]B - [k]A`.
    fn combine(&self, k: &Scalar, s: &Scalar) -> EdwardsPoint {
        let (halves, _) = k.as_bytes().as_chunks();
        let k_low = HalfWidthScalar::from_bytes(halves[0]);
        let k_high = HalfWidthScalar::from_bytes(halves[1]);
        EdwardsPoint::vartime_triple_scalar_mul_basepoint(&k_low, &self.low, &k_high, &self.high, s)
    }
}

/// The letters are those of RFC 8032, section 5.1.7.
fn equation_holds(
    key: &PublicKey,
    points: &KeyPoints,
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
    let r = points.combine(&k, &s);
    r.compress().as_bytes() == signature.r_bytes() && !r.is_small_order()
}

#[cfg(test)]
mod tests;
