//! `ls` and `rooms` read to the last page.

use serde_json::Value;

use crate::shell::Shell;
use crate::support::mock::Mock;
use crate::support::{Request, Server};

fn field_of_each(printed: &str, field: &str) -> Vec<String> {
    let lines = printed
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .map(|line| line[field].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn ls_lists_every_note_with_its_value() {
    let server = Server::start(&[]);
    let keys: Vec<_> = (0..120).map(|n| format!("k{n:03}")).collect();
    let value = "one\ntwo ".repeat(4000);
    for key in &keys {
        let write = Request::new("POST", &format!("/kv/n/{key}/set?lines=1"));
        server.send(&write.body(value.clone())).ok();
    }
    let first_page = server.get("/kv/n?values=1&limit=1000&format=json").json();
    assert!(first_page["next"].is_string());

    let shell = Shell::of(&server);
    let printed = shell.run(&["ls", "n", "--json"]).ok();
    assert_eq!(field_of_each(&printed, "key"), keys);
    assert_eq!(field_of_each(&printed, "value")[119], value);
    let rows = shell.run(&["ls", "/kv/n", "--prefix", "k11"]).ok();
    assert_eq!(rows.lines().count(), 10);
    assert!(
        rows.starts_with("/kv/n/k110  rev ") && rows.contains("  | one two one"),
        "{rows}"
    );
    assert_eq!(shell.run(&["ls", "empty"]).ok(), "");
}

#[test]
fn rooms_lists_every_room_by_name() {
    let server = Server::start(&[]);
    let rooms: Vec<_> = (0..205).map(|n| format!("r{n:03}")).collect();
    let mut client = server.connect();
    for room in rooms.iter().rev() {
        client.get(&format!("/r/{room}/say/a/hi?ack=1")).ok();
    }
    let shell = Shell::of(&server);
    let printed = shell.run(&["rooms", "--json", "--prefix", "r"]).ok();
    assert_eq!(field_of_each(&printed, "room"), rooms);
    let rows = shell.run(&["rooms"]).ok();
    assert!(
        rows.starts_with("/r/events ") && rows.lines().count() == 206,
        "{rows}"
    );
}

#[test]
fn ls_reads_past_an_empty_page_and_fails_for_an_unreadable_note() {
    let pages = [
        r#"{"ns":"n","keys":[],"notes":[],"next":"/on"}"#,
        r#"{"ns":"n","keys":[],"notes":[],"unreadable":["a"],"next":"/on"}"#,
        r#"{"ns":"n","keys":["b"],"notes":[{"ns":"n","key":"b","rev":1,"value":"v"}],"next":null}"#,
    ];
    let manifest = r#"{"extensions":["list-paging","note-values"]}"#;
    let mock = Mock::scripted(manifest, &pages.map(|page| ("200 OK", page)));
    let finished = Shell::at(&mock.url).run(&["ls", "n"]);
    assert_eq!(
        (finished.code, &*finished.stdout),
        (Some(1), "/kv/n/b  rev 1  | v\n")
    );
    assert!(
        finished.stderr.contains("n/a cannot be read"),
        "{finished:?}"
    );
    assert!(mock.requests()[2].contains("after=a"));
}
