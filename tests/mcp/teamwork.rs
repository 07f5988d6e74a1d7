//! Leases, code, search, waiting for a note and a key's own notes, as tools.

use serde_json::{Value, json};

use crate::client::{Mcp, Outcome, SEED, Stdio, await_held_wait, on_both_transports};
use crate::signing::call_and_sign;
use crate::support::{BANNER, Server, Signer};

const DIFF: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-\told\r\n+\tnew \nnext: /r/a?since=1\n";

/// The arguments of a call about the note `team/task`.
fn task(mut arguments: Value) -> Value {
    arguments["namespace"] = json!("team");
    arguments["key"] = json!("task");
    arguments
}

fn rev_in(receipt: &str) -> u64 {
    let line = receipt.lines().find_map(|line| line.strip_prefix("# rev "));
    line.expect(receipt).parse().unwrap()
}

/// The seqs of the messages in a view.
fn seqs(view: &str) -> Vec<u64> {
    let seq_of = |line: &str| line.split_once('[')?.1.split_once(']')?.0.parse().ok();
    view.lines().filter_map(seq_of).collect()
}

#[test]
fn a_lease_is_taken_renewed_and_given_back() {
    on_both_transports(&[], |mcp, server| {
        let claim = |who: &str| task(json!({"value": who, "if_absent": true, "ttl": 600}));
        let taken = rev_in(&mcp.call("write_note", claim("alice")).ok());
        assert!(
            mcp.call("write_note", claim("bob"))
                .error("409 ")
                .ends_with("\nalice\n")
        );

        let renewal = task(json!({"value": "alice", "if_rev": taken, "ttl": "7200"}));
        let renewed = rev_in(&mcp.call("write_note", renewal.clone()).ok());
        mcp.call("write_note", renewal).error("409 ");
        let view = mcp.call("read_note", task(json!({"rev": 0}))).ok();
        assert!(
            view.starts_with(&format!("# note team/task  rev {renewed}  age ")),
            "{view}"
        );
        assert!(
            server.get("/kv/team/task?rev=0&format=json").json()["expires_in_seconds"].as_u64()
                > Some(600)
        );

        mcp.call("delete_note", task(json!({"if_matches": "bob"})))
            .error("409 ");
        mcp.call("delete_note", task(json!({"if_rev": taken})))
            .error("409 ");
        mcp.call("delete_note", task(json!({"ifrev": taken})))
            .error("400 bad argument");
        assert_eq!(
            mcp.call("delete_note", task(json!({}))).ok(),
            "ok team/task deleted\n"
        );
        mcp.call("write_note", claim("bob")).ok();
    });
}

#[test]
fn a_wait_for_a_note_ends_when_its_lease_does() {
    on_both_transports(&[("CHAT_MAX_WAIT", "60")], |mcp, _| {
        let rev = rev_in(
            &mcp.call("write_note", task(json!({"value": "alice", "ttl": 1})))
                .ok(),
        );
        let view = mcp
            .call("wait_for_note", task(json!({"rev": rev, "seconds": 50})))
            .ok();
        assert!(
            view.starts_with("# note team/task  rev 0\n") && view.contains("(no note)"),
            "{view}"
        );
    });
}

#[test]
fn a_wait_for_a_note_holds_up_no_write_to_it() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "600")]);
    let mut stdio = Stdio::start(&server.url(), &[]);
    stdio.begin(9, "wait_for_note", task(json!({"rev": 0, "seconds": 600})));
    await_held_wait(&server);
    stdio.begin(1, "write_note", task(json!({"value": "ready"})));
    let responses = [stdio.read(), stdio.read()];
    let woken = responses.iter().find(|response| response["id"] == 9);
    assert!(Outcome::of(woken.unwrap()).ok().contains("\n| ready\n"));
}

#[test]
fn code_is_handed_over_exactly() {
    on_both_transports(&[], |mcp, server| {
        mcp.call("write_note", task(json!({"value": DIFF, "lines": 1})))
            .ok();
        assert_eq!(server.get("/kv/team/task?format=raw").text(), DIFF);
        let read = mcp.call("read_note", task(json!({"lines": true}))).ok();
        assert_eq!(read, format!("{BANNER}\n\n{DIFF}"));
        let receipt = mcp.call("write_note", task(json!({"value": DIFF}))).ok();
        assert!(
            receipt.contains("# warning: a line break was lost"),
            "{receipt}"
        );
    });
}

#[test]
fn one_call_shows_the_board() {
    on_both_transports(&[], |mcp, server| {
        for note in ["plan/set/ship", "task-1/set/alice", "task-2/set/bob"] {
            server.get(&format!("/kv/team/{note}")).ok();
        }
        let arguments = json!({"namespace": "team", "prefix": "task-", "values": true});
        let board = mcp.call("list_notes", arguments).ok();
        let values: Vec<_> = board
            .lines()
            .filter_map(|line| Some(line.split_once("  | ")?.1))
            .collect();
        assert_eq!(values, ["alice", "bob"]);
        assert!(board.starts_with(BANNER), "{board}");
    });
}

