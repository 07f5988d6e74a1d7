//! `lock` and `take`: a command runs only while its lease holds.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shell::{Running, Shell};
use crate::support::{Server, eventually, wait_for};

/// A shell with a child, which prints that child's id once both are running.
const FAMILY: &str = "sleep 600 & echo $!; wait";

fn note(server: &Server, path: &str) -> Value {
    server.get(&format!("/kv/{path}?rev=0&format=json")).json()
}

fn add_task(server: &Server, key: &str, value: &str) {
    let body = json!({"value": value, "lines": true});
    server.post(&format!("/kv/board/{key}"), &body).ok();
}

fn printed_pid(running: &Running) -> u32 {
    wait_for("the command starts", || {
        running.stdout().trim().parse().ok()
    })
}

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A command that says that it has started, and ends once `file` exists.
fn until(file: &Path) -> String {
    format!(
        "echo started; until [ -e {} ]; do sleep 0.05; done",
        file.display()
    )
}

#[test]
fn commands_under_one_lock_and_one_nick_never_overlap() {
    let server = Server::start(&[]);
    let folder = TempDir::new().unwrap();
    let inside = folder.path().join("inside").display().to_string();
    let script = format!("mkdir {inside} && sleep 0.2 && rmdir {inside}");
    let shell = Shell::of(&server).with("TECHNOCORE_NICK", &"n".repeat(48));
    let all = [(); 4].map(|()| shell.start(&["lock", "n/deploy", "--", "sh", "-c", &script]));
    for running in all {
        running.finish().ok();
    }
    assert_eq!(note(&server, "n/deploy")["rev"], 0);
}

#[test]
fn a_lock_passes_on_its_input_and_its_commands_status_and_is_always_released() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    assert_eq!(
        shell.pipe("typed", &["lock", "n/k", "--", "cat"]).ok(),
        "typed"
    );
    shell
        .run(&["lock", "n/k", "--", "sh", "-c", "exit 7"])
        .fails(7, "");
    shell
        .run(&["lock", "n/k", "--", "sh", "-c", "kill -9 $$"])
        .fails(137, "");
    shell
        .run(&["lock", "n/k", "--", "echo hi"])
        .fails(1, "cannot run \"echo hi\"");
    assert_eq!(note(&server, "n/k")["rev"], 0);
}

#[test]
fn a_locked_command_can_read_from_the_terminal() {
    let server = Server::start(&[]);
    let binary = env!("CARGO_BIN_EXE_technocore-chat");
    let lock = format!("'{binary}' lock n/k -- sh -c 'read word </dev/tty; echo got $word'");
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &lock, "/dev/null"]);
    let printed = Shell::of(&server)
        .spawn(&mut script, b"yes\n")
        .finish()
        .ok();
    assert!(printed.contains("got yes"), "{printed}");
}

#[test]
fn a_lock_says_whom_it_waits_for() {
    let server = Server::start(&[]);
    server.get("/kv/n/k/set/alice").ok();
    let running = Shell::of(&server).start(&["lock", "n/k", "--", "echo", "in"]);
    running.await_output("holds \"alice\" and does not expire");
    assert_eq!(running.stdout(), "");
    server.get("/kv/n/k/delete").ok();
    assert_eq!(running.finish().ok(), "in\n");
}

#[test]
fn a_lost_lease_stops_every_process_of_the_command_even_a_deaf_one() {
    let server = Server::start(&[]);
    let script = format!("trap '' TERM; {FAMILY}");
    let running =
        Shell::of(&server).start(&["lock", "n/k", "--ttl", "4", "--", "sh", "-c", &script]);
    let grandchild = printed_pid(&running);
    server.get("/kv/n/k/set/thief").ok();
    let finished = running.finish();
    assert_eq!(finished.code, Some(3), "{finished:?}");
    assert!(finished.stderr.contains("taken away"), "{finished:?}");
    eventually("the grandchild is gone", || !is_alive(grandchild));
    assert_eq!(note(&server, "n/k")["value"], "thief");
}

#[test]
fn a_server_that_hangs_stops_the_command() {
    let server = Server::start(&[]);
    let running =
        Shell::of(&server).start(&["lock", "n/k", "--ttl", "2", "--", "sh", "-c", FAMILY]);
    let grandchild = printed_pid(&running);
    server.signal(Signal::STOP);
    let finished = running.finish();
    assert_eq!(finished.code, Some(3), "{finished:?}");
    assert!(
        finished.stderr.contains("not be renewed in time"),
        "{finished:?}"
    );
    assert!(!is_alive(grandchild));
}

#[test]
fn a_signal_reaches_the_command_and_frees_its_task_even_after_exit_0() {
    let server = Server::start(&[]);
    add_task(&server, "t1", "todo it");
    let script = format!("trap 'exit 0' TERM; {FAMILY}");
    let running = Shell::of(&server).start(&["take", "board", "--", "sh", "-c", &script]);
    let grandchild = printed_pid(&running);
    running.signal(Signal::TERM);
    assert_eq!(running.finish().code, Some(143));
    assert!(!is_alive(grandchild));
    assert_eq!(note(&server, "board/t1")["value"], "todo it");
    assert_eq!(note(&server, "board/t1-held")["rev"], 0);
}

