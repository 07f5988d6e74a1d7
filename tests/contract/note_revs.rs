//! A note's rev: reading it, waiting on it, and writing or deleting on condition of it.

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Request, Server};

#[test]
fn the_view_with_a_rev_is_exact_and_always_200() {
    let server = Server::start(&[]);
    assert_eq!(
        server.get("/kv/team/plan?rev=7").ok().text(),
        format!("# note team/plan  rev 0\n{BANNER}\n\n(no note)\n\nnext: /kv/team/plan?rev=0\n")
    );
    assert_eq!(
        server.record("team/plan"),
        json!({"ns": "team", "key": "plan", "rev": 0, "value": null, "age_seconds": null, "expires_in_seconds": null})
    );

    server
        .get("/kv/team/plan/set/first%0D%0A%0Anext:%20%2Fr%2Fx%0A?lines=1&ttl=7300")
        .ok();
    let rev = server.rev("team/plan");
    let view = server.get("/kv/team/plan?rev=0").ok();
    let (header, rest) = view.text().split_once('\n').unwrap();
    assert!(
        header.starts_with(&format!("# note team/plan  rev {rev}  age ")),
        "{header}"
    );
    assert!(header.ends_with("s  expires in 2h"), "{header}");
    assert_eq!(
        rest,
        format!("{BANNER}\n\n| first\n| \n| next: /r/x\n\nnext: /kv/team/plan?rev={rev}\n")
    );
    assert_eq!(view.header("Cache-Control"), Some("no-store"));
}

#[test]
fn a_read_without_a_rev_ignores_json_and_wait() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server
        .get("/kv/n/k?wait=600&format=json")
        .refused("404 no note");
    server.set("n/k", "v");
    assert_eq!(
        server.get("/kv/n/k?wait=600&format=json").text(),
        format!("{BANNER}\n\nv\n")
    );
}

#[test]
fn revs_rise_across_deletions_and_restarts() {
    let mut server = Server::start(&[]);
    let mut revs = vec![0];
    for _ in 0..2 {
        for _ in 0..20 {
            revs.push(number(&server.json("/kv/n/k/set/v?if_rev=0")["rev"]));
            assert_eq!(server.get("/kv/n/k/delete").text(), "ok n/k deleted\n");
        }
        server.kill();
        server.restart(&[]);
    }
    assert!(
        revs.is_sorted_by(|earlier, later| earlier < later),
        "{revs:?}"
    );
    assert!(revs[40] < 1 << 53);
}

#[test]
fn only_a_write_that_uses_the_new_parameters_shows_its_rev() {
    let server = Server::start(&[]);
    for query in ["if_rev=0", "lines=1", "ttl=60"] {
        let reply = server.get(&format!("/kv/n/k/set/v?{query}")).ok();
        assert_eq!(
            reply.lines()[1..],
            [format!("# rev {}", server.rev("n/k"))],
            "{query}"
        );
    }
    assert_keys(&server.json("/kv/n/k/set/v?ttl=60"), "ns key bytes ts rev");
    assert_keys(&server.json("/kv/n/k/set/v?if=v"), "ns key bytes ts");
    assert_eq!(server.get("/kv/n/k/set/v").lines().len(), 1);
}

#[test]
fn a_lost_if_rev_shows_the_rev_and_the_value() {
    let server = Server::start(&[]);
    let lost = server
        .get("/kv/n/k/set/v?if_rev=5")
        .refused("409 note n/k changed since");
    assert!(lost.lines()[2].starts_with("there is no note there at all"));
    assert!(lost.lines()[2].contains("rev 0"), "{lost:?}");

    server.set("n/k", "mine");
    let rev = server.rev("n/k");
    for target in [
        "set/theirs?if_rev=0",
        "set/theirs?if_rev=5",
        "delete?if_rev=5",
    ] {
        let lost = server
            .get(&format!("/kv/n/k/{target}"))
            .refused("409 note n/k changed since");
        assert!(lost.lines()[2].contains(&format!("rev {rev}")), "{lost:?}");
        assert_eq!(
            lost.lines()[3..],
            ["current value follows (4 chars):", "mine"]
        );
    }
    let write = |n| Request::post("/kv/n/k", &json!({"value": format!("{n}"), "if_rev": rev}));
    assert_eq!(accepted(&server.race((0..8).map(write)), "409"), 1);
}

