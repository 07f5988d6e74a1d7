//! `/take`: each task goes to one worker, after its needs.

use serde_json::{Value, json};

use crate::common::*;
use crate::support::{BANNER, Request, Server, eventually};

fn take(server: &Server, nick: &str) -> Value {
    server.json(&format!("/take/board/{nick}"))
}

fn waiting(nick: &str) -> Request {
    Request::get(&format!("/take/board/{nick}?wait=600&format=json"))
}

#[test]
fn the_text_view_is_exact_and_its_urls_work() {
    let server = Server::start(&[]);
    server.set("board/t3", "done");
    server
        .get("/kv/board/t7/set/todo%20needs:t3%0Adone:%20/x?lines=1")
        .ok();
    let before = server.rev("board/t7");
    let taken = server.get("/take/board/bob").ok();
    let rev = server.rev("board/t7");
    assert!(rev > before);
    assert_eq!(
        taken.text(),
        format!(
            "# task board/t7  rev {rev}  expires in 5m\n{BANNER}\n\n| todo needs:t3\n| done: /x\n\n\
             done: /kv/board/t7/set/done?if_rev={rev}\nrenew: /take/board/bob?ttl=300\n\
             release: /kv/board/t7-held/delete?if=bob\n"
        )
    );
    assert_eq!(taken.header("cache-control"), Some("no-store"));
    let url = |name: &str| taken.line(name).unwrap()[name.len()..].to_owned();

    assert_eq!(server.get(&url("renew: ")).text(), taken.text());
    server.get(&url("release: ")).ok();
    let second = take(&server, "eve");
    assert_has(&second, json!({"held": 1, "blocked": 0}));
    assert_has(
        &second["task"],
        json!({"ns": "board", "key": "t7", "expires_in_seconds": 300}),
    );
    server.get(&url("done: ")).refused("409");
    server
        .get(&format!(
            "/kv/board/t7/set/done?if_rev={}",
            second["task"]["rev"]
        ))
        .ok();
    assert_eq!(
        server.get("/take/board/eve").text(),
        "# no task  held 0  blocked 0\n"
    );
}

#[test]
fn racing_workers_get_one_task_each_and_find_it_again_after_a_restart() {
    let mut server = Server::start(&[]);
    for number in 0..10 {
        server.set(&format!("board/t{number}"), "todo");
    }
    let requests = (0..16).map(|n| Request::get(&format!("/take/board/w{n}?format=json")));
    let tasks = Vec::from_iter(
        server
            .race(requests)
            .into_iter()
            .map(|reply| reply.json()["task"].take()),
    );
    let mut keys = Vec::from_iter(tasks.iter().filter_map(|task| task["key"].as_str()));
    keys.sort();
    assert_eq!(keys, Vec::from_iter((0..10).map(|n| format!("t{n}"))));
    server.check_across_restarts(|server| {
        for (number, task) in tasks.iter().enumerate() {
            let again = take(server, &format!("w{number}"));
            assert_eq!(
                [&again["task"]["key"], &again["task"]["rev"]],
                [&task["key"], &task["rev"]]
            );
            assert_eq!(again["held"], 10);
        }
    });
}

#[test]
fn blocked_tasks_are_named_with_what_they_wait_for() {
    let server = Server::start(&[]);
    let long = "x".repeat(44);
    server.set("board/a", "todo needs:b");
    server.set("board/b", "todo needs:a,ok,Tpyo,http://x");
    server.set("board/ok", "Done.");
    server.set("board/p-secret", "todo");
    server.set(&format!("board/{long}"), "todo");
    assert_eq!(
        server.get("/take/board/bob").lines(),
        [
            "# no task  held 0  blocked 3",
            "# blocked: a  needs b",
            "# blocked: b  needs a, Tpyo (not a key), (not a key)",
            &format!("# blocked: {long}  its key has over 43 characters"),
        ]
    );
    let reply = take(&server, "bob");
    assert_has(&reply, json!({"task": null, "held": 0, "blocked": 3}));
    assert_has(
        &reply["blocked_tasks"][0],
        json!({"key": "a", "reason": "needs b"}),
    );
}

#[test]
fn a_prefix_narrows_the_tasks_and_not_their_needs() {
    let server = Server::start(&[]);
    server.set("board/api-1", "todo");
    server.set("board/web-1", "todo needs:api-1");
    assert_has(
        &server.json("/take/board/bob?prefix=web"),
        json!({"task": null, "blocked": 1}),
    );
    server.set("board/api-1", "done");
    let taken = server.get("/take/board/bob?prefix=web&ttl=60");
    assert_eq!(
        taken.line("renew: "),
        Some("renew: /take/board/bob?ttl=60&prefix=web")
    );
}

