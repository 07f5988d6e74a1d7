//! A team does a real job by the work-queue recipe: from one address, at the default limits, and
//! with GETs only.

use std::fs;
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::script::{Reader, exchanges, section};
use crate::support::{Server, encode};

const TASKS: usize = 12;

/// The requests of the recipe, as its page gives them.
struct Team<'a> {
    server: &'a Server,
    board: String,
    claim: String,
    finish: String,
}

impl Team<'_> {
    /// The path of a task's note.
    fn note(&self, task: usize) -> String {
        let (namespace, _) = self.board.split_once('?').unwrap();
        format!("{namespace}/task-{task}")
    }

    fn claim(&self, nick: &str, task: usize, ttl: u64) -> bool {
        let target = self.claim.replace("task-1", &format!("task-{task}"));
        let target = target
            .replace("worker-a", nick)
            .replace("ttl=300", &format!("ttl={ttl}"));
        let reply = self.server.get(&target);
        assert!(matches!(reply.status, 200 | 409), "{reply:?}");
        reply.status == 200
    }

    fn finish(&self, nick: &str, task: usize) {
        let target = self.finish.replace("task-1", &format!("task-{task}"));
        self.server
            .get(&target.replace("worker-a", nick).replace("translated", nick))
            .ok();
    }

    fn work(&self, nick: &str, tasks: impl Iterator<Item = usize>) {
        for task in tasks {
            if self.claim(nick, task, 300) {
                self.finish(nick, task);
            }
        }
    }

    /// Waits until nobody holds the task, and does it.
    fn take_over(&self, nick: &str, task: usize) {
        let read = |query: &str| -> Value {
            self.server
                .get(&format!("{}?format=json&{query}", self.note(task)))
                .ok()
                .json()
        };
        let mut note = read("rev=0");
        while note["rev"] != 0 {
            assert!(!note["expires_in_seconds"].is_null(), "{note}");
            note = read(&format!("rev={}&wait=10", note["rev"]));
        }
        self.work(nick, task..=task);
    }
}

/// A file before and after, and the 30 lines of the diff between them.
fn change() -> (String, String, String) {
    let before: String = (0..13).map(|n| format!("\tstep({n}) # 100% \n")).collect();
    let after: String = (0..14)
        .map(|n| format!("    step({n} + 1)? && é\n"))
        .collect();
    let mut diff = "--- a/job.py\n+++ b/job.py\n@@ -1,13 +1,14 @@\n".to_owned();
    diff.extend(before.lines().map(|line| format!("-{line}\n")));
    diff.extend(after.lines().map(|line| format!("+{line}\n")));
    assert_eq!(diff.lines().count(), 30);
    (before, after, diff)
}

fn git_apply(before: &str, diff: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.py"), before).unwrap();
    fs::write(folder.path().join("fix.diff"), diff).unwrap();
    let mut git = Command::new("git");
    let applied = git
        .args(["apply", "fix.diff"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}");
    fs::read_to_string(folder.path().join("job.py")).unwrap()
}

#[test]
fn four_workers_finish_twelve_tasks_though_one_dies() {
    let server = Server::stock(&[]);
    let reader = Reader::new(&server);
    let patterns = server.get("/patterns.md").ok();
    let mut targets = Vec::new();
    for step in exchanges(section(patterns.text(), "A work queue")) {
        targets.push(reader.fill(step.request.strip_prefix("GET ").unwrap()));
    }
    let [write_list, board, claim, finish] = targets.try_into().expect("the recipe changed");
    let team = Team {
        server: &server,
        board,
        claim,
        finish,
    };
    server.get(&write_list).ok();

    // One worker finishes two tasks, and dies holding the lease on a third.
    team.work("worker-d", 10..=11);
    assert!(team.claim("worker-d", 12, 2));
    // Two of the others race for task 3.
    thread::scope(|scope| {
        scope.spawn(|| team.work("worker-a", 1..=3));
        scope.spawn(|| team.work("worker-b", 3..=6));
        scope.spawn(|| {
            team.work("worker-c", 7..=9);
            team.take_over("worker-c", 12);
        });
    });

    let (before, after, diff) = change();
    let fix = team.note(0).replace("task-0", "fix");
    server
        .get(&format!("{fix}/set/{}?lines=1", encode(&diff)))
        .ok();
    let handed_over = server.get(&format!("{fix}?format=raw")).ok();
    assert_eq!(git_apply(&before, &handed_over.body), after);

    // The lead has lost its context, and makes one request.
    let board = server.get(&team.board).ok();
    let row = |task| board.line(&format!("{}  rev ", team.note(task))).unwrap();
    for task in 1..=TASKS {
        assert!(
            row(task).contains("| done: worker-") && !row(task).contains("expires"),
            "{board:?}"
        );
    }
    assert!(
        row(11).ends_with("worker-d") && row(12).ends_with("worker-c"),
        "{board:?}"
    );
    assert!(board.text().contains("| 1 ar, 2 de,") && board.text().contains("| --- a/job.py"));
}
