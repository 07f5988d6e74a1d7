//! A team does a real job by the work-queue recipe: from one address, at a team's default rates, and
//! with GETs only.

use std::fs;
use std::process::Command;
use std::thread;

use crate::script::{Reader, exchanges, section};
use crate::support::{Reply, Server, encode};

const TASKS: usize = 12;

/// The requests of the recipe, as its page gives them.
struct Team<'a> {
    server: &'a Server,
    take: String,
    finish: String,
}

impl Team<'_> {
    fn take(&self, nick: &str, ttl: u64) -> Reply {
        let target = self.take.replace("worker-a", nick);
        let target = target.replace("ttl=300", &format!("ttl={ttl}"));
        self.server.get(&target).ok()
    }

    /// Finishes the task that a take has given, and returns false if there was none.
    fn finish(&self, nick: &str, taken: &Reply) -> bool {
        let Some(heading) = taken.line("# task ") else {
            return false;
        };
        let words: Vec<_> = heading.split_whitespace().collect();
        let (_, key) = words[2].split_once('/').unwrap();
        let target = self.finish.replace("t01", key).replace("<rev>", words[4]);
        self.server.get(&target.replace("translated", nick)).ok();
        true
    }

    fn work(&self, nick: &str) {
        loop {
            let taken = self.take(nick, 300);
            if !self.finish(nick, &taken) && taken.line("# no task  held 0  blocked 0").is_some() {
                return;
            }
        }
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
    // The last worker's take finds a finished board, and would wait in full.
    let server = Server::stock(&[("CHAT_AUDIENCE", "team"), ("CHAT_MAX_WAIT", "0.5")]);
    let reader = Reader::new(&server);
    let patterns = server.get("/patterns.md").ok();
    let mut targets = Vec::new();
    for step in exchanges(section(patterns.text(), "A work queue")) {
        targets.push(reader.fill(step.request.strip_prefix("GET ").unwrap()));
    }
    let [first_task, _, take, finish, board] = targets.try_into().expect("the recipe changed");
    let (namespace, _) = board.split_once('?').unwrap();
    let team = Team {
        server: &server,
        take,
        finish,
    };
    for task in 1..=TASKS {
        let key = format!("t{task:02}");
        server.get(&first_task.replace("t01", &key)).ok();
    }

    // One worker finishes two tasks, and dies holding a third.
    for _ in 0..2 {
        assert!(team.finish("worker-d", &team.take("worker-d", 300)));
    }
    assert!(team.take("worker-d", 2).line("# task ").is_some());
    thread::scope(|scope| {
        for nick in ["worker-a", "worker-b", "worker-c"] {
            let team = &team;
            scope.spawn(move || team.work(nick));
        }
    });

    let (before, after, diff) = change();
    let fix = format!("{namespace}/fix");
    server
        .get(&format!("{fix}/set/{}?lines=1", encode(&diff)))
        .ok();
    let handed_over = server.get(&format!("{fix}?format=raw")).ok();
    assert_eq!(git_apply(&before, &handed_over.body), after);

    // The lead has lost its context, and makes one request.
    let board = server.get(&board).ok();
    for task in 1..=TASKS {
        let row = board
            .line(&format!("{namespace}/t{task:02}  rev "))
            .unwrap();
        assert!(row.contains("| done worker-"), "{board:?}");
        assert_eq!(row.ends_with("worker-d"), task <= 2, "{board:?}");
    }
    assert!(board.text().contains("| --- a/job.py"));
}
