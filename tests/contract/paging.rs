//! `after` and `before` on a room, and pages of keys and of rooms.

use serde_json::json;

use crate::common::*;
use crate::support::{Reply, Server, eventually};

/// The lines after `say:`, each cut to its first `words`.
fn footers(reply: &Reply, words: usize) -> Vec<String> {
    let lines = reply
        .lines()
        .into_iter()
        .skip_while(|line| !line.starts_with("say:  "))
        .skip(1);
    lines
        .map(|line| line.split(' ').take(words).collect::<Vec<_>>().join(" "))
        .collect()
}

/// Follows `next` from `start` in JSON, calling `between` before each further page.
fn walk(
    server: &Server,
    start: &str,
    names: fn(&serde_json::Value) -> Vec<String>,
    mut between: impl FnMut(),
) -> Vec<String> {
    let mut page = server.json(start);
    let mut seen = names(&page);
    while let Some(next) = page.get("next").expect("a page has next").as_str() {
        between();
        page = server.json(next);
        assert!(
            !names(&page).is_empty() && seen.len() < 5000,
            "next promised more: {page}"
        );
        seen.extend(names(&page));
    }
    seen
}

fn key_names(page: &serde_json::Value) -> Vec<String> {
    items(&page["keys"]).iter().map(string).collect()
}

#[test]
fn cursors_select_their_page_and_after_beats_before_beats_since() {
    let server = Server::start(&[NO_FSYNC]);
    server.fill("a", 10, 0);
    for (query, expected) in [
        ("after=0", &[1, 2, 3][..]),
        ("after=8", &[9, 10]),
        ("before=7", &[4, 5, 6]),
        ("before=3", &[1, 2]),
        ("before=1", &[]),
        ("before=0", &[]),
        ("before=99999999999999999999999", &[8, 9, 10]),
        ("since=9&before=7&after=1", &[2, 3, 4]),
        ("since=5&before=7", &[4, 5, 6]),
        ("since=9&before=7&after=-1", &[4, 5, 6]),
        ("since=9&before=x&after=", &[10]),
    ] {
        let view = server.json(&format!("/r/a?limit=3&{query}"));
        assert_eq!(seqs(&view), expected, "{query}");
        assert_has(&view, json!({"oldest_seq": 1, "head_seq": 10}));
    }
    for after in ["10", "11", "99999999999999999999999"] {
        assert_has(
            &server.json(&format!("/r/a?after={after}")),
            json!({"count": 0, "last_seq": 10}),
        );
    }
    assert_has(
        &server.json("/r/tombstone?after=5"),
        json!({"last_seq": 0, "oldest_seq": null, "head_seq": 0}),
    );
    assert_has(
        &server.json("/r/a/say/a/hi"),
        json!({"oldest_seq": 1, "head_seq": 11}),
    );
}

#[test]
fn footers_count_what_is_waiting_skipped_and_lost() {
    let server = Server::start(&[NO_FSYNC, ("CHAT_ROOM_RING_BYTES", "65536")]);
    server.fill("a", 17, 3900);
    eventually("the ring is trimmed", || {
        server.json("/r/a")["oldest_seq"] != 1
    });
    let oldest = number(&server.json("/r/a")["oldest_seq"]);
    let read = |query: String| server.get(&format!("/r/a?limit=2&{query}")).ok();

    let behind = read("after=0".into());
    assert_eq!(
        behind.line("next: "),
        Some(&*format!("next: /r/a?after={}", oldest + 1))
    );
    assert_eq!(
        footers(&behind, 3),
        [
            format!("# more: {}", 16 - oldest),
            format!("# gap: 1..{}", oldest - 1)
        ]
    );
    assert_eq!(
        footers(&read(format!("after={}", oldest - 1)), 2),
        ["# more:"]
    );
    assert_eq!(footers(&read("after=14".into()), 3), ["# more: 1"]);
    assert!(footers(&read("after=15".into()), 3).is_empty());

    let skipping = read("since=12".into());
    assert_eq!(footers(&skipping, 3), ["# skipped: 3"]);
    assert!(
        skipping.lines().pop().unwrap().ends_with(" /r/a?after=12"),
        "{skipping:?}"
    );
    assert_eq!(
        footers(&read("since=0".into()), 3),
        [format!("# skipped: {}", 16 - oldest)]
    );
    for query in ["since=15", "n=1"] {
        assert!(footers(&read(query.into()), 3).is_empty(), "{query}");
    }
}

