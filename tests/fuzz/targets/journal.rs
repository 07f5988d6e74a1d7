//! Journal frames and entries. Any bytes may be read as either; and of a well-made stream with one byte changed,
//! recovery keeps exactly the frames before that byte, or reports damage if a later frame says that they were synced.
#![no_main]

use technocore_chat::storage::journal::frame::{Frame, HEADER_BYTES, seal};
use technocore_chat::storage::journal::{Entry, StreamId, Stretch};

/// Cuts the input into payloads.
const SEPARATOR: u8 = b'|';

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[start, low, high, flip, lag], bytes)) = input.split_first_chunk() else {
        return;
    };
    let start = u64::from(start);
    check_entries(bytes);
    check_any_bytes(start, bytes);
    check_changed_byte(
        start,
        bytes,
        usize::from(u16::from_le_bytes([low, high])),
        flip.max(1),
        lag % 4,
    );
});

fn stream(start: u64, bytes: Vec<u8>) -> Stretch {
    Stretch {
        id: StreamId { run: 1, core: 0 },
        start,
        bytes,
    }
}

/// Returns how many entries `payload` holds, if it holds nothing else.
fn check_entries(mut payload: &[u8]) -> Option<usize> {
    let mut count = 0;
    while !payload.is_empty() {
        let (entry, rest) = Entry::decode(payload)?;
        let mut encoded = Vec::new();
        entry.encode(&mut encoded);
        assert!(encoded.len() <= payload.len() - rest.len());
        assert_eq!(
            Entry::decode(&encoded[..encoded.len() - 1]),
            None,
            "a cut entry was read"
        );
        assert_eq!(Entry::decode(&encoded), Some((entry, &[][..])));
        payload = rest;
        count += 1;
    }
    Some(count)
}

fn check_any_bytes(start: u64, bytes: &[u8]) {
    for (position, frame) in Frame::search(bytes, start) {
        let stored = &bytes[(position - start) as usize..][..frame.size()];
        let mut resealed = stored.to_vec();
        seal(&mut resealed, position, frame.synced);
        assert_eq!(resealed, stored);
    }
    let mut stream = stream(start, bytes.to_vec());
    if stream.cut_torn_end().is_ok() {
        assert_eq!(
            stream
                .frames()
                .map(|(_, frame)| frame.size())
                .sum::<usize>(),
            stream.bytes.len()
        );
    }
}

/// Each frame is written while the `lag` frames before it are still unsynced.
fn check_changed_byte(start: u64, input: &[u8], offset: usize, flip: u8, lag: u8) {
    let mut bytes = Vec::new();
    let mut offsets = Vec::new();
    let mut entries = Some(0);
    for payload in input.split(|byte| *byte == SEPARATOR) {
        offsets.push(bytes.len());
        let synced = offsets[offsets.len().saturating_sub(usize::from(lag) + 1)];
        let mut frame = [&[0; HEADER_BYTES], payload].concat();
        seal(
            &mut frame,
            start + bytes.len() as u64,
            start + synced as u64,
        );
        bytes.extend(frame);
        entries = entries
            .zip(check_entries(payload))
            .map(|(sum, count)| sum + count);
    }
    let whole = stream(start, bytes.clone());
    let mut visited = 0;
    let replayed = whole.for_each_entry(whole.end(), |_| {
        visited += 1;
        Ok(())
    });
    assert_eq!(replayed.ok().map(|()| visited), entries);

    let offset = offset % bytes.len();
    bytes[offset] ^= flip;
    let hit = offsets.partition_point(|frame_offset| *frame_offset <= offset) - 1;
    let was_synced = hit + usize::from(lag) + 1 < offsets.len();
    let mut changed = stream(start, bytes);
    assert!(changed.for_each_entry(changed.end(), |_| Ok(())).is_err());
    let kept_bytes = changed.cut_torn_end().ok().map(|_| changed.bytes.len());
    assert_eq!(kept_bytes, (!was_synced).then_some(offsets[hit]));
}