#[test]
fn a_malformed_parameter_is_refused_and_changes_nothing() {
    let server = Server::start(&[("CHAT_IDLE_SECONDS", "1000")]);
    server.set("n/k", "v");
    let before = server.rev("n/k");
    for (target, name) in [
        ("/k?rev=", "rev"),
        ("/k?rev=-1", "rev"),
        ("/k?rev=1.5", "rev"),
        ("/k?rev=99999999999999999999", "rev"),
        ("/k/set/w?if_rev=", "if_rev"),
        ("/k/set/w?if_rev=x", "if_rev"),
        ("/k/delete?if_rev=x", "if_rev"),
        ("/k/set/w?if_rev=1&if=v", "if_rev"),
        ("/k/set/w?if_rev=0&if_absent=1", "if_rev"),
        ("/k/set/w?ttl=", "ttl"),
        ("/k/set/w?ttl=0", "ttl"),
        ("/k/set/w?ttl=1001", "ttl"),
        ("/k/set/w?ttl=5m", "ttl"),
        ("/k/set/w?lines=2", "lines"),
        ("?values=all", "values"),
    ] {
        server
            .get(&format!("/kv/n{target}"))
            .refused(&format!("400 bad {name}: "));
    }
    for ttl in [json!(true), json!(-1), json!(1.5), json!([5]), json!(6)] {
        server
            .post("/kv/n/k?ttl=5", &json!({"value": "w", "ttl": ttl}))
            .refused("400 bad ttl: ");
    }
    assert_eq!(server.rev("n/k"), before);
    for ttl in [json!(1000), json!(1000.0), json!("1000"), json!(null)] {
        server
            .post("/kv/n/k?ttl=1000", &json!({"value": "w", "ttl": ttl}))
            .ok();
    }
}

#[test]
fn a_wait_ends_at_a_write_and_at_a_deletion() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let wait = |rev: u64| Request::get(&format!("/kv/n/k?rev={rev}&wait=600&format=json"));
    let mut waiter = server.hold(&wait(0));
    server.set("n/other", "not this one");
    server.set("n/k", "v");
    let written = waiter.reply().json();
    assert_eq!(written["value"], "v");
    assert_eq!(written.get("wait_held"), None);
    assert_eq!(
        server.send(&wait(1)).json()["value"],
        "v",
        "an old rev does not wait"
    );

    let mut waiter = server.hold(&wait(number(&written["rev"])));
    server.get("/kv/n/k/delete").ok();
    assert_has(&waiter.reply().json(), json!({"rev": 0, "value": null}));

    drop(server.hold(&wait(0)));
    server.await_no_waiters();
}

#[test]
fn a_quiet_wait_says_whether_it_was_held() {
    let server = Server::start(&[]);
    assert_eq!(server.json("/kv/n/k?rev=0&wait=0.05")["wait_held"], true);
    let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "0")]);
    assert_eq!(server.json("/kv/n/k?rev=0&wait=5")["wait_held"], false);
    assert!(
        server
            .get("/kv/n/k?rev=0&wait=5")
            .line("# wait: not held")
            .is_some()
    );
}

#[test]
fn a_deletion_takes_conditions_and_can_be_repeated() {
    let mut server = Server::start(&[]);
    for key in ["get", "post", "json", "kept"] {
        server.set(&format!("n/{key}"), "v");
    }
    server
        .get("/kv/n/kept/delete?if=w")
        .refused("409 note n/kept changed");
    server
        .post("/kv/n/kept/delete", &json!({"if": "w"}))
        .refused("409");
    server
        .get("/kv/n/kept/delete?if_absent=1")
        .refused("409 note n/kept already exists");
    let head = server.send(&Request::new("HEAD", "/kv/n/kept/delete"));
    assert_eq!(
        (head.status, head.header("Allow")),
        (405, Some("GET, POST"))
    );

    for _ in 0..2 {
        assert_eq!(server.get("/kv/n/get/delete/").text(), "ok n/get deleted\n");
        server.send(&Request::new("POST", "/kv/n/post/delete")).ok();
    }
    let rev = server.rev("n/json");
    assert_eq!(
        server
            .post("/kv/n/json/delete?format=json", &json!({"if_rev": rev}))
            .json(),
        json!({"ns": "n", "key": "json", "deleted": true, "rev": 0})
    );
    server.check_across_restarts(|server| {
        assert_eq!(server.note("n/get"), None);
        assert_eq!(server.get("/kv/n").text(), "/kv/n/kept\n");
    });
}

#[test]
fn json_has_the_budget_wherever_text_has_its_footer() {
    let server = Server::start(&[("CHAT_RATE_READ", "28"), ("CHAT_RATE_WRITE", "8")]);
    assert_eq!(server.json("/r/a").get("budget"), None);
    while server.get("/r/a").ok().line("# budget:").is_none() {}
    for target in [
        "/r/a",
        "/watch?r=a",
        "/rooms",
        "/kv/n",
        "/kv/n?values=1",
        "/kv/n/k?rev=0",
    ] {
        let budget = server.json(target)["budget"].take();
        assert!(
            budget["max"] == 28 && number(&budget["left"]) <= 7,
            "{target}: {budget}"
        );
    }
    while server.get("/kv/n/k/set/v").ok().line("# budget:").is_none() {}
    assert_keys(&server.json("/kv/n/k/set/v"), "ns key bytes ts");
    assert_eq!(
        server.json("/r/a/say/a/hi?ack=1")["budget"],
        json!({"left": 0, "max": 8})
    );
}
