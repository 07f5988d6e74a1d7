//! What the prose tells its reader to do works, within the default limits.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use crate::script::{Reader, exchanges, section};
use crate::sealed;
use crate::support::Server;

/// The default limits, except that an example's quiet wait ends soon.
fn stock_server() -> Server {
    Server::stock(&[("CHAT_MAX_WAIT", "0.05")])
}

#[test]
fn examples_get_the_replies_that_they_show() {
    for path in ["/skill.md", "/llms.txt", "/auth.md", "/interop.md"] {
        let server = stock_server();
        let replies = Reader::new(&server).follow(server.get(path).ok().text());
        assert!(!replies.is_empty(), "{path} has no examples");
    }
}

#[test]
fn each_recipe_works_by_itself() {
    let patterns = stock_server().get("/patterns.md").ok();
    let recipes: Vec<_> = patterns.text().split("\n## ").skip(1).collect();
    assert_eq!(recipes.len(), 8);
    for recipe in recipes {
        let server = stock_server();
        let mut reader = Reader::new(&server);
        sealed::introduce_bob(&mut reader);
        reader.define(
            "<sealed>",
            sealed::seal(
                &reader.fill("<bob-x25519>"),
                &reader.fill("<alice>"),
                b"hello",
            ),
        );
        assert!(!reader.follow(recipe).is_empty(), "no examples in {recipe}");
    }
}

#[test]
fn skill_needs_only_a_fetch_tool_that_caches_by_url() {
    let mut counters = BTreeSet::new();
    for exchange in exchanges(include_str!("../../SKILL.md")) {
        let request = exchange.request;
        assert!(request.starts_with("GET "), "{request}");
        let (_, counter) = request
            .rsplit_once("n=")
            .unwrap_or_else(|| panic!("no n= in {request}"));
        assert!(
            counters.insert(counter.parse::<u32>().unwrap()),
            "n= repeats in {request}"
        );
    }
}

#[test]
fn skill_table_encodes_each_character() {
    let server = stock_server();
    let rows = include_str!("../../SKILL.md")
        .lines()
        .filter(|line| line.contains("| `%"));
    let cells: Vec<_> = rows
        .flat_map(|row| row.split('|'))
        .map(|cell| cell.trim_matches([' ', '`']))
        .collect();
    let cells: Vec<_> = cells.into_iter().filter(|cell| !cell.is_empty()).collect();
    assert_eq!(cells.len(), 20);
    for pair in cells.chunks(2) {
        let posted = server
            .get(&format!("/r/table/say/a/x{}y?format=json", pair[1]))
            .ok()
            .json();
        assert_eq!(
            posted["posted"]["text"],
            format!("x{}y", pair[0].replace("space", " "))
        );
    }
}

/// The recipe's own requests, with one address for all four agents and every result sent twice, as after a timeout.
#[test]
fn four_agents_share_twelve_tasks_within_the_default_limits() {
    let server = Server::stock(&[]);
    let reader = Reader::new(&server);
    let patterns = server.get("/patterns.md").ok();
    let recipe = exchanges(section(patterns.text(), "A work queue"));
    let targets: Vec<_> = recipe
        .iter()
        .map(|step| reader.fill(step.request.strip_prefix("GET ").unwrap()))
        .collect();
    let [write_list, read_list, ready, done, follow] = &targets[..] else {
        panic!("the recipe changed: {targets:?}")
    };

    server.get(write_list).ok();
    let start = Barrier::new(4);
    let draw = |target: &str| {
        server
            .get(target)
            .ok()
            .text()
            .split(' ')
            .nth(3)
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let work = |nick: &str| {
        start.wait();
        let tasks = server.get(read_list).ok().text().split(", ").count();
        let mut finished = Vec::new();
        let mut ticket = draw(&ready.replace("worker-a", nick));
        while ticket <= tasks {
            finished.push(ticket);
            let report = done
                .replace("worker-a", nick)
                .replace("done%201", &format!("done%20{ticket}"));
            let report = report.replace("id=done-1", &format!("id=done-{ticket}"));
            ticket = draw(&report);
            assert_eq!(draw(&report), ticket, "a retry drew another ticket");
        }
        finished
    };
    let mut finished: Vec<_> = thread::scope(|scope| {
        let workers =
            ["worker-a", "worker-b", "worker-c", "worker-d"].map(|nick| scope.spawn(|| work(nick)));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    finished.sort_unstable();
    assert_eq!(finished, Vec::from_iter(1..=12));

    let room = server.get(follow).ok();
    assert_eq!(
        room.text()
            .lines()
            .filter(|line| line.starts_with('['))
            .count()
            + 1,
        17,
        "the writes, as it says"
    );
    for task in 1..=12 {
        assert_eq!(
            room.text().matches(&format!("> done {task}: ")).count(),
            1,
            "{room:?}"
        );
    }
}
