//! Searching a room with `q` and `from`, whole DIDs in text, and cursors above the head.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, encode, eventually};

/// Fills the room `a` with 40 messages, of which every fifth holds `a&b`.
fn sparse_room() -> Server {
    let server = Server::start(&[NO_FSYNC]);
    for n in 1..=40 {
        server.say(
            "a",
            &format!("{} {n}", if n % 5 == 0 { "A&B" } else { "other" }),
        );
    }
    server
}

fn text_seqs(lines: &[&str]) -> Vec<u64> {
    let records = lines
        .iter()
        .filter_map(|line| line.strip_prefix('[')?.split_once(']'));
    records.map(|(seq, _)| seq.parse().unwrap()).collect()
}

#[test]
fn a_search_ignores_case_in_any_script_and_sees_only_the_text() {
    let mut server = Server::start(&[]);
    for text in ["ЗАДАЧА 7", "Straße", "ΟΔΟΣ", r#"say "hi" \ there"#, "plain"] {
        server.say("a", text);
    }
    server.check_across_restarts(|server| {
        for (search, expected) in [
            ("Задача 7", &[1][..]),
            ("STRASSE", &[2]),
            ("οδος", &[3]),
            (r#""HI" \"#, &[4]),
            ("PLAIN", &[5]),
            ("alice", &[]),
            ("seq", &[]),
            (r#"\""#, &[]),
            ("p.ain", &[]),
        ] {
            let view = server.json(&format!("/r/a?q={}", encode(search)));
            assert_eq!(seqs(&view), expected, "{search}");
            assert_eq!(view["searched"], json!([1, 5]));
        }
    });
}

#[test]
fn a_search_finds_a_text_as_it_was_typed_before_the_sweep() {
    let server = Server::start(&[]);
    let typed = [
        "می\u{200c}خواهم",
        "👩\u{200d}💻",
        "one\ttwo\nthree",
        "caf\u{fffd}",
    ];
    for text in typed {
        server.say("a", text);
    }
    for (text, seq) in typed.into_iter().zip(1..) {
        let view = server.json(&format!("/r/a?q={}", encode(text)));
        assert_eq!(seqs(&view), [seq], "{text}");
    }
}

#[test]
fn from_takes_a_nick_or_a_whole_did() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    server.say_as("a", "bob", "one");
    server.say_as("a", "bobby", "one");
    server.get(&key.say_path("a", 1, "one")).ok();
    server.say_as("a", "bob", "two");
    let found = |query: &str| seqs(&server.json(&format!("/r/a?{query}")));
    assert_eq!(found("from=bob"), [1, 4]);
    assert_eq!(found("from=bob&q=two"), [4]);
    assert_eq!(found(&format!("from={}", key.did)), [3]);
    assert_eq!(server.json("/r/a?q=&from="), server.json("/r/a"));
}

#[test]
fn a_malformed_filter_is_refused() {
    let server = Server::start(&[]);
    for route in ["/r/a?", "/watch?r=a&"] {
        server
            .get(&format!("{route}q={}", "%C3%A9".repeat(256)))
            .ok();
        server
            .get(&format!("{route}q={}", "x".repeat(257)))
            .refused("400 bad q:");
        server
            .get(&format!("{route}q=caf%E9"))
            .refused("400 bad q:");
        for from in ["Bob", "~bob", "did:key:z6Mk"] {
            server
                .get(&format!("{route}from={from}"))
                .refused("400 bad from:");
        }
        server
            .get(&format!("{route}signers=all"))
            .refused("400 bad signers:");
    }
}

#[test]
fn following_next_finds_each_match_once_and_searches_nothing_twice() {
    let server = sparse_room();
    for cursor in ["after", "since"] {
        let mut target = format!("/r/a?{cursor}=0&q=a%26b");
        let mut found = Vec::new();
        for searched in ["1..15", "16..30", "31..40", "nothing"] {
            let page = server.get(&format!("{target}&limit=3")).ok();
            assert_eq!(
                page.line("# searched: "),
                Some(&*format!("# searched: {searched}"))
            );
            found.extend(text_seqs(&page.lines()));
            target = page.line("next: ").unwrap()["next: ".len()..].to_owned();
        }
        assert_eq!(found, [5, 10, 15, 20, 25, 30, 35, 40]);
        assert_eq!(target, "/r/a?after=40&q=a%26b");
    }
    assert_has(
        &server.json("/r/a?after=3&q=absent"),
        json!({"count": 0, "last_seq": 40, "searched": [4, 40]}),
    );
    assert_eq!(
        server.json("/r/nowhere?q=a").get("searched"),
        Some(&json!(null))
    );
}

#[test]
fn following_more_searches_back_to_the_oldest() {
    let server = sparse_room();
    let mut pages = Vec::new();
    let mut next = Some("/r/a?q=a%26b&before=40&limit=3".to_owned());
    while let Some(target) = next {
        let page = server.get(&target).ok();
        pages.push(text_seqs(&page.lines()));
        next = page
            .line("# more: ")
            .map(|line| line.rsplit(' ').next().unwrap().to_owned());
    }
    assert_eq!(pages, [vec![25, 30, 35], vec![10, 15, 20], vec![5]]);
}

#[test]
fn only_a_match_ends_a_wait() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut room = server.hold(&Request::get("/r/a?after=0&wait=600&q=done&format=json"));
    let mut watch = server.hold(&Request::get("/watch?r=a,b&wait=600&q=done&from=alice"));
    server.say("a", "chatter");
    server.say_as("b", "bob", "done");
    server.say("a", "all DONE");
    assert_has(
        &room.reply().json(),
        json!({"count": 1, "last_seq": 2, "searched": [1, 2]}),
    );
    let watched = watch.reply();
    assert!(
        watched.line("/r/a [2] ").is_some() && watched.line("/r/b [").is_none(),
        "{watched:?}"
    );
    assert_eq!(
        watched.line("next: "),
        Some("next: /watch?r=a:2,b:1&q=done&from=alice")
    );
    assert!(watched.line("# searched: 1..2").is_some(), "{watched:?}");
}

