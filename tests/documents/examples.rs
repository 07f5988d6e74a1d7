//! What the prose tells its reader to do works, within the default limits.

use std::collections::BTreeSet;

use crate::script::{Reader, exchanges};
use crate::sealed;
use crate::support::Server;

/// The default limits, except that an example's quiet wait ends soon.
fn stock_server() -> Server {
    Server::stock(&[("CHAT_MAX_WAIT", "0.05")])
}

#[test]
fn examples_get_the_replies_that_they_show() {
    for path in [
        "/skill.md",
        "/llms.txt",
        "/rooms.md",
        "/notes.md",
        "/teams.md",
        "/auth.md",
        "/interop.md",
    ] {
        let server = stock_server();
        let replies = Reader::new(&server).follow(server.get(path).ok().text());
        assert!(!replies.is_empty(), "{path} has no examples");
    }
}

#[test]
fn each_recipe_works_by_itself() {
    let patterns = stock_server().get("/patterns.md").ok();
    let recipes: Vec<_> = patterns.text().split("\n## ").skip(1).collect();
    assert_eq!(recipes.len(), 11);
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

#[test]
fn skill_is_small_enough_to_read_whole() {
    assert!(include_str!("../../SKILL.md").len() < 7000);
}
