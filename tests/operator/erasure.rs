//! `admin redact`, `purge` and `delete-note`.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::{Client, Request, Server, Signer};
use crate::{assert_fails, printed};

pub const SECRET: &str = "hunter2-must-leave-the-disk";

fn files_holding(directory: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |path: &Path| {
        fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    };
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let search = |path: PathBuf| match path.is_dir() {
        true => files_holding(&path, text),
        false => Vec::from_iter((!path.ends_with("ballast") && holds(&path)).then_some(path)),
    };
    paths.flat_map(search).collect()
}

#[track_caller]
pub fn assert_on_no_disk(server: &Server, text: &str) {
    assert_eq!(files_holding(&server.root(), text), [] as [PathBuf; 0]);
}

/// Erases what `write` stored from each place where it can lie, and checks the result before and after a kill.
pub fn check_erasure(write: impl Fn(&Server), command: &[&str], check: impl Fn(&Server)) {
    let in_the_journal: fn(&mut Server) = |_| {};
    let checkpointed: fn(&mut Server) = |server| server.restart(&[]);
    let left_by_a_crash: fn(&mut Server) = |server| {
        server.kill();
        server.restart(&[("CHAT_CORES", "3")]);
    };
    for settle in [in_the_journal, checkpointed, left_by_a_crash] {
        let mut server = Server::start(&[]);
        write(&server);
        assert!(
            !files_holding(&server.root(), SECRET).is_empty(),
            "the search must be able to find it"
        );
        settle(&mut server);

        printed(server.run(command));
        assert_on_no_disk(&server, SECRET);
        check(&server);

        server.kill();
        server.restart(&[]);
        check(&server);
        server.stop();
        assert_on_no_disk(&server, SECRET);
    }
}

pub fn messages(server: &Server, room: &str) -> Vec<Value> {
    server
        .get(&format!("/r/{room}/export"))
        .ok()
        .lines()
        .iter()
        .map(|line| line.parse().unwrap())
        .collect()
}

#[test]
fn redact_keeps_the_record_and_erases_its_text() {
    let signer = Signer::new(1);
    let ts = std::cell::RefCell::new(Value::Null);
    let write = |server: &Server| {
        server.get("/r/lobby/say/alice/before").ok();
        server
            .get(&format!(
                "{}?id=retry-1",
                signer.say_path("lobby", 7, SECRET)
            ))
            .ok();
        server.get("/r/lobby/say/alice/after").ok();
        ts.replace(messages(server, "lobby")[1]["ts"].clone());
    };
    check_erasure(write, &["admin", "redact", "lobby", "2"], |server| {
        let [before, redacted, after] = &messages(server, "lobby")[..] else {
            panic!("not three messages")
        };
        assert_eq!(
            (&before["text"], &after["text"]),
            (&json!("before"), &json!("after"))
        );
        let text = technocore_chat::protocol::REDACTED_TEXT;
        let ts = &*ts.borrow();
        assert_eq!(
            *redacted,
            json!({"seq": 2, "ts": ts, "from": signer.did, "text": text, "nonce": 7, "redacted": true})
        );
        assert_eq!(
            server.get("/r/lobby?format=json").json()["messages"][1],
            *redacted
        );
        assert!(
            server
                .get("/r/lobby")
                .ok()
                .line("[2]")
                .unwrap()
                .ends_with(text)
        );
        // Or whoever saved the signed URL could put the text back.
        server
            .get(&signer.say_path("lobby", 7, SECRET))
            .refused("400 nonce 7");
    });
}

#[test]
fn purge_empties_one_room_and_its_seq_goes_on() {
    let write = |server: &Server| {
        for n in 1..=3 {
            _ = server
                .get(&format!("/r/spam/say/{SECRET}/{SECRET}-{n}"))
                .ok()
        }
        server.get("/r/lobby/say/alice/kept").ok();
    };
    check_erasure(write, &["admin", "purge", "spam"], |server| {
        let view = server.get("/r/spam?format=json").json();
        assert_eq!((&view["count"], &view["head_seq"]), (&json!(0), &json!(3)));
        assert_eq!(messages(server, "spam").len(), 0);
        assert_eq!(messages(server, "lobby")[0]["text"], "kept");
    });

    let server = Server::start(&[]);
    write(&server);
    printed(server.run(&["admin", "purge", "spam"]));
    assert_eq!(
        server.get("/r/spam/say/alice/again?format=json").json()["posted"]["seq"],
        4
    );
}

#[test]
fn delete_note_erases_the_value_and_those_that_it_replaced() {
    let write = |server: &Server| {
        let mut client = server.connect();
        // The long value spills over several database pages.
        for value in [SECRET.repeat(300), format!("{SECRET} again")] {
            client.post("/kv/plans/leak", &json!({"value": value})).ok();
            for n in 0..20 {
                _ = client
                    .post(
                        &format!("/kv/plans/k{n}"),
                        &json!({"value": "x".repeat(500)}),
                    )
                    .ok()
            }
        }
    };
    check_erasure(
        write,
        &["admin", "delete-note", "plans", "leak"],
        |server| {
            server.get("/kv/plans/leak").refused("404 no note");
            assert_eq!(server.get("/kv/plans").ok().lines().len(), 20);
            assert_eq!(server.stats()["notes"]["total"], 20);
        },
    );
}

#[test]
fn a_deleted_topic_leaves_the_room_list() {
    let write = |server: &Server| {
        server.get("/r/lobby/say/alice/hello").ok();
        server.get(&format!("/kv/topic/lobby/set/{SECRET}")).ok();
        assert!(server.get("/rooms").text().contains(SECRET));
    };
    check_erasure(
        write,
        &["admin", "delete-note", "topic", "lobby"],
        |server| {
            assert!(!server.get("/rooms").ok().text().contains(SECRET));
        },
    );
}

