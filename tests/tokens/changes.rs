//! `token set`, expiry and suspension, and what they do to requests under way.

use std::io::{ErrorKind, Read};

use serde_json::{Value, json};
use technocore_chat::config::limits::SCOPE_PATTERNS_MAX;
use tempfile::TempDir;

use crate::support::{Client, Request, Server, Signer, eventually, run};
use crate::{BLUE, PRIVATE, Token, admin};

fn patient_server() -> Server {
    Server::start(&[PRIVATE, ("CHAT_MAX_WAIT", "600")])
}

/// Opens a long poll and a stream on all-news.
fn follow(server: &Server, token: &Token) -> [Client; 2] {
    let paths = [
        "/r/all-news?since=0&wait=600",
        "/watch?r=all-news:0&format=sse",
    ];
    let clients = paths.map(|path| {
        let mut client = server.connect();
        client.begin(&Request::get(&token.path(path)));
        client
    });
    eventually("both are held", || server.metric("chat_waiters") == 2.0);
    clients
}

#[track_caller]
fn assert_ended(server: &Server, [mut poll, stream]: [Client; 2], cause: &str) {
    let refusal = poll.reply().refused("401 ");
    assert!(refusal.text().contains(cause), "{refusal:?}");
    let ending = stream.stream().read_to_end(&mut Vec::new());
    assert_eq!(ending.unwrap_err().kind(), ErrorKind::ConnectionReset);
    eventually("no slot is held", || server.metric("chat_waiters") == 0.0);
}

#[test]
fn a_narrowed_or_expired_token_loses_its_waits() {
    let server = patient_server();
    let blue = Token::add(&server, BLUE);
    let clients = follow(&server, &blue);
    admin(&server, "token set blue --read all-*");
    assert_ended(&server, clients, "narrowed");
    blue.get(&server, "/r/blue-chat")
        .refused("403 out of scope");

    let clients = follow(&server, &blue);
    admin(&server, "token set blue --for 1s");
    assert_ended(&server, clients, "expired");
    assert!(admin(&server, "token list").contains(" expired "));
    blue.get(&server, "/healthz").ok();
    admin(&server, "token set blue --forever");
    blue.get(&server, "/r/all-news").ok();
}

#[test]
fn a_waiting_take_gets_no_task_once_its_token_has_expired() {
    let server = patient_server();
    let [lead, worker] = ["lead", "worker"].map(|name| Token::add(&server, name));
    let mut take = server.connect();
    take.begin(&Request::get(&worker.path("/take/board/bob?wait=600")));
    eventually("it is held", || server.metric("chat_waiters") == 1.0);
    admin(&server, "token set worker --for 1s");
    eventually("the token expires", || {
        worker.get(&server, "/whoami").status == 401
    });
    lead.get(&server, "/kv/board/t1/set/todo").ok();
    take.reply()
        .refused("401 unauthorized: the token has expired");
    lead.get(&server, "/kv/board/t1-held").refused("404 ");
}

#[test]
fn a_change_that_takes_nothing_away_ends_no_wait_but_a_later_removal_does() {
    let server = patient_server();
    let blue = Token::add(&server, &format!("{BLUE} --for 1h"));
    let mut clients = follow(&server, &blue);
    for change in [
        "--writes 600",
        "--for 2h",
        "--write blue-* --read *",
        "--write *",
    ] {
        admin(&server, &format!("token set blue {change}"));
    }
    assert!(clients[0].is_quiet());
    assert_eq!(server.metric("chat_waiters"), 2.0);
    admin(&server, "token remove blue");
    assert_ended(&server, clients, "removed");
}