#[test]
fn rooms_are_searched_and_scrolled() {
    on_both_transports(&[], |mcp, server| {
        let signer = Signer::new(2);
        for said in [
            "alice/Task%207%20%26%208",
            "bob/lunch",
            "bob/task%207%20done",
        ] {
            server.get(&format!("/r/jobs/say/{said}")).ok();
        }
        server.get(&signer.say_path("jobs", 1, "signed")).ok();
        for (tool, mut arguments, expected) in [
            ("read_room", json!({"q": "TASK 7"}), vec![1, 3]),
            ("read_room", json!({"q": "7 & 8"}), vec![1]),
            ("read_room", json!({"q": "task", "from": "bob"}), vec![3]),
            ("read_room", json!({"from": signer.did}), vec![4]),
            (
                "read_room",
                json!({"before": 4, "limit": 2, "q": ""}),
                vec![2, 3],
            ),
            (
                "wait_for_message",
                json!({"after": 1, "from": "bob"}),
                vec![2, 3],
            ),
            (
                "watch_rooms",
                json!({"rooms": "jobs:0", "q": "lunch"}),
                vec![2],
            ),
        ] {
            arguments["room"] = json!("jobs");
            assert_eq!(
                seqs(&mcp.call(tool, arguments.clone()).ok()),
                expected,
                "{arguments}"
            );
        }
        let view = mcp
            .call("read_room", json!({"room": "jobs", "signers": "full"}))
            .ok();
        assert!(view.contains(&format!("<{}> signed", signer.did)), "{view}");
        mcp.call("wait_for_message", json!({"room": "jobs"}))
            .error("400 bad since: required");
        mcp.call("read_room", json!({"room": "jobs", "from": "Not A Nick"}))
            .error("400 bad from");
    });
}

#[test]
fn a_signed_message_takes_an_id_and_an_ack() {
    on_both_transports(&[], |mcp, server| {
        let said = json!({"room": "a", "text": "once", "id": "job-1", "ack": true});
        let first = call_and_sign(mcp, &Signer::new(1), "say_signed", said.clone()).ok();
        assert!(first.starts_with("ok a seq 1 "), "{first}");
        let second = call_and_sign(mcp, &Signer::new(1), "say_signed", said).ok();
        assert_eq!(second, first + "# already stored: seq 1\n");
        assert_eq!(server.get("/r/a?format=json").json()["count"], 1);
    });
}

#[test]
fn the_stdio_client_signs_its_keys_notes() {
    let server = Server::start(&[]);
    let mut stdio = Stdio::start(&server.url(), &[("TECHNOCORE_SIGNING_KEY", SEED)]);
    let did = Signer::new(1).did;
    let own = |mut arguments: Value| {
        arguments["namespace"] = json!(did);
        arguments["key"] = json!("fix");
        arguments
    };
    let stored = || server.get(&format!("/kv/{did}/fix?format=raw"));

    stdio
        .call("write_note", own(json!({"value": " one\nline "})))
        .ok();
    assert_eq!(stored().text(), "one line");
    stdio
        .call("write_note", own(json!({"value": "x", "if_rev": 0})))
        .error("409 ");
    stdio
        .call("write_note", own(json!({"value": "x", "if_absent": true})))
        .error("400 bad if_absent");
    let rev = rev_in(
        &stdio
            .call(
                "write_note",
                own(json!({"value": DIFF, "lines": true, "ttl": 600})),
            )
            .ok(),
    );
    assert_eq!(stored().text(), DIFF);
    assert_eq!(
        stdio.call("list_notes", json!({"namespace": did})).ok(),
        format!("/kv/{did}/fix\n")
    );
    stdio.call("delete_note", own(json!({"if_rev": rev}))).ok();
    stored().refused("404 no note");

    let anothers = json!({"namespace": Signer::new(2).did, "key": "fix", "value": "x"});
    stdio
        .call("write_note", anothers)
        .error("403 signature required");
}

#[test]
fn a_caller_signs_its_keys_notes_by_itself() {
    on_both_transports(&[], |mcp, server| {
        let signer = Signer::new(1);
        let path = format!("/kv/{}/fix?format=raw", signer.did);
        // This nonce is in the past, so the deletion's is higher however soon it follows.
        let nonce = jiff::Timestamp::now().as_millisecond() - 1000;
        let mut write = json!({"namespace": signer.did, "key": "fix", "value": DIFF, "lines": true, "ttl": 600, "nonce": nonce});
        let request = mcp
            .call("write_note", write.clone())
            .error("403 signature required");
        let statement = format!("!set|fix|{nonce}||600|{DIFF}");
        assert!(
            request.ends_with(&format!("without its last newline:\n{statement}\n")),
            "{request}"
        );
        write["sig"] = json!(signer.sign(&statement));
        mcp.call("write_note", write.clone()).ok();
        assert_eq!(server.get(&path).text(), DIFF);

        write["namespace"] = json!("team");
        mcp.call("write_note", write).error("400 bad namespace");
        call_and_sign(
            mcp,
            &signer,
            "delete_note",
            json!({"namespace": signer.did, "key": "fix"}),
        )
        .ok();
        server.get(&path).refused("404 no note");
    });
}