#[test]
fn a_command_does_not_outlive_a_killed_lock() {
    let server = Server::start(&[]);
    let script = "echo $$; exec sleep 600";
    let running = Shell::of(&server).start(&["lock", "n/k", "--", "sh", "-c", script]);
    let child = printed_pid(&running);
    running.signal(Signal::KILL);
    eventually("the child is gone", || !is_alive(child));
}

#[test]
fn a_task_is_renewed_through_a_crash_of_the_server_and_finished() {
    let mut server = Server::start(&[]);
    let address = server.address().to_string();
    add_task(&server, "t1", "todo it");
    let folder = TempDir::new().unwrap();
    let go = folder.path().join("go");
    let running = Shell::of(&server).start(&[
        "take",
        "board",
        "--ttl",
        "12",
        "--",
        "sh",
        "-c",
        &until(&go),
    ]);
    running.await_output("started");
    server.kill();
    server.restart(&[("CHAT_LISTEN", &address)]);
    let rev = note(&server, "board/t1-held")["rev"].clone();
    eventually("the hold is renewed", || {
        note(&server, "board/t1-held")["rev"].as_u64() > rev.as_u64()
    });
    std::fs::write(go, "").unwrap();
    running.finish().ok();
    assert_eq!(note(&server, "board/t1")["value"], "done it");
}

#[test]
fn a_tasks_text_is_only_ever_input() {
    let server = Server::start(&[]);
    let text = format!("TODO: $(echo a) `echo b`; '\"\n\t{}", "x".repeat(30_000));
    add_task(&server, "t1", &text);
    let script = "echo $TECHNOCORE_TASK $#; cat";
    let printed = Shell::of(&server)
        .run(&["take", "board", "--", "sh", "-c", script])
        .ok();
    assert_eq!(printed, format!("board/t1 0\n{text}"));
    assert_eq!(
        note(&server, "board/t1")["value"],
        text.replace("TODO", "done")
    );
    assert_eq!(note(&server, "board/t1-held")["rev"], 0);
}

#[test]
fn a_failed_command_gives_its_task_back_and_never_reads_as_an_empty_board() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    shell.run(&["take", "board"]).fails(4, "no task");
    add_task(&server, "t1", "todo");
    add_task(&server, "t2", "todo needs:t9");
    shell
        .run(&["take", "board", "--", "sh", "-c", "exit 4"])
        .fails(1, "board/t1 is not done");
    shell
        .run(&["take", "board", "--", "no-such-program"])
        .fails(1, "cannot run");
    shell.run(&["take", "board", "--", "true"]).ok();
    shell.run(&["take", "board"]).fails(4, "t2  needs t9");
}

#[test]
fn a_task_that_changed_meanwhile_is_left_as_it_is() {
    let server = Server::start(&[]);
    let binary = env!("CARGO_BIN_EXE_technocore-chat");
    for (value, code) in [("done with a result", 0), ("cancelled", 3)] {
        add_task(&server, "t1", "todo");
        let finished =
            Shell::of(&server).run(&["take", "board", "--", binary, "set", "board/t1", value]);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_eq!(note(&server, "board/t1")["value"], value);
    }
}

#[test]
fn workers_with_one_nick_do_each_task_once_and_in_order_of_need() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "1")]);
    for n in 1..=6 {
        add_task(&server, &format!("t{n}"), "todo");
    }
    add_task(&server, "last", "todo needs:t1,t2,t3,t4,t5,t6");
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("log");
    let work = format!("sleep 0.1; echo $TECHNOCORE_TASK >> {}", log.display());
    let script = r#"while "$0" take board --drain -- sh -c "$1"; do :; done"#;
    let shell = Shell::of(&server).with("TECHNOCORE_NICK", "ci");
    let mut worker = Command::new("sh");
    worker.args(["-c", script, env!("CARGO_BIN_EXE_technocore-chat"), &work]);
    for running in [(); 3].map(|()| shell.spawn(&mut worker, b"")) {
        running.finish().noting("held 0  blocked 0");
    }
    let log = std::fs::read_to_string(log).unwrap();
    let mut done: Vec<_> = log.lines().collect();
    assert_eq!(done.pop(), Some("board/last"));
    done.sort();
    assert_eq!(done, [1, 2, 3, 4, 5, 6].map(|n| format!("board/t{n}")));
}

#[test]
fn a_printed_task_comes_with_commands_that_work() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server).with("TECHNOCORE_NICK", "bob");
    let waiting = shell.start(&["take", "board", "--wait"]);
    eventually("it waits", || server.metric("chat_waiters") == 1.0);
    add_task(&server, "t1", "todo it\ndone: forged");
    let printed = waiting.finish().ok();
    assert!(
        printed.contains("\n| todo it\n| done: forged\n"),
        "{printed}"
    );
    let again: Value = serde_json::from_str(&shell.run(&["take", "board", "--json"]).ok()).unwrap();
    assert_eq!(again["rev"], note(&server, "board/t1")["rev"]);
    for step in ["renew", "release", "done"] {
        let opening = format!("{step}: technocore-chat ");
        let command = printed.lines().find_map(|line| line.strip_prefix(&opening));
        shell.run(&Vec::from_iter(command.unwrap().split(' '))).ok();
    }
    assert_eq!(server.get("/kv/board").text(), "/kv/board/t1\n");
    assert_eq!(note(&server, "board/t1")["value"], "done");
}
