//! The importer's parsers. Whatever a file holds, what comes out keeps the rules that the server relies on, and would
//! be imported again unchanged.
#![no_main]

use technocore_chat::config::limits::{IMPORT_NUMBER_MAX, RECORD_BYTES_MAX};
use technocore_chat::import::parse::*;
use technocore_chat::protocol::{Did, Name, Record, RoomNote, SweptText, Timestamp};

/// 2026-12-25T15:18:14Z, which lies between the times in the dictionary.
const CUTOFF: Timestamp = Timestamp(1_798_211_894_000_000);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else {
        return;
    };
    match choice % 4 {
        0 => check_room(bytes, None),
        1 => check_room(bytes, Some(CUTOFF)),
        2 => RoomNote::ALL
            .into_iter()
            .for_each(|kind| check_note(kind, bytes)),
        _ => check_numbers(bytes),
    }
});

fn check_room(bytes: &[u8], cutoff: Option<Timestamp>) {
    let room = parse_room(bytes, cutoff);
    let mut records = Vec::new();
    for line in room.content.split_inclusive(|byte| *byte == b'\n') {
        let record = Record::parse(line).expect("each line is a record");
        assert!(line.len() <= RECORD_BYTES_MAX && line.ends_with(b"}\n"));
        assert_eq!(
            SweptText::message(record.text.clone())
                .expect("it may be stored")
                .as_str(),
            record.text
        );
        let mut text_view = Vec::new();
        record.write_text(&mut text_view);
        assert_eq!(
            text_view
                .iter()
                .filter(|byte| byte.is_ascii_control())
                .count(),
            1,
            "a record forges a line"
        );
        match (Did::parse(&record.from), record.nonce) {
            (Some(did), Some(nonce)) => {
                let guard = room.nonces[did.key()];
                assert!(
                    guard.nonce >= nonce && guard.seq >= record.seq,
                    "a signed message can be replayed"
                );
            }
            (did, _) => assert!(did.is_some() || Name::parse(record.from.as_bytes()).is_some()),
        }
        records.push(record);
    }
    assert_eq!(
        (room.records, room.first_seq),
        (
            records.len() as u64,
            records.first().map_or(0, |first| first.seq)
        )
    );
    assert!(records.is_sorted_by(|a, b| a.seq < b.seq));
    assert!(
        records
            .iter()
            .all(|record| (1..=room.last_seq).contains(&record.seq))
            && room.last_seq <= IMPORT_NUMBER_MAX
    );
    if cutoff.is_some() {
        assert!(
            records.is_sorted_by_key(Record::time),
            "expiry is found by bisection"
        );
        assert_eq!(room.newest_at, records.last().map(Record::time));
    }
    let again = parse_room(&room.content, cutoff);
    assert_eq!(
        (again.content, again.flaws),
        (room.content, Default::default())
    );
}

fn check_note(kind: RoomNote, bytes: &[u8]) {
    let id = kind.id(Name::constant("d-room"));
    let value = match parse_note(&id, bytes) {
        ParsedNote::Whole(value) => Some(value).filter(|value| value.as_bytes() == bytes),
        ParsedNote::Swept(value) => Some(value).filter(|value| value.as_bytes() != bytes),
        ParsedNote::Replaced(stand_in) => Some(stand_in.value.to_owned()),
        ParsedNote::Skipped(_) => {
            return assert_eq!(kind, RoomNote::Topic, "an owned room was opened to anyone");
        }
    };
    let value = value.expect("a change is reported, and nothing else is");
    assert!(kind != RoomNote::Nonce || value.parse::<u64>().is_ok());
    assert_eq!(parse_note(&id, value.as_bytes()), ParsedNote::Whole(value));
}

fn check_numbers(bytes: &[u8]) {
    let state = parse_seq_state(bytes);
    for (_, remembered) in &state.names {
        assert!(remembered.last_seq.max(remembered.generation) <= IMPORT_NUMBER_MAX);
        assert!(remembered.generation > 0 || remembered.last_seq == 0);
    }
    let is_object = serde_json::from_slice::<serde_json::Map<_, _>>(bytes).is_ok();
    assert!(!(is_object && state.torn), "a whole file was called torn");
    assert!(
        state
            .names
            .starts_with(&parse_seq_state(&bytes[..bytes.len() / 2]).names),
        "a cut file gave other names"
    );

    if let Some(counters) = parse_counters(bytes) {
        assert_eq!(
            parse_counters(&serde_json::to_vec(&counters).unwrap()),
            Some(counters)
        );
    }
}
