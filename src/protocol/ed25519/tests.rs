//! Sets `is_valid` against `verify_strict`, above all on the points where verifiers differ.

use curve25519_dalek::constants::EIGHT_TORSION;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};

use super::*;

/// Asserts that the two agree, both before the key is known and after, and returns the verdict.
fn agreed_verdict(key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
    let strict =
        VerifyingKey::from_bytes(key).and_then(|key| key.verify_strict(message, signature));
    for _ in 0..2 {
        let ours = is_valid(key, message, signature);
        assert_eq!(ours, strict.is_ok(), "{key:?} {message:?} {signature:?}");
    }
    strict.is_ok()
}

fn random_bytes<const COUNT: usize>(random: &mut fastrand::Rng) -> [u8; COUNT] {
    std::array::from_fn(|_| random.u8(..))
}

fn random_scalar(random: &mut fastrand::Rng) -> Scalar {
    Scalar::from_bytes_mod_order_wide(&random_bytes(random))
}

/// Signs as the holder of `secret` would, but with any bytes for the key and for `R`.
fn sign_with(
    key: &PublicKey,
    secret: Scalar,
    r: [u8; 32],
    nonce: Scalar,
    message: &[u8],
) -> Signature {
    let hash = Sha512::digest([&r, key, message].concat());
    let k = Scalar::from_bytes_mod_order_wide(&hash.into());
    Signature::from_components(r, (nonce + k * secret).to_bytes())
}

/// Every way to write a point of small order, the non-canonical ones too.
fn small_order_encodings() -> Vec<[u8; 32]> {
    let mut encodings = Vec::from(EIGHT_TORSION.map(|point| point.compress().to_bytes()));
    // These are y = p and y = p + 1, which stand for 0 and 1.
    for lowest in [0xed, 0xee] {
        let mut wrapped = [0xff; 32];
        wrapped[0] = lowest;
        wrapped[31] = 0x7f;
        encodings.push(wrapped);
    }
    for mut other_sign in encodings.clone() {
        other_sign[31] ^= 0x80;
        encodings.push(other_sign);
    }
    encodings
}

#[test]
fn honest_signatures_pass_and_no_flipped_bit_does() {
    let signer = SigningKey::from_bytes(&[7; 32]);
    let key = signer.verifying_key().to_bytes();
    let signature = signer.sign(b"text");
    assert!(agreed_verdict(&key, b"text", &signature));
    assert!(!agreed_verdict(&key, b"test", &signature));
    for bit in 0..512 {
        let mut flipped = signature.to_bytes();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(!agreed_verdict(
            &key,
            b"text",
            &Signature::from_bytes(&flipped)
        ));
    }
    // Most of these keys are in the same table as the one that is now known.
    for bit in 0..256 {
        let mut flipped = key;
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert!(!agreed_verdict(&flipped, b"text", &signature));
    }
}

#[test]
fn a_scalar_past_the_order_is_refused() {
    let signer = SigningKey::from_bytes(&[8; 32]);
    let signature = signer.sign(b"text");
    let mut s = *signature.s_bytes();
    // The scalar -1 is written as the order less one, and the first carry adds that one.
    let mut carry = 1;
    for (byte, added) in s.iter_mut().zip((-Scalar::ONE).to_bytes()) {
        let sum = u16::from(*byte) + u16::from(added) + carry;
        *byte = sum as u8;
        carry = sum >> 8;
    }
    assert_eq!(
        Scalar::from_bytes_mod_order(s).as_bytes(),
        signature.s_bytes()
    );
    let wrapped = Signature::from_components(*signature.r_bytes(), s);
    assert!(!agreed_verdict(
        &signer.verifying_key().to_bytes(),
        b"text",
        &wrapped
    ));
}

/// With torsion in the key or in `R`, the equation holds for about one message in eight.
#[test]
fn points_of_mixed_order_get_the_same_verdicts() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut mixed_accepted = 0;
    let mut refused = 0;
    for key_torsion in EIGHT_TORSION {
        let secret = random_scalar(&mut random);
        let key = (EdwardsPoint::mul_base(&secret) + key_torsion)
            .compress()
            .to_bytes();
        for r_torsion in EIGHT_TORSION {
            for message in 0..8 {
                let nonce = random_scalar(&mut random);
                let r = (EdwardsPoint::mul_base(&nonce) + r_torsion)
                    .compress()
                    .to_bytes();
                let signature = sign_with(&key, secret, r, nonce, &[message]);
                if agreed_verdict(&key, &[message], &signature) {
                    mixed_accepted += usize::from(r_torsion != EdwardsPoint::default());
                } else {
                    refused += 1;
                }
            }
        }
    }
    assert!(
        mixed_accepted > 20 && refused > 300,
        "{mixed_accepted} {refused}"
    );
}

