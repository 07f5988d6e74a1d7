//! `CHAT_NOTE_BYTES`: a large diff is one note.

use serde_json::json;

use crate::support::{Request, Server};

const MIB: usize = 1 << 20;
const TEAM: (&str, &str) = ("CHAT_AUDIENCE", "team");

fn upload(key: &str, value: &str) -> Request {
    Request::new("POST", &format!("/kv/diffs/{key}/set?lines=1")).body(value)
}

#[test]
fn a_note_of_the_limit_comes_back_whole_also_under_a_lower_limit() {
    let mut server = Server::start(&[TEAM]);
    let diff = "+\t\"é\"\n\n".repeat(MIB / 8);
    server.send(&upload("text", &diff)).ok();
    server
        .post("/kv/diffs/json", &json!({"value": diff, "lines": true}))
        .ok();
    let refused = server
        .send(&upload("text", &format!("{diff}x")))
        .refused("400 text too long:");
    assert!(refused.text().contains("1048576"));

    server.kill();
    server.restart(&[("CHAT_NOTE_BYTES", "32768")]);
    server.check_across_restarts(|server| {
        assert!(server.get("/kv/diffs/text?format=raw").text() == diff);
        assert!(server.record("diffs/json")["value"] == diff);
        let page = server.json("/kv/diffs?values=1");
        assert!(page["notes"][0]["value"] == diff);
        assert!(server.json(page["next"].as_str().unwrap())["notes"][0]["value"] == diff);
    });
    server
        .send(&upload("text", &diff[..32_776]))
        .refused("400 text too long:");
}

#[test]
fn a_large_task_is_taken_and_watched() {
    let server = Server::start(&[TEAM]);
    let start = server.json("/watch?kv=diffs");
    let task = format!("todo\n{}", "x".repeat(MIB - 5));
    server.send(&upload("a", &task)).ok();
    server.send(&upload("b", &task)).ok();
    let watched = server.json(start["next"].as_str().unwrap());
    assert_eq!(watched["notes"].as_array().unwrap().len(), 1);
    assert!(watched["notes"][0]["value"] == task);
    assert!(server.json("/take/diffs/bob")["task"]["value"] == task);
}

#[test]
fn more_large_writes_at_once_than_the_journal_has_reserved_are_all_stored() {
    let mut server = Server::start(&[TEAM]);
    let value = |number: usize| format!("{number:08}").repeat(MIB / 8);
    let uploads = (0..10).map(|number| upload(&format!("n{number}"), &value(number)));
    for reply in server.race(uploads) {
        reply.ok();
    }
    server.kill();
    server.restart(&[]);
    for number in 0..10 {
        assert!(
            server
                .get(&format!("/kv/diffs/n{number}?format=raw"))
                .text()
                == value(number)
        );
    }
}

#[test]
fn only_the_routes_that_write_notes_take_a_large_body() {
    let server = Server::start(&[TEAM]);
    let announce = |target: &str, bytes: usize| {
        let mut client = server.connect();
        client.write(format!(
            "POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {bytes}\r\n\r\n"
        ));
        client.reply()
    };
    announce("/r/team/say/bob", MIB).refused("413");
    announce("/kv/diffs/a/set?lines=1", 8 * MIB).refused("413");
}