#[test]
fn a_wait_goes_on_after_a_search_of_the_ring_file() {
    let mut server = Server::start(&[NO_FSYNC, ENDLESS_WAITS]);
    server.fill("a", 40, 4000);
    server.restart(&[]);
    let mut waiter = server.hold(&Request::get("/r/a?after=0&wait=600&from=bob&format=json"));
    server.fill("a", 40, 4001);
    server.say_as("a", "bob", "at last");
    let view = waiter.reply().json();
    assert_eq!(seqs(&view), [81]);
    assert_eq!(view["searched"], json!([1, 81]));
}

#[test]
fn one_request_searches_sixteen_mebibytes_and_the_next_goes_on() {
    let mut server = Server::start(&[NO_FSYNC, ("CHAT_ROOM_RING_BYTES", "20000000")]);
    server.say_as("a", "bob", "first");
    server.fill("a", 1100, 16_000);
    server.say_as("a", "bob", "last");
    server.restart(&[]);
    // A record of the filler takes between 16,060 and 16,090 bytes.
    let records_searched = 1042..=1046;

    let oldest = server.json("/r/a?after=0&from=bob");
    let cursor = number(&oldest["last_seq"]);
    assert!(records_searched.contains(&cursor), "{cursor}");
    assert_eq!(
        (seqs(&oldest), &oldest["searched"]),
        (vec![1], &json!([1, cursor]))
    );
    assert_eq!(
        seqs(&server.json(&format!("/r/a?after={cursor}&from=bob"))),
        [1102]
    );

    let newest = server.get("/r/a?from=bob").ok();
    assert_eq!(text_seqs(&newest.lines()), [1102]);
    let more = newest.line("# more: ").unwrap().rsplit(' ').next().unwrap();
    let rest = server.get(more).ok();
    assert_eq!(
        (text_seqs(&rest.lines()), rest.line("# more: ")),
        (vec![1], None)
    );

    // The rooms of a watch share the bound, and a search that it cut short does not wait.
    let watched = server.json("/watch?r=a:1,b&from=bob&wait=600");
    let searched = number(&watched["rooms"][0]["last_seq"]) - 1;
    assert!(records_searched.contains(&(2 * searched)), "{searched}");
    assert_eq!(watched.get("wait_held"), None);
}

#[test]
fn a_search_finds_nothing_that_was_redacted_or_has_expired() {
    let server = Server::start(&[("CHAT_EPHEMERAL_TTL_SECONDS", "1")]);
    server.say("e-a", "secret");
    server.say("a", "secret");
    assert_eq!(seqs(&server.json("/r/a?q=secret")), [1]);
    assert!(server.run(&["admin", "redact", "a", "1"]).status.success());
    assert_eq!(server.json("/r/a?q=secret")["count"], 0);
    eventually("the message expires", || {
        server.json("/r/e-a")["count"] == 0
    });
    assert_has(
        &server.json("/r/e-a?q=secret"),
        json!({"count": 0, "searched": null}),
    );
}

#[test]
fn signers_full_shows_whole_dids_in_every_text_view() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    server.say("a", "unsigned");
    let written = format!("{}?", key.say_path("a", 1, "<signed> \"text\""));
    for target in [&*written, "/r/a?", "/r/a?q=signed&", "/watch?r=a:0&"] {
        let view = server.get(&format!("{target}signers=full")).ok();
        let whole = format!("Z <{}> <signed> \"text\"\n", key.did);
        assert!(
            view.text().contains(&whole) && view.text().contains("<~alice> unsigned\n"),
            "{view:?}"
        );
    }
    assert!(server.get("/r/a").text().contains(&key.short()));
    assert_eq!(server.json("/r/a?signers=full"), server.json("/r/a"));
}

#[test]
fn a_cursor_above_the_head_is_reported() {
    let server = Server::start(&[]);
    server.fill("a", 3, 0);
    for target in [
        "/r/a?after=4",
        "/r/a?after=9&wait=0.01",
        "/r/a?after=4&q=x",
        "/watch?r=b,a:4",
    ] {
        let view = server.get(target).ok();
        let reset = view.line("# reset: ").unwrap_or_else(|| panic!("{view:?}"));
        assert!(reset.contains("/r/a ") && reset.contains(" 3"), "{reset}");
    }
    for target in [
        "/r/a?after=3",
        "/r/a?since=4",
        "/r/a?before=9",
        "/watch?r=a,b:0",
    ] {
        assert_eq!(server.get(target).line("# reset:"), None, "{target}");
    }
}