/// The equation holds for many of these, so only the check of the order refuses them.
#[test]
fn a_key_or_an_r_of_small_order_is_refused_however_it_is_written() {
    let mut random = fastrand::Rng::with_seed(2);
    for small in small_order_encodings() {
        for torsion in EIGHT_TORSION {
            for message in 0..4 {
                let scalar = random_scalar(&mut random);
                let large = (EdwardsPoint::mul_base(&scalar) + torsion)
                    .compress()
                    .to_bytes();
                let by_small_key = sign_with(&small, Scalar::ZERO, large, scalar, &[message]);
                assert!(!agreed_verdict(&small, &[message], &by_small_key));
                let with_small_r = sign_with(&large, scalar, small, Scalar::ZERO, &[message]);
                assert!(!agreed_verdict(&large, &[message], &with_small_r));
            }
        }
    }
}

/// A hash never gives these scalars, whose halves are empty, full, or carry into a 129th bit.
#[test]
fn the_halves_of_a_scalar_add_up_at_their_edges() {
    let mut random = fastrand::Rng::with_seed(4);
    let full_half = Scalar::from(u128::MAX);
    let edges = [
        Scalar::ZERO,
        Scalar::ONE,
        Scalar::from(1_u128 << 127),
        full_half,
        full_half + Scalar::ONE,
        full_half + full_half + Scalar::ONE,
        -Scalar::ONE,
    ];
    for torsion in EIGHT_TORSION {
        let point = EdwardsPoint::mul_base(&random_scalar(&mut random)) + torsion;
        let points = KeyPoints::of(point.compress().as_bytes()).unwrap();
        for k in edges {
            for s in edges {
                let expected = EdwardsPoint::mul_base(&s) - add_up(point, &k);
                assert_eq!(points.combine(&k, &s), expected, "{k:?} {s:?}");
            }
        }
    }
}

/// Multiplies by additions alone, which the library does without vector instructions on every CPU.
fn add_up(point: EdwardsPoint, scalar: &Scalar) -> EdwardsPoint {
    let mut sum = EdwardsPoint::default();
    for bit in (0..256).rev() {
        sum += sum;
        if scalar.as_bytes()[bit / 8] >> (bit % 8) & 1 == 1 {
            sum += point;
        }
    }
    sum
}

/// `verify_strict` runs on the same vector instructions as `is_valid`, so it could share a wrong
/// point. Points of small order have coordinates of 0 and -1, which try a back end's carries.
#[test]
fn this_cpus_back_end_agrees_with_plain_additions() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut points = Vec::from(EIGHT_TORSION);
    // The lowest and the highest y that there are, and those past p, which are not canonical.
    for lowest in 0..=255 {
        let mut low = [0; 32];
        let mut high = [0xff; 32];
        low[0] = lowest;
        high[0] = lowest;
        let encodings = [low, high].map(CompressedEdwardsY);
        points.extend(encodings.iter().filter_map(|y| y.decompress()));
    }
    assert!(points.len() > 200);
    for point in points {
        let k = random_scalar(&mut random);
        let s = random_scalar(&mut random);
        let expected = EdwardsPoint::mul_base(&s) - add_up(point, &k);
        let found = match KeyPoints::of(point.compress().as_bytes()) {
            Some(points) => points.combine(&k, &s),
            None => EdwardsPoint::vartime_double_scalar_mul_basepoint(&k, &-point, &s),
        };
        assert_eq!(found.compress(), expected.compress(), "{point:?}");
    }
}

#[test]
fn random_bytes_are_refused() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let s = random_scalar(&mut random).to_bytes();
        let signature = Signature::from_components(random_bytes(&mut random), s);
        assert!(!agreed_verdict(
            &random_bytes(&mut random),
            b"text",
            &signature
        ));
    }
}
