//! Notes, their listing and conditional writes.

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Request, Server};

#[test]
fn a_write_answers_with_the_size_in_bytes_and_a_read_with_the_value_alone() {
    let server = Server::start(&[]);
    for reply in [
        server.get("/kv/ns/key/set/%20é𝄞"),
        server.post("/kv/ns/key", &json!({"value": "é𝄞\t"})),
    ] {
        let reply = reply.ok();
        assert_recent_timestamp(
            reply
                .text()
                .strip_prefix("ok ns/key 6B ")
                .unwrap()
                .trim_end_matches('\n'),
        );
    }
    assert_eq!(
        server.get("/kv/ns/key?format=json&limit=junk").text(),
        format!("{BANNER}\n\né𝄞\n")
    );

    let written = server.json("/kv/ns/key/set/ab");
    assert_eq!(keys(&written), "ns key bytes ts");
    assert_has(&written, json!({"ns": "ns", "key": "key", "bytes": 2}));
    assert_eq!(server.note("ns/key").unwrap(), "ab");
    assert_eq!(
        (server.note("ns/other"), server.note("other/key")),
        (None, None)
    );
}

#[test]
fn a_listing_is_sorted_by_bytes_and_merges_stored_with_fresh_keys() {
    let mut server = Server::start(&[("CHAT_CORES", "3")]);
    // Topics live with their rooms, so this namespace is spread over the cores.
    let write = |server: &Server, keys: &[&str]| {
        for key in keys {
            server.set(&format!("ns/{key}"), "v");
            server.set(&format!("topic/{key}"), "v");
        }
    };
    write(&server, &["b", "a_b", "10", "p-hidden", "p"]);
    server.set("ns2/stranger", "v");
    server.restart(&[]);
    write(&server, &["a-b", "9", "b", "mb-p-hidden", "a"]);

    let expected = ["10", "9", "a", "a-b", "a_b", "b", "p"];
    for ns in ["ns", "topic"] {
        assert_eq!(
            server.get(&format!("/kv/{ns}")).lines(),
            expected.map(|key| format!("/kv/{ns}/{key}"))
        );
        assert_eq!(
            server.json(&format!("/kv/{ns}")),
            json!({"ns": ns, "keys": expected})
        );
    }
    assert_eq!(server.json("/kv/none"), json!({"ns": "none", "keys": []}));
    assert_eq!(server.get("/kv/none").ok().line("/kv/"), None);
}

#[test]
fn a_lost_condition_ends_with_the_current_value() {
    let server = Server::start(&[]);
    server.set("ns/key", "é𝄞 # x");
    for (query, first_line) in [
        ("if=old", "409 note ns/key changed since you read it"),
        (
            "if_absent=1&format=json&unknown=1",
            "409 note ns/key already exists",
        ),
    ] {
        let reply = server
            .get(&format!("/kv/ns/key/set/new?{query}"))
            .refused("409 ");
        let lines = reply.lines();
        assert_eq!(lines[..2], [first_line, ""]);
        assert!(lines[2].starts_with("to retry: "), "{reply:?}");
        assert_eq!(lines[3..], ["current value follows (6 chars):", "é𝄞 # x"]);
    }
    let missing = server
        .get("/kv/ns/none/set/new?if=old")
        .refused("409 note ns/none changed since you read it\n\n");
    assert!(
        missing.lines()[2].starts_with("there is no note there at all"),
        "{missing:?}"
    );
    assert_eq!(
        (missing.line("current value"), server.note("ns/none")),
        (None, None)
    );
}

#[test]
fn if_is_compared_exactly_but_for_the_sweep() {
    let server = Server::start(&[]);
    server.set("ns/key", "a b+c");
    for different in ["", "a%20%20b%2Bc", "a%0D%0Ab%2Bc", "a+b+c", "A+b%2Bc", "a"] {
        server
            .get(&format!("/kv/ns/key/set/new?if={different}"))
            .refused("409 ");
    }
    server.get("/kv/ns/key/set/new?if").refused("409 ");
    server.get("/kv/ns/none/set/new?if=").refused("409 ");
    server.get("/kv/ns/key/set/x=1&y?if=wrong&if=a+b%2Bc").ok();
    server.get("/kv/ns/key/set/last?if=x=1%26y").ok();
}