#[test]
fn a_wait_ends_with_a_task_or_when_the_last_one_is_done() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut first = server.hold(&waiting("ann"));
    server.set("board/readme", "no task");
    server.set("board/t1", "todo");
    assert_eq!(first.reply().json()["task"]["key"], "t1");

    server.set("board/t2", "todo needs:t1");
    let mut second = server.hold(&waiting("bob"));
    server.set("board/t1", "done");
    assert_eq!(second.reply().json()["task"]["key"], "t2");

    let mut idle = server.hold(&waiting("ann"));
    server.set("board/t2", "done");
    assert_has(
        &idle.reply().json(),
        json!({"task": null, "held": 0, "blocked": 0}),
    );
}

#[test]
fn a_wait_that_runs_out_counts_the_tasks() {
    let server = Server::start(&[]);
    server.set("board/a", "todo needs:x");
    server.set("board/b", "todo needs:x");
    let reply = server.json("/take/board/bob?wait=0.05");
    assert_has(
        &reply,
        json!({"task": null, "held": 0, "blocked": 2, "wait_held": true}),
    );
}

#[test]
fn a_dead_workers_task_goes_to_one_of_a_crowd_for_one_write() {
    let server = Server::start(&[ENDLESS_WAITS, ("CHAT_MAX_WAITERS_PER_IP", "100")]);
    server.set("board/t1", "todo");
    server.json("/take/board/dead?ttl=600");
    let mut crowd = Vec::from_iter((0..50).map(|n| server.hold(&waiting(&format!("w{n}")))));
    let written = || number(&server.stats()["counters"]["notes_written"]);
    let before = written();
    server.get("/take/board/dead?ttl=1").ok();
    eventually("one worker has the task", || {
        crowd.iter_mut().any(|worker| !worker.is_quiet())
    });
    assert_eq!(
        written() - before,
        3,
        "the renewal, and then one hold and its task"
    );
    assert_eq!(server.metric("chat_waiters"), 49.0);
}

#[test]
fn it_costs_a_write_only_if_it_takes() {
    let server = Server::start(&[("CHAT_RATE_WRITE", "3"), ("CHAT_RATE_READ", "5")]);
    for _ in 0..4 {
        server.get("/take/board/bob").ok();
    }
    server.set("board/t1", "todo");
    server.get("/take/board/bob").ok();
    server.get("/take/board/bob").ok();
    server
        .get("/take/board/bob")
        .refused("429 rate limited: the write budget");
    // That refusal has cost the last read.
    server
        .get("/kv/board/t1")
        .refused("429 rate limited: the read budget");
}

#[test]
fn what_could_not_be_meant_is_refused_and_takes_nothing() {
    let server = Server::start(&[]);
    server.set("board/t1", "todo");
    for (target, refusal) in [
        ("/take/board/Bob", "400 bad name"),
        ("/take/board/todo", "400 bad nick:"),
        ("/take/board/bob?ttl=0", "400 bad ttl:"),
        ("/take/board/bob?ttl=soon", "400 bad ttl:"),
        ("/take/board/bob?prefix=T", "400 bad prefix:"),
        ("/take/topic/bob", "400 bad ns:"),
    ] {
        server.get(target).refused(refusal);
    }
    assert_eq!(
        server.send(&Request::new("HEAD", "/take/board/bob")).status,
        405
    );
    let prefetch = Request::get("/take/board/bob").header("Sec-Purpose", "prefetch");
    server.send(&prefetch).refused("403");
    assert!(
        server
            .run(&["admin", "freeze", "/kv/board"])
            .status
            .success()
    );
    server.get("/take/board/bob").refused("403 frozen:");
    assert_eq!(server.note("board/t1-held"), None);
}

#[test]
fn a_board_of_ten_thousand_tasks_is_served_from_the_disk() {
    let mut server = Server::start(&[NO_FSYNC, ("CHAT_AUDIENCE", "team")]);
    let mut clients = Vec::from_iter((0..100).map(|_| server.connect()));
    for number in 0..10_000 {
        let value = if number < 5000 {
            "done"
        } else {
            "todo%20needs:t0000,t4999"
        };
        clients[number % 100].begin(&Request::get(&format!(
            "/kv/board/t{number:04}/set/{value}"
        )));
        if number % 100 == 99 {
            clients
                .iter_mut()
                .for_each(|client| drop(client.reply().ok()));
        }
    }
    server.stop();
    server.restart(&[]);
    assert_eq!(take(&server, "ann")["task"]["key"], "t5000");
    server.set("board/t4999", "todo");
    let reply = take(&server, "bob");
    assert_eq!(reply["task"]["key"], "t4999");
    assert_has(&reply, json!({"held": 2, "blocked": 4999}));
}
