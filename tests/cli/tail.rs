//! `tail`.

use std::process::Stdio;

use serde_json::Value;

use crate::shell::Shell;
use crate::support::mock::Mock;
use crate::support::{Server, binary, eventually};

fn seqs(json_lines: &str) -> Vec<u64> {
    let seq_of = |line| {
        serde_json::from_str::<Value>(line).unwrap()["seq"]
            .as_u64()
            .unwrap()
    };
    json_lines.lines().map(seq_of).collect()
}

#[test]
fn it_prints_the_newest_or_all_after_a_seq_over_any_number_of_pages() {
    let server = Server::start(&[("CHAT_FSYNC", "0")]);
    let mut connection = server.connect();
    for seq in 1..=450 {
        let nick = if seq % 2 == 0 { "even" } else { "odd" };
        connection
            .get(&format!("/r/a/say/{nick}/Task-{seq}.?ack=1"))
            .ok();
    }
    let shell = Shell::of(&server);
    let tail = |options: &[&str]| {
        seqs(
            &shell
                .run(&[&["tail", "a", "--json"], options].concat())
                .ok(),
        )
    };
    assert_eq!(tail(&[]), Vec::from_iter(401..=450));
    assert_eq!(tail(&["-n", "0"]), [0; 0]);
    assert_eq!(tail(&["-n", "420"]), Vec::from_iter(31..=450));
    assert_eq!(tail(&["-n", "9999"]), Vec::from_iter(1..=450));
    assert_eq!(tail(&["--after", "7"]), Vec::from_iter(8..=450));
    assert_eq!(tail(&["--grep", "task-7."]), [7]);
    assert_eq!(
        tail(&["--grep", "-44", "--from", "odd"]),
        [441, 443, 445, 447, 449]
    );
    let evens = Vec::from_iter((2..=450).step_by(2));
    assert_eq!(tail(&["--from", "even", "--after", "0"]), evens);
    assert_eq!(tail(&["--from", "even", "-n", "300"]), evens);
    assert_eq!(
        shell
            .run(&["tail", "a", "--after", "999"])
            .noting("head at 450"),
        ""
    );
}

#[test]
fn a_line_is_the_servers_own_with_the_room_if_there_are_several() {
    let server = Server::start(&[]);
    for room in ["a", "a", "b"] {
        server.get(&format!("/r/{room}/say/alice/hi")).ok();
    }
    let line = |room: &str, seq: &str| {
        server
            .get(&format!("/r/{room}"))
            .line(seq)
            .unwrap()
            .to_owned()
    };
    let shell = Shell::of(&server);
    assert_eq!(shell.run(&["tail", "b", "b"]).ok(), line("b", "[1]") + "\n");
    let expected = format!("/r/a {}\n/r/b {}\n", line("a", "[2]"), line("b", "[1]"));
    assert_eq!(shell.run(&["tail", "a:1", "b", "empty"]).ok(), expected);
    assert!(
        shell
            .run(&["tail", "b", "--json"])
            .ok()
            .starts_with(r#"{"room":"b","seq":1,"ts":"#)
    );
}

#[test]
fn a_follower_misses_and_repeats_nothing_across_a_crash() {
    let mut server = Server::start(&[]);
    let address = server.address().to_string();
    server.get("/r/a/say/bob/task-1").ok();
    let follower = Shell::of(&server).start(&["tail", "a", "b", "--follow", "--grep", "task"]);
    follower.await_output("task-1");
    server.get("/r/a/say/bob/lunch").ok();
    server.get("/r/b/say/bob/task-2").ok();
    follower.await_output("task-2");

    server.kill();
    follower.await_output("trying again");
    // On another port the server takes a message that the follower cannot see arrive.
    server.restart(&[]);
    server.get("/r/a/say/bob/task-3").ok();
    server.restart(&[("CHAT_LISTEN", &address)]);
    follower.await_output("task-3");
    server.get("/r/b/say/bob/task-4").ok();
    follower.await_output("task-4\n");

    let output = follower.stdout();
    let texts: Vec<_> = output
        .lines()
        .map(|line| line.split_once("> ").unwrap().1)
        .collect();
    assert_eq!(texts, ["task-1", "task-2", "task-3", "task-4"]);
}

#[test]
fn a_gap_is_reported_and_half_an_event_is_asked_for_again() {
    let stream = "id: a:0\n\nid: a:4\nevent: gap\ndata: {\"room\":\"a\",\"first\":1,\"last\":4}\n\n\
                  id: a:5\ndata: {\"room\":\"a\",\"seq\":5,\"ts\":\"T\",\"from\":\"b\",\"text\":\"whole\"}\n\n\
                  id: a:6\ndata: {\"room\":\"a\",\"seq\":6,";
    let page = r#"{"room":"a","count":0,"messages":[],"first_seq":null,"last_seq":4,"oldest_seq":null,"head_seq":4}"#;
    let manifest = r#"{"extensions":["paging","watch","stream"]}"#;
    let mock = Mock::scripted(manifest, &[("200 OK", page), ("200 OK", stream)]);
    let shell = Shell::at(&mock.url);
    shell
        .run(&["tail", "a:0"])
        .noting("1..4 of /r/a are no longer retained");

    let ended = shell.run(&["tail", "a:0", "-f"]);
    assert_eq!(ended.stdout, "[5] T <~b> whole\n");
    assert!(
        ended.stderr.contains("1..4 of /r/a are no longer retained"),
        "{ended:?}"
    );
    assert_eq!(
        mock.requests()[1..],
        ["GET /watch?r=a:0&format=sse", "GET /watch?r=a:5&format=sse"]
    );
}

#[test]
fn a_follower_ends_quietly_when_its_reader_has_gone() {
    let server = Server::start(&[]);
    let mut command = binary();
    command
        .args(["tail", "a:0", "-f"])
        .env_clear()
        .env("TECHNOCORE_URL", server.url());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    server.get("/r/a/say/bob/hi").ok();
    eventually("the command exits", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}
