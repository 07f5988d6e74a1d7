//! Every reap and trim is counted in the metrics, and summed up in the log.

use serde_json::Value;

use crate::folder::Chat;
use crate::support::{Server, eventually};

/// Adds up a field over all the log's summaries.
fn logged(server: &Server, field: &str) -> f64 {
    let log = server.log();
    let events = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let summaries = events.filter(|event| event["message"] == "reaped and trimmed");
    summaries.map(|event| event[field].as_f64().unwrap()).sum()
}

#[test]
fn reaps_are_counted_by_kind() {
    let mut server = Server::start(&[("CHAT_IDLE_SECONDS", "4"), ("CHAT_STILLBORN_SECONDS", "3")]);
    for room in ["busy", "busy", "lone", "p-lone"] {
        server.next(room);
    }
    for note in ["a/set/v", "b/set/v", "c/set/v?ttl=1", "d/set/v", "d/delete"] {
        server.get(&format!("/kv/plans/{note}")).ok();
    }
    let expected = [("idle_room", 1.0), ("stillborn_room", 2.0), ("note", 3.0)];
    for (kind, count) in expected {
        let metric = format!(r#"chat_reaped_total{{kind="{kind}"}}"#);
        eventually(&metric, || server.metric(&metric) == count);
    }
    server.stop();
    for (kind, count) in expected {
        assert_eq!(logged(&server, &format!("{kind}s")), count, "{kind}");
    }
}

#[test]
fn a_trim_is_counted_with_the_bytes_that_it_dropped() {
    let mut server = Server::start(&[
        ("CHAT_ROOM_RING_BYTES", "65536"),
        ("CHAT_DUPE_FILTER_SECONDS", "0"),
    ]);
    let say = format!("/r/lobby/say/alice/{}?ack=1&format=json", "x".repeat(4000));
    let mut written_bytes = 0;
    for _ in 0..17 {
        written_bytes += server.get(&say).ok().json()["posted"].to_string().len() + 1;
    }
    let exported_bytes = || server.get("/r/lobby/export").ok().text().len();
    eventually("the ring is trimmed", || exported_bytes() < written_bytes);
    let dropped_bytes = (written_bytes - exported_bytes()) as f64;
    eventually("the trim is counted", || {
        server.metric("chat_trimmed_bytes_total") == dropped_bytes
    });
    assert_eq!(server.metric("chat_trims_total"), 1.0);
    server.stop();
    assert_eq!(logged(&server, "trimmed_bytes"), dropped_bytes);
}
