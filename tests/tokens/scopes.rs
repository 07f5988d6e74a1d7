//! A token that may not do a thing stores nothing by trying, and learns nothing.

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::probes::{self, Probe};
use crate::support::{Server, Signer, eventually, run};
use crate::{BLUE, PRIVATE, Token, admin};

/// Gives `name` a room, a topic, an owned room and a task.
fn fill(server: &Server, token: &Token, name: &str) {
    for path in [
        format!("/r/{name}/say/ann/secret"),
        format!("/kv/topic/{name}/set/secret"),
        format!("/kv/{name}/plan/set/todo"),
        Signer::new(2).claim_path(&format!("d-{name}"), 1),
        Signer::new(2).say_path(&format!("d-{name}"), 1, "secret"),
    ] {
        token.get(server, &path).ok();
    }
}

/// Every message and note, with its time.
fn stored(server: &Server) -> Vec<String> {
    let found = admin(server, "find --since 1d");
    let ownership = admin(server, "namespaces");
    [found, ownership]
        .concat()
        .lines()
        .map(String::from)
        .collect()
}

#[track_caller]
fn assert_refused<'a>(
    server: &Server,
    token: &Token,
    probes: impl IntoIterator<Item = &'a Probe>,
    start: &str,
) {
    let mut count = 0;
    for probe in probes {
        for as_bearer in [false, true] {
            let text = probe.send(server, token, as_bearer);
            assert!(text.starts_with(start), "{probe:?} gave {text}");
        }
        count += 1;
    }
    assert!(count > 30, "only {count} probes");
}

#[test]
fn no_way_in_serves_a_token_that_is_out_of_scope_read_only_expired_or_suspended() {
    let first = Server::start(&[PRIVATE]);
    let suspended = Token::add(&first, "suspended");
    let everything = Token::add(&first, "everything");
    fill(&first, &everything, "red-plans");
    let scratch = TempDir::new().unwrap();
    let [backup, root] = ["backup", "root"].map(|name| scratch.path().join(name));
    let backup = backup.to_str().unwrap();
    assert!(first.run(&["backup", backup]).status.success());
    assert!(run(&root, &["restore", backup], &[]).status.success());

    let server = Server::start(&[PRIVATE, ("CHAT_ROOT", root.to_str().unwrap())]);
    admin(&server, "token resume everything");
    let blue = Token::add(&server, BLUE);
    let dashboard = Token::add(&server, "dashboard --read *");
    let expired = Token::add(&server, "expired --for 1s");
    eventually("the token expires", || {
        expired.get(&server, "/whoami").status == 401
    });
    let tools = probes::tools(&server, &everything);
    let before = stored(&server);

    for name in ["red-plans", "red-absent", "d-red-plans"] {
        let probes = probes::all(&tools, name);
        let named = probes.iter().filter(|probe| probe.is_named);
        assert_refused(
            &server,
            &blue,
            named,
            "403 out of scope: the token blue may not",
        );
        let writes = probes.iter().filter(|probe| probe.is_write);
        assert_refused(
            &server,
            &dashboard,
            writes,
            "403 out of scope: the token dashboard may not write",
        );
        assert_refused(
            &server,
            &expired,
            &probes,
            "401 unauthorized: the token has expired",
        );
        assert_refused(
            &server,
            &suspended,
            &probes,
            "401 unauthorized: the token is suspended",
        );
        for read in probes
            .iter()
            .filter(|probe| !probe.is_write && !probe.is_stream())
        {
            let text = read.send(&server, &dashboard, false);
            assert!(
                !text.starts_with("403") && !text.starts_with("401"),
                "{read:?} gave {text}"
            );
        }
    }
    assert_eq!(stored(&server), before);

    // The same probes do change things for a token that may.
    for probe in probes::all(&tools, "red-plans")
        .iter()
        .filter(|probe| probe.is_write)
    {
        let text = probe.send(&server, &everything, false);
        assert!(!text.contains("out of scope"), "{probe:?} gave {text}");
    }
    let after = stored(&server);
    assert!(
        after.iter().any(|line| line.ends_with(" alice hello")),
        "{after:?}"
    );
}