#[test]
fn set_changes_only_what_it_names_and_whoami_shows_it() {
    let server = Server::start(&[PRIVATE]);
    let blue = Token::add(&server, &format!("{BLUE} --reads 50 --rooms 7 --waiters 3"));
    admin(&server, "token set blue --writes 1");
    assert_eq!(
        blue.get(&server, "/whoami").ok().text(),
        "name: blue\nscope: write blue-*, read all-*\n\
         budgets: 50 reads/min, 1 writes/min, 7 rooms/day, 3 waiters\nexpires: never\n"
    );
    blue.get(&server, "/r/blue-a/say/b/c").ok();
    blue.get(&server, "/r/blue-a/say/b/c").refused("429 ");

    admin(&server, "token set blue --for 30d");
    let rights = blue.get(&server, "/whoami?format=json").json();
    let listed: Value = serde_json::from_str(&admin(&server, "token list --json")).unwrap();
    assert_eq!(
        (&rights["read"], &rights["write"]),
        (&json!(["all-*"]), &json!(["blue-*"]))
    );
    assert!(rights["expires"].is_string());
    for key in [
        "name", "read", "write", "reads", "writes", "rooms", "waiters", "expires",
    ] {
        assert_eq!(rights[key], listed[0][key], "{key}");
    }
}

#[test]
fn the_largest_scope_is_stored_and_a_larger_one_is_refused() {
    let server = Server::start(&[PRIVATE]);
    let pattern = format!(" --write {}*", Signer::new(1).did);
    let budgets = ["reads", "writes", "rooms", "waiters"].map(|it| format!(" --{it} 1000000000"));
    let largest = pattern.repeat(SCOPE_PATTERNS_MAX) + &budgets.concat();
    Token::add(&server, &format!("{}{largest} --for 1000d", "n".repeat(48)));
    let larger = format!("admin token add larger{largest}{pattern}");
    let output = server.run(&larger.split(' ').collect::<Vec<_>>());
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("patterns at most"),
        "{output:?}"
    );
}

#[test]
fn scope_expiry_and_authors_last_through_a_crash_a_stop_and_a_restore() {
    let mut server = Server::start(&[PRIVATE]);
    let blue = Token::add(&server, &format!("{BLUE} --for 30d"));
    let leaver = Token::add(&server, "leaver");
    blue.get(&server, "/r/blue-chat/say/alice/approved").ok();
    blue.get(&server, "/kv/blue-board/k/set/v").ok();
    let rights = blue.get(&server, "/whoami").ok().body;
    let check = |server: &Server| {
        assert_eq!(blue.get(server, "/whoami").ok().body, rights);
        blue.get(server, "/r/red-plans").refused("403 out of scope");
        assert_eq!(
            blue.get(server, "/r/blue-chat").line("# by:"),
            Some("# by: [1] blue")
        );
        assert_eq!(
            blue.get(server, "/kv/blue-board/k?rev=0&format=json")
                .json()["by"],
            "blue"
        );
    };
    server.kill();
    for _ in 0..2 {
        server.restart(&[]);
        check(&server);
    }

    let scratch = TempDir::new().unwrap();
    let [backup, root] = ["backup", "root"].map(|name| scratch.path().join(name));
    let backup = backup.to_str().unwrap();
    assert!(server.run(&["backup", backup]).status.success());
    let printed = String::from_utf8(run(&root, &["restore", backup], &[]).stdout).unwrap();
    assert!(
        printed.contains(": blue leaver\n") && printed.contains("admin token resume --all"),
        "{printed}"
    );

    let mut restored = Server::start(&[PRIVATE, ("CHAT_ROOT", root.to_str().unwrap())]);
    assert_eq!(
        admin(&restored, "token list")
            .matches(" suspended ")
            .count(),
        2
    );
    admin(&restored, "token set leaver --reads 9");
    admin(&restored, "token resume blue");
    restored.kill();
    restored.restart(&[]);
    check(&restored);
    leaver
        .get(&restored, "/r/a")
        .refused("401 unauthorized: the token is suspended");
    assert_eq!(admin(&restored, "token resume --all"), "resumed 1 token\n");
    leaver.get(&restored, "/r/a").ok();
}