#[test]
fn if_absent_takes_the_usual_spellings_and_no_others() {
    let server = Server::start(&[]);
    server.set("ns/key", "v");
    for (spellings, status) in [
        (&["1", "true", "TRUE", "yes", "On"][..], 409),
        (&["0", "false", "False", "NO", "off", ""], 200),
        (&["2", "y", "null", "truee"], 400),
    ] {
        for spelling in spellings {
            let by_get = server.get(&format!("/kv/ns/key/set/v?if_absent={spelling}"));
            let by_post = server.post("/kv/ns/key", &json!({"value": "v", "if_absent": spelling}));
            for reply in [by_get, by_post] {
                assert_eq!(reply.status, status, "{spelling}");
                assert_eq!(
                    reply.text().starts_with("400 bad if_absent: "),
                    status == 400,
                    "{reply:?}"
                );
            }
        }
    }
}

#[test]
fn conditions_come_in_the_query_or_the_body_and_must_agree() {
    let server = Server::start(&[]);
    server.set("ns/key", "v");
    for (query, mut body, start) in [
        ("if=v", json!({}), "ok "),
        ("if=x", json!({}), "409 "),
        ("if=x", json!({"if": null}), "409 "),
        ("if_absent=1", json!({}), "409 "),
        ("", json!({"if": null}), "ok "),
        ("", json!({"if": ""}), "409 "),
        ("", json!({"if_absent": true}), "409 "),
        ("", json!({"if_absent": false, "if": "v"}), "ok "),
        ("", json!({"if_absent": true, "if": null}), "409 "),
        ("", json!({"if_absent": [true]}), "400 bad if_absent: "),
        (
            "",
            json!({"if_absent": true, "if": ""}),
            "400 bad if_absent: ",
        ),
        ("if=v", json!({"if_absent": true}), "400 bad if_absent: "),
        ("if=v", json!({"if": "v"}), "ok "),
        ("if=v", json!({"if": "x"}), "400 "),
        ("if_absent=yes", json!({"if_absent": true}), "409 "),
        ("if_absent=0", json!({"if_absent": true}), "400 "),
    ] {
        body["value"] = json!("v");
        let reply = server.post(&format!("/kv/ns/key?{query}"), &body);
        assert!(
            reply.text().starts_with(start),
            "?{query} with {body}: {reply:?}"
        );
    }
}

#[test]
fn of_racing_claims_one_wins_and_every_loser_is_told_its_value() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    for round in 0..5 {
        let replies = server
            .race((0..12).map(|n| Request::get(&format!("/kv/ns/k{round}/set/by{n}?if_absent=1"))));
        assert_eq!(accepted(&replies, "409 "), 1);
        let winner = format!(
            "by{}",
            replies
                .iter()
                .position(|reply| reply.status == 200)
                .unwrap()
        );
        assert_eq!(server.note(&format!("ns/k{round}")).unwrap(), winner);
        assert!(
            replies
                .iter()
                .all(|reply| reply.status == 200 || reply.lines().pop() == Some(&winner))
        );
    }
}

#[test]
fn a_counter_kept_by_compare_and_swap_loses_no_increment() {
    let server = Server::start(&[("CHAT_CORES", "3")]);
    server.set("ns/counter", "0");
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let mut client = server.connect();
                let mut seen = 0;
                let mut added = 0;
                while added < 15 {
                    let reply = client.get(&format!("/kv/ns/counter/set/{}?if={seen}", seen + 1));
                    if reply.status == 200 {
                        seen += 1;
                        added += 1;
                    } else {
                        seen = reply
                            .refused("409 ")
                            .lines()
                            .pop()
                            .unwrap()
                            .parse()
                            .unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(server.note("ns/counter").unwrap(), "90");
}