/// Takes out times, revs and cursors of namespaces, and the seqs of the events room. Counts stay.
fn without_seqs_revs_and_times(text: &str, has_events: bool) -> String {
    let mut varying = vec![
        "[0-9-]{10}T[0-9:.]+Z",
        "[0-9]{13,}",
        "(age|in) [0-9]+[sm]|[0-9]+s ago",
        r#"_seconds":[0-9]+"#,
    ];
    if has_events {
        varying.extend([
            r#"(seq":|after=|after":|before=|events:|\[|\.\.|range |searched: )[0-9]+"#,
            r#""searched":\[[0-9,]+"#,
        ]);
    }
    let varying = Regex::new(&varying.join("|")).unwrap();
    varying.replace_all(text, "_").into_owned()
}

#[test]
fn two_servers_that_differ_only_in_another_teams_data_give_the_same_replies() {
    let transcript = |has_others: bool| {
        let server = Server::start(&[PRIVATE, ("CHAT_PUBLIC_URL", "https://chat.example")]);
        let everything = Token::add(&server, "everything");
        let blue = Token::add(&server, BLUE);
        // The others' rooms come before, between and after blue's, by time and by name.
        for name in [
            "aa",
            "all-news",
            "bb",
            "blue-chat",
            "red-plans",
            "e-blue-x",
            "zz",
        ] {
            if has_others || name.contains("blue-") || name.starts_with("all-") {
                fill(&server, &everything, name);
            }
        }
        let mut replies = Vec::new();
        for path in [
            "/r/events",
            "/r/events?format=json",
            "/r/events?limit=1",
            "/r/events?limit=6",
            "/r/events?after=0&limit=1",
            "/r/events?after=0&limit=6",
            "/r/events?since=0&format=json",
            "/r/events?after=0&q=red",
            "/r/events?q=created&from=server",
            "/r/events/export",
            "/watch?r=events:0,blue-chat:0",
            "/watch?r=events:0&limit=2&format=json",
            "/watch?r=events:0&keep=cursors/blue",
            "/watch?keep=cursors/blue",
            "/kv/topic",
            "/kv/topic?values=1&limit=1",
            "/kv/topic?after=blue-chat&limit=1&format=json",
            "/kv/topic/red-plans",
            "/kv/room-owners?values=1",
            "/kv/room-nonce?format=json",
            "/kv/cursors",
            "/kv/cursors/blue/set/a?if_free=1&ttl=60",
        ] {
            let text = blue.get(&server, path).text().to_owned();
            replies.push((path.to_owned(), without_seqs_revs_and_times(&text, true)));
        }
        let tools = probes::tools(&server, &blue);
        for name in ["red-plans", "all-news", "blue-chat"] {
            for probe in probes::all(&tools, name)
                .iter()
                .filter(|it| !it.is_stream())
            {
                let text = probe.send(&server, &blue, false);
                let has_events = text.starts_with("# room events");
                replies.push((
                    format!("{probe:?}"),
                    without_seqs_revs_and_times(&text, has_events),
                ));
            }
        }
        replies
    };
    let (alone, among_others) = (transcript(false), transcript(true));
    assert_eq!(alone.len(), among_others.len());
    for (one, other) in alone.iter().zip(&among_others) {
        assert_eq!(one, other);
    }
    assert_eq!(alone[0].1.matches("created ").count(), 6, "{:?}", alone[0]);
}

#[test]
fn kept_cursors_open_no_room_that_the_token_has_lost() {
    let server = Server::start(&[PRIVATE]);
    let blue = Token::add(&server, BLUE);
    blue.get(&server, "/watch?r=all-news&keep=cursors/blue")
        .ok();
    blue.get(&server, "/watch?keep=cursors/blue").ok();
    blue.get(&server, "/watch?r=all-news&keep=cursors/red")
        .refused("403 out of scope");
    for cursors in ["r=red-plans:0", "kv=red-board:0"] {
        let body = json!({"value": cursors});
        server.post(&blue.path("/kv/cursors/blue"), &body).ok();
        blue.get(&server, "/watch?keep=cursors/blue")
            .refused("403 out of scope");
    }
    let unsaved = blue
        .get(&server, "/watch?r=all-news&keep=all-notes/blue")
        .ok();
    assert!(
        unsaved
            .line("# keep: not saved")
            .unwrap()
            .contains("403 out of scope")
    );
    assert_eq!(
        blue.get(&server, "/kv/all-notes?format=json").json()["keys"],
        Value::Array(Vec::new())
    );
}
