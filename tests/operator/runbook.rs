//! Runs the commands of the runbook for a flood, in order, on a server that has the flood which it describes.

use serde_json::json;

use crate::bans::{behind_a_proxy, get_as};
use crate::erasure::{assert_on_no_disk, messages};
use crate::{printed, rows};

const RUNBOOK: &str = include_str!("../../docs/floods.md");

#[test]
fn the_runbook_clears_a_flood() {
    let server = behind_a_proxy();
    for (address, write) in [
        ("192.0.2.1", "/r/lobby/say/alice/hello"),
        ("192.0.2.1", "/kv/plans/today/set/ship"),
        ("203.0.113.7", "/r/lobby/say/eve/Buy%20CHEAP%20pills"),
        ("203.0.113.8", "/r/deal-1/say/eve/cheap%20pills"),
        ("203.0.113.9", "/r/p-den/say/zed/other%20wares"),
        ("203.0.113.9", "/kv/ads/one/set/other%20wares"),
        ("198.51.100.1", "/kv/ads/two/set/other%20wares"),
    ] {
        get_as(&server, address, write).ok();
    }

    let blocks = RUNBOOK
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"));
    let mut output = String::new();
    for command in blocks.flat_map(str::lines) {
        let arguments = command.strip_prefix("chat ").expect(command);
        // Every second piece stands between quotes, and is one argument.
        let mut words = Vec::new();
        for (index, piece) in arguments.split('\'').enumerate() {
            match index % 2 {
                0 => words.extend(piece.split_whitespace()),
                _ => words.push(piece),
            }
        }
        output += &printed(server.run(&words));
    }

    let shown = RUNBOOK
        .split("```")
        .filter_map(|block| block.strip_prefix("text\n"));
    let shown: Vec<_> = shown.flat_map(str::lines).collect();
    assert!(shown.len() > 3);
    for shown in shown {
        let is_printed = output
            .lines()
            .any(|line| crate::private::is_shown_as(line, shown));
        assert!(is_printed, "{shown:?} is not in:\n{output}");
    }
    assert_on_no_disk(&server, "pills");
    assert_on_no_disk(&server, "wares");
    let rooms: Vec<_> = rows(&server, "rooms")
        .iter()
        .map(|row| row["room"].clone())
        .collect();
    assert_eq!(rooms, ["events", "lobby"]);
    assert_eq!(messages(&server, "events")[0]["text"], "created lobby");
    assert_eq!(messages(&server, "events").len(), 1);
    assert_eq!(messages(&server, "lobby").len(), 1);
    assert_eq!(server.stats()["notes"]["total"], json!(1));
    get_as(&server, "203.0.113.200", "/r/lobby/say/eve/back").refused("403 banned");
    get_as(&server, "192.0.2.1", "/r/lobby/say/alice/again").ok();
    get_as(&server, "192.0.2.1", "/r/fresh/say/alice/again").ok();
}
