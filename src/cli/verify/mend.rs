//! Puts one wrong byte right, from the CRC-32 of what was written.

/// Other damage looks like one wrong byte with a chance of 255 in 2³² for each byte: 1.6% at this size. Callers cut
/// that further, by requiring the result to be well-formed.
const MENDED_BYTES_MAX: usize = 256 * 1024;
const POLYNOMIAL: u32 = 0xEDB8_8320;

/// Whether `bytes` are now what was written: true if at most one byte, of theirs or of `checksum`, was wrong.
pub fn restore(bytes: &mut [u8], checksum: u32) -> bool {
    // A CRC is linear, so the difference is the error's own CRC. Run backwards, the register is one byte wide at the
    // place where the error went in.
    let mut register = crc32fast::hash(bytes) ^ checksum;
    if register == 0 {
        return true;
    }
    if bytes.len() > MENDED_BYTES_MAX {
        return false;
    }
    let checksum_may_be_wrong = register
        .to_le_bytes()
        .iter()
        .filter(|byte| **byte != 0)
        .count()
        == 1;
    let mut suspects = Vec::new();
    for offset in (0..bytes.len()).rev() {
        for _ in 0..8 {
            register = if register >> 31 == 1 {
                (register ^ POLYNOMIAL) << 1 | 1
            } else {
                register << 1
            };
        }
        suspects.extend(u8::try_from(register).map(|error| (offset, error)));
    }
    match (&suspects[..], checksum_may_be_wrong) {
        (&[(offset, error)], false) => bytes[offset] ^= error,
        ([], true) => {}
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN: &[u8] =
        b"room-owners/d-plans/did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX";

    #[test]
    fn every_wrong_byte_is_put_right() {
        let checksum = crc32fast::hash(WRITTEN);
        for (offset, error) in
            (0..WRITTEN.len()).flat_map(|offset| (1..=255).map(move |error| (offset, error)))
        {
            let mut bytes = WRITTEN.to_vec();
            bytes[offset] ^= error;
            assert!(
                restore(&mut bytes, checksum) && bytes == WRITTEN,
                "{error:#x} at {offset}"
            );
        }
        let mut bytes = WRITTEN.to_vec();
        assert!(restore(&mut bytes, checksum ^ 0x5a00) && bytes == WRITTEN);
    }

    #[test]
    fn two_wrong_bytes_are_left_alone() {
        for offset in 1..WRITTEN.len() {
            let mut bytes = WRITTEN.to_vec();
            (bytes[0], bytes[offset]) = (bytes[0] ^ 1, bytes[offset] ^ 1);
            let damaged = bytes.clone();
            assert!(!restore(&mut bytes, crc32fast::hash(WRITTEN)) && bytes == damaged);
        }
    }
}
