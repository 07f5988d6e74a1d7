//! The lists of rooms show a scoped token all of its own, however many there are of either kind.

use std::io::{BufRead, BufReader};

use serde_json::Value;
use technocore_chat::config::limits::{PAGE_KEYS_MAX, ROOM_NAMES_SEARCHED_MAX};

use crate::support::{Request, Server, eventually};
use crate::{BLUE, PRIVATE, Token, admin};

/// Sends the writes a few at a time, so that they share commits.
fn write_all(server: &Server, token: &Token, paths: &[String]) {
    let mut clients: Vec<_> = (0..32).map(|_| server.connect()).collect();
    for paths in paths.chunks(clients.len()) {
        for (client, path) in clients.iter_mut().zip(paths) {
            client.begin(&Request::get(&token.path(path)));
        }
        for client in &mut clients[..paths.len()] {
            client.reply().ok();
        }
    }
}

fn create(server: &Server, token: &Token, rooms: &[impl AsRef<str>]) {
    let say = |room: &dyn AsRef<str>| format!("/r/{}/say/a/hi?ack=1", room.as_ref());
    write_all(
        server,
        token,
        &Vec::from_iter(rooms.iter().map(|room| say(room))),
    );
}

/// Follows `next` to the last page, and returns what `names` takes from each.
fn all_pages(
    server: &Server,
    token: &Token,
    first: &str,
    names: fn(&Value) -> Vec<&Value>,
) -> Vec<String> {
    let mut all = Vec::new();
    let mut path = Some(first.to_owned());
    while let Some(next) = path {
        let page = token.get(server, &next).ok().json();
        all.extend(
            names(&page)
                .iter()
                .map(|name| name.as_str().unwrap().to_owned()),
        );
        path = page["next"].as_str().map(String::from);
    }
    all
}

fn rooms(page: &Value) -> Vec<&Value> {
    let rows = page["rooms"].as_array().unwrap();
    rows.iter().map(|row| &row["room"]).collect()
}

#[test]
fn a_room_is_listed_once_whichever_patterns_and_prefixes_it_has() {
    let mut server = Server::start(&[PRIVATE]);
    let everything = Token::add(&server, "everything");
    let token = Token::add(
        &server,
        "mixed --write blue-* --read blue-a* --read docs --read e* --read did:key:*",
    );
    let own = [
        "e-red",
        "blue-a",
        "d-e-blue-a",
        "e-blue-b",
        "docs",
        "d-docs",
        "eng",
    ];
    for room in own
        .iter()
        .chain(&["blue", "docs2", "d-docs2", "p-blue-a", "d-red", "d-"])
    {
        create(&server, &everything, &[room]);
    }
    let newest_first: Vec<_> = own.into_iter().rev().collect();
    let mut by_name = own;
    by_name.sort();
    for _ in 0..2 {
        assert_eq!(
            all_pages(&server, &token, "/rooms?format=json", rooms),
            newest_first
        );
        assert_eq!(
            all_pages(&server, &token, "/rooms?format=json&after=-&limit=2", rooms),
            by_name
        );
        assert_eq!(
            all_pages(
                &server,
                &token,
                "/rooms?format=json&q=docs&prefix=d-",
                rooms
            ),
            ["d-docs"]
        );
        let listing = token.get(&server, "/rooms?format=json").json();
        let rows = listing["rooms"].as_array().unwrap();
        let bytes: u64 = rows.iter().map(|row| row["bytes"].as_u64().unwrap()).sum();
        assert_eq!(
            (&listing["total"], &listing["bytes"]),
            (&own.len().into(), &bytes.into())
        );
        assert_eq!(listing.get("notes"), None);
        server.restart(&[]);
    }
    admin(&server, "purge d-e-blue-a");
    assert_eq!(
        token.get(&server, "/rooms?format=json").ok().json()["total"],
        own.len() - 1
    );
}

#[test]
fn lists_longer_than_one_step_come_whole() {
    let server = Server::start(&[
        PRIVATE,
        ("CHAT_CORES", "1"),
        ("CHAT_FSYNC", "0"),
        ("CHAT_MAX_ROOMS", "10000"),
    ]);
    let everything = Token::add(&server, "everything");
    let blue = Token::add(&server, BLUE);
    // One step of the walk ends among the plain names, and the next among those with a class.
    let numbers = 0..ROOM_NAMES_SEARCHED_MAX + 10;
    let mut own: Vec<_> = numbers
        .flat_map(|n| [format!("blue-{n}"), format!("d-blue-{n}")])
        .collect();
    let others: Vec<_> = (0..PAGE_KEYS_MAX + 10).map(|n| format!("c-{n}")).collect();
    create(&server, &everything, &others);
    create(&server, &everything, &own);
    own.sort();
    assert_eq!(
        blue.get(&server, "/rooms?format=json").json()["total"],
        own.len()
    );
    assert_eq!(
        all_pages(
            &server,
            &blue,
            "/rooms?format=json&after=-&limit=200",
            rooms
        ),
        own
    );

    // A checkpoint puts the announcements in a file, which an export reads in pieces.
    admin(&server, "rooms");
    let export = blue.get(&server, "/r/events/export").ok();
    let announced = |line| {
        serde_json::from_str::<Value>(line).unwrap()["text"]
            .as_str()
            .unwrap()[8..]
            .to_owned()
    };
    let mut exported: Vec<_> = export.text().lines().map(announced).collect();
    exported.sort();
    assert_eq!(exported, own);

    let with_topics = others
        .iter()
        .map(String::as_str)
        .chain(["blue-1", "d-blue-1", "d-blue-2"]);
    let topics: Vec<_> = with_topics
        .map(|room| format!("/kv/topic/{room}/set/t"))
        .collect();
    write_all(&server, &everything, &topics);
    for first in ["/kv/topic?format=json", "/kv/topic?format=json&limit=1"] {
        let keys = all_pages(&server, &blue, first, |page| {
            page["keys"].as_array().unwrap().iter().collect()
        });
        assert_eq!(keys, ["blue-1", "d-blue-1", "d-blue-2"]);
    }
}

#[test]
fn another_teams_new_room_ends_no_wait_and_reaches_no_stream() {
    let server = Server::start(&[PRIVATE, ("CHAT_MAX_WAIT", "600")]);
    let everything = Token::add(&server, "everything");
    let blue = Token::add(&server, BLUE);
    let [mut poll, mut watch, stream] = [
        "/r/events?since=0&wait=600",
        "/watch?r=events:0,blue-quiet:0&wait=600",
        "/watch?r=events:0&format=sse",
    ]
    .map(|path| {
        let mut client = server.connect();
        client.begin(&Request::get(&blue.path(path)));
        client
    });
    eventually("all are held", || server.metric("chat_waiters") == 3.0);
    create(&server, &everything, &["red-plans"]);
    assert!(poll.is_quiet() && watch.is_quiet());
    create(&server, &everything, &["blue-chat"]);
    for reply in [poll.reply(), watch.reply()] {
        assert!(
            reply.text().contains("blue-chat") && !reply.text().contains("red-plans"),
            "{reply:?}"
        );
    }
    let mut lines = BufReader::new(stream.stream()).lines().map(Result::unwrap);
    let first = lines.find(|line| line.contains("created")).unwrap();
    assert!(first.contains("created blue-chat"), "{first}");
}
