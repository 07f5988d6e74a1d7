//! One frame: a header and a batch of entries, written with one call and checked as a whole.
//!
//! ```text
//! magic (4) | CRC-32 of all that follows (4) | payload bytes (4) | position (8) | synced (8) | payload
//! ```

/// No UTF-8 text holds 0xFF, so a message cannot pose as a frame.
const MAGIC: [u8; 4] = *b"\xffTCJ";
pub const HEADER_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// How much of the stream was known to be synced when this frame was written.
    pub synced: u64,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes`, if it is whole and belongs at this position of its stream.
    pub fn decode(bytes: &'a [u8], position: u64) -> Option<Self> {
        let (checksum, checked) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (length, rest) = checked.split_first_chunk()?;
        let (written_at, rest) = rest.split_first_chunk()?;
        let (synced, rest) = rest.split_first_chunk()?;
        let payload = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let checked = &checked[..HEADER_BYTES - 8 + payload.len()];
        (u64::from_le_bytes(*written_at) == position
            && crc32fast::hash(checked) == u32::from_le_bytes(*checksum))
        .then_some(Self {
            synced: u64::from_le_bytes(*synced),
            payload,
        })
    }

    /// Every whole frame in `bytes`, which start at `position`, whatever lies between them.
    pub fn search(bytes: &'a [u8], position: u64) -> impl Iterator<Item = (u64, Self)> {
        memchr::memmem::find_iter(bytes, &MAGIC).filter_map(move |offset| {
            let position = position.checked_add(offset as u64)?;
            Some((position, Self::decode(&bytes[offset..], position)?))
        })
    }

    pub fn size(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }
}

/// Fills in the header of `frame`, whose payload is already in place behind it.
pub fn seal(frame: &mut [u8], position: u64, synced: u64) {
    let payload_bytes =
        u32::try_from(frame.len() - HEADER_BYTES).expect("a batch fits the reserved space");
    frame[..4].copy_from_slice(&MAGIC);
    frame[8..12].copy_from_slice(&payload_bytes.to_le_bytes());
    frame[12..20].copy_from_slice(&position.to_le_bytes());
    frame[20..28].copy_from_slice(&synced.to_le_bytes());
    let checksum = crc32fast::hash(&frame[8..]);
    frame[4..8].copy_from_slice(&checksum.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_cut_or_move_is_noticed() {
        let mut frame = [&[0; HEADER_BYTES][..], b"payload"].concat();
        seal(&mut frame, 100, 40);
        assert_eq!(
            Frame::decode(&frame, 100),
            Some(Frame {
                synced: 40,
                payload: b"payload"
            })
        );
        assert_eq!(Frame::decode(&frame, 101), None);
        for bit in 0..frame.len() * 8 {
            let mut flipped = frame.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Frame::decode(&flipped, 100), None, "bit {bit}");
            assert_eq!(Frame::decode(&frame[..bit / 8], 100), None);
        }
    }
}