#[test]
fn a_redaction_loses_none_of_the_writes_that_race_it() {
    let server = Server::start(&[]);
    let done = AtomicBool::new(false);
    server.get(&format!("/r/lobby/say/alice/{SECRET}")).ok();
    let written = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut client = server.connect();
            let numbers = (0..20_000).take_while(|_| !done.load(Relaxed));
            numbers
                .inspect(|n| _ = client.get(&format!("/r/lobby/say/bob/{n}?ack=1")).ok())
                .count()
        });
        let output = server.run(&["admin", "redact", "lobby", "1"]);
        done.store(true, Relaxed);
        printed(output);
        writer.join().unwrap()
    });
    assert_on_no_disk(&server, SECRET);
    let texts: Vec<_> = messages(&server, "lobby")[1..]
        .iter()
        .map(|message| message["text"].clone())
        .collect();
    assert_eq!(
        texts,
        (0..written)
            .map(|n| json!(n.to_string()))
            .collect::<Vec<_>>()
    );
}

#[test]
fn what_cannot_be_erased_is_named() {
    let server = Server::start(&[]);
    server.get("/r/lobby/say/alice/hello").ok();
    for (command, cause) in [
        ("redact lobby 2", "no message 2"),
        ("redact lobby 0", "no message 0"),
        ("redact lobby first", "first"),
        ("redact nowhere 1", "/r/nowhere"),
        ("purge nowhere", "no room /r/nowhere"),
        ("purge /r/lobby", "no /r/"),
        ("delete-note plans today", "no note plans/today"),
        ("delete-note plans", "<KEY>"),
    ] {
        assert_fails(
            server.run(
                &["admin"]
                    .into_iter()
                    .chain(command.split(' '))
                    .collect::<Vec<_>>(),
            ),
            cause,
        );
    }
    assert_eq!(messages(&server, "lobby")[0]["text"], "hello");
}

#[test]
fn an_export_that_is_open_when_a_redaction_returns_is_cut() {
    for is_checkpointed in [false, true] {
        let mut server = Server::start(&[("CHAT_FSYNC", "0")]);
        // There is far more before the secret than the sockets hold.
        for number in 1..=40 {
            let text = format!("{number}{}", "𝄞".repeat(4000));
            let message = json!({"from": "a", "text": text});
            server.post("/r/lobby?ack=1", &message).ok();
        }
        server.get(&format!("/r/lobby/say/a/{SECRET}?ack=1")).ok();
        if is_checkpointed {
            server.restart(&[]);
        }
        let mut reader = Client::connect_narrow([127, 0, 0, 1].into(), server.address()).unwrap();
        reader.begin(&Request::get("/r/lobby/export").header("Connection", "close"));
        assert_eq!(reader.peek_status(), 200);

        printed(server.run(&["admin", "redact", "lobby", "41"]));
        let mut received = Vec::new();
        let ending = reader.stream().read_to_end(&mut received);
        assert!(!String::from_utf8_lossy(&received).contains(SECRET));
        assert_eq!(ending.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_retry_does_not_store_what_was_erased() {
    let retry = |server: &Server, seq: u64| {
        let say = format!("/r/lobby/say/alice/secret{seq}?id={seq}");
        let text = server.get(&say).ok().text().to_owned();
        assert!(
            text.contains(&format!("# already stored: seq {seq}")),
            "{text}"
        );
        let json = server.get(&format!("{say}&format=json")).ok().json();
        assert_eq!(json["already_stored"], true);
        assert_eq!(json["posted"]["seq"], seq);
        assert_eq!(json["posted"]["redacted"], true);
        assert!(!text.contains("secret") && !json.to_string().contains("secret"));
    };
    // The last command empties the room, and so purges it. The one before leaves a message.
    for (command, has_other_message) in [
        ("purge lobby", false),
        ("find --text secret --remove", true),
        ("find --text secret --remove", false),
    ] {
        let mut server = Server::start(&[]);
        server.get("/r/lobby/say/alice/secret1?id=1").ok();
        // One id is only on disk when the command comes, and the other only in memory.
        server.restart(&[]);
        server.get("/r/lobby/say/alice/secret2?id=2").ok();
        if has_other_message {
            server.get("/r/lobby/say/bob/harmless").ok();
        }
        printed(crate::admin(&server, command));
        for turn in 0..3 {
            retry(&server, 1);
            retry(&server, 2);
            if turn == 1 {
                server.get("/r/lobby/say/bob/later?id=1").ok();
                retry(&server, 1);
            }
            assert!(!server.get("/r/lobby/export").ok().text().contains("secret"));
            server.kill();
            server.restart(&[]);
        }
    }
}

/// A room keeps its last long page, for the next read and for the next write's reply.
#[test]
fn a_page_that_was_just_served_loses_what_is_erased() {
    let server = Server::start(&[]);
    let say = |text: &str| server.get(&format!("/r/lobby/say/alice/{text}")).ok();
    for number in 1..=25 {
        say(&format!("message-{number}-end"));
    }
    assert!(say("before").text().contains("message-24-end"));
    printed(server.run(&["admin", "redact", "lobby", "24"]));
    assert!(!say("after").text().contains("message-24-end"));

    assert!(
        server
            .get("/r/lobby")
            .ok()
            .text()
            .contains("message-25-end")
    );
    printed(server.run(&["admin", "redact", "lobby", "25"]));
    assert!(
        !server
            .get("/r/lobby")
            .ok()
            .text()
            .contains("message-25-end")
    );
}
