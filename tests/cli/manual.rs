//! Runs the commands of the manual's pages, and compares their output with the pages'.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shell::Shell;
use crate::support::Server;

/// Someone who follows a page, in an empty folder and with the binary installed.
struct Reader {
    server: Server,
    folder: TempDir,
}

impl Reader {
    fn of_a_team() -> Self {
        Self {
            server: Server::stock(&[("CHAT_AUDIENCE", "team")]),
            folder: TempDir::new().unwrap(),
        }
    }

    #[track_caller]
    fn run(&self, script: &str, input: &str) -> String {
        let programs = Path::new(env!("CARGO_BIN_EXE_technocore-chat"))
            .parent()
            .unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let script = script.replace("http://127.0.0.1:8080", &self.server.url());
        let mut bash = Command::new("bash");
        bash.args(["-euc", &script]).current_dir(&self.folder);
        let shell = Shell::of(&self.server).with("PATH", &path);
        shell.spawn(&mut bash, input.as_bytes()).finish().ok()
    }

    #[track_caller]
    fn follow(&self, page: &str) {
        let printed = self.run(&lines_of(page, "sh").join("\n"), "");
        assert_is_as_shown(&printed, &lines_of(page, "text"));
    }

    fn file(&self, path: &str) -> String {
        fs::read_to_string(self.folder.path().join(path)).unwrap()
    }
}

/// Returns the lines of every fenced block in `language`.
fn lines_of<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```");
    let blocks = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.flat_map(str::lines).collect()
}

#[track_caller]
fn assert_is_as_shown(printed: &str, shown: &[&str]) {
    assert_eq!(printed.lines().count(), shown.len(), "{printed}");
    for (line, shown) in printed.lines().zip(shown) {
        // An ellipsis stands for any text.
        let mut rest = line;
        for part in shown.split('…') {
            let found = rest.split_once(part);
            rest = found
                .unwrap_or_else(|| panic!("{line:?} is not {shown:?}"))
                .1;
        }
    }
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    Reader::of_a_team().follow(include_str!("../../docs/cli.md"));
}

#[test]
fn the_readmes_job_prints_what_it_shows() {
    let (_, job) = include_str!("../../README.md")
        .split_once("\n## Share out work\n")
        .unwrap();
    Reader::of_a_team().follow(job.split("\n## ").next().unwrap());
}

#[test]
fn the_guide_for_teams_leaves_two_agents_with_mail_and_tools() {
    let reader = Reader::of_a_team();
    reader.follow(include_str!("../../docs/teams.md"));
    let server = &reader.server;
    for (nick, hooks, tools) in [
        ("alice", "alice/.claude/settings.json", "alice/.mcp.json"),
        ("bob", "bob/.codex/hooks.json", "bob/.codex/config.toml"),
    ] {
        let settings: Value = serde_json::from_str(&reader.file(hooks)).unwrap();
        let events = settings["hooks"].as_object().unwrap();
        assert_eq!(events.len(), 3);
        for (event, groups) in events {
            let text = format!("@{nick} at {event}");
            server
                .post("/r/team", &json!({"from": "lead", "text": text}))
                .ok();
            let command = groups[0]["hooks"][0]["command"].as_str().unwrap();
            let printed = reader.run(command, &json!({"hook_event_name": event}).to_string());
            assert!(printed.contains(&text), "{printed}");
        }

        let tools = reader.file(tools);
        let mut strings = tools.split('"');
        let target = strings.find_map(|string| string.strip_prefix(&server.url()));
        server.get(&format!("/kv/board/{nick}/set/todo")).ok();
        let params = json!({"name": "take_task", "arguments": {"namespace": "board"}});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        server.post(target.unwrap(), &call).ok();
        assert_eq!(
            server
                .get(&format!("/kv/board/{nick}-held?format=raw"))
                .text(),
            nick
        );
    }
}