#[test]
fn any_page_of_a_large_ring_matches_the_export_whether_stored_or_fresh() {
    let mut server = Server::start(&[NO_FSYNC]);
    let mut random = fastrand::Rng::with_seed(1);
    for part in 0..8 {
        server.fill("a", 100, [0, 6000, 40, 1500][part % 4]);
        if part % 3 == 2 {
            server.restart(&[]);
        }
    }
    let stored = server.export("a");
    assert_eq!(record_seqs(&stored), span(1..=800));
    for cursor in (7..800)
        .step_by(29)
        .chain([1, 299, 300, 301, 599, 600, 601, 799])
    {
        let limit = random.usize(1..40);
        let page = |side| server.json(&format!("/r/a?{side}={cursor}&limit={limit}"));
        assert!(
            items(&page("after")["messages"]) == &stored[cursor..800.min(cursor + limit)],
            "after={cursor}"
        );
        let below = &stored[(cursor - 1).saturating_sub(limit)..cursor - 1];
        assert!(
            items(&page("before")["messages"]) == below,
            "before={cursor}"
        );
    }
}

#[test]
fn a_page_of_keys_is_200_by_default_and_1000_at_most() {
    let server = Server::start(&[NO_FSYNC]);
    let mut client = server.connect();
    for n in 0..1005 {
        client.get(&format!("/kv/ns/k{n:04}/set/v")).ok();
    }
    for (query, count) in [
        ("", 1005),
        ("after=", 200),
        ("prefix=k", 200),
        ("limit=0", 1),
        ("limit=5000", 1000),
    ] {
        assert_eq!(
            key_names(&server.json(&format!("/kv/ns?{query}"))).len(),
            count,
            "{query}"
        );
    }
    assert_eq!(
        server.json("/kv/ns?after=k0999&limit=5")["next"],
        json!(null)
    );

    let first = server.get("/kv/ns?prefix=k001&limit=6");
    let next = first
        .lines()
        .pop()
        .unwrap()
        .strip_prefix("# next: ")
        .unwrap();
    assert_eq!(
        server.get(next).lines(),
        [
            "/kv/ns/k0016",
            "/kv/ns/k0017",
            "/kv/ns/k0018",
            "/kv/ns/k0019"
        ]
    );
}

#[test]
fn a_prefix_and_a_cursor_are_plain_text() {
    let mut server = Server::start(&[]);
    for name in ["a", "a_1", "ab1", "az", "b"] {
        server.set(&format!("ns/{name}"), "v");
        server.say(name, "hi");
    }
    server.check_across_restarts(|server| {
        for (query, expected) in [
            ("prefix=a_", &["a_1"][..]),
            ("prefix=a&after=a_1", &["ab1", "az"]),
            ("prefix=a&after=aa!", &["ab1", "az"]),
            ("prefix=b&after=a", &["b"]),
            ("prefix=a&after=b", &[]),
            ("prefix=A", &[]),
            ("prefix=%25", &[]),
            ("prefix=a*", &[]),
            ("prefix=a%00", &[]),
            ("prefix='%0D%0A%F4%8F%BF%BF", &[]),
        ] {
            assert_eq!(
                key_names(&server.json(&format!("/kv/ns?{query}"))),
                expected,
                "{query}"
            );
            assert_eq!(
                room_names(&server.json(&format!("/rooms?{query}"))),
                expected,
                "{query}"
            );
        }
    });
}

#[test]
fn a_walk_shows_each_lasting_name_once_and_no_unlisted_one_while_writes_go_on() {
    let mut server = Server::start(&[NO_FSYNC, ("CHAT_CORES", "4")]);
    let create = |server: &Server, name: &str| {
        server.say(name, "hi");
        server.set(&format!("ns/{name}"), "v");
        server.set(&format!("topic/{name}"), "v");
    };
    let mut lasting: Vec<_> = (0..24)
        .map(|n| format!("{}{n}", ["o", "p", "q"][n % 3]))
        .collect();
    for (n, name) in lasting.iter().enumerate() {
        create(&server, name);
        create(&server, &format!("p-hidden{n}"));
        if n == 12 {
            server.restart(&[]);
        }
    }
    lasting.sort();

    let mut random = fastrand::Rng::with_seed(2);
    for (start, names) in [
        ("/kv/ns?limit=5", key_names as fn(&_) -> _),
        ("/kv/topic?limit=5", key_names),
        ("/rooms?after=&limit=5", room_names),
    ] {
        let mut seen = walk(&server, start, names, || {
            create(
                &server,
                &format!(
                    "{}-new{}",
                    random.choice(["a", "p1", "z"]).unwrap(),
                    random.u16(..)
                ),
            );
            create(&server, random.choice(&lasting).unwrap());
        });
        assert!(seen.is_sorted_by(|a, b| a < b), "{start}: {seen:?}");
        seen.retain(|name| !name.contains("-new") && name != "events");
        assert_eq!(seen, lasting, "{start}");
    }
    for target in ["/kv/ns?prefix=p-&limit=1", "/rooms?prefix=p-&limit=1"] {
        assert_eq!(
            server.json(target).get("next"),
            Some(&json!(null)),
            "{target}"
        );
    }
    let text = server.get("/rooms?prefix=q&limit=7");
    let rest = server.get(
        text.lines()
            .pop()
            .unwrap()
            .strip_prefix("# next: ")
            .unwrap(),
    );
    assert!(
        rest.line("/r/q8 ").is_some() && rest.line("# next: ").is_none(),
        "{rest:?}"
    );
}
