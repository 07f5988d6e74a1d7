//! The server as a process on its host: signals, CPUs and sockets.

use std::fs;
use std::io::{ErrorKind, Read};

use rustix::process::Signal;
use rustix::thread::sched_getaffinity;

use crate::common::*;
use crate::support::{Server, eventually};

#[test]
fn sighup_is_logged_and_ignored() {
    let mut server = Server::start(&[]);
    server.signal(Signal::HUP);
    eventually("it is logged", || {
        server.log().contains("SIGHUP is ignored")
    });
    server.get("/healthz").ok();
    server.stop();
}

/// Starts a server with `cores` cores, and returns how many CPUs each of them may run on.
fn cpus_of_each_core(cores: u32) -> Vec<u32> {
    let server = Server::start(&[("CHAT_CORES", &cores.to_string())]);
    let mut counts = Vec::new();
    for thread in fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap() {
        let thread = thread.unwrap();
        let name = fs::read_to_string(thread.path().join("comm")).unwrap_or_default();
        if name.starts_with("core-") {
            let id = thread.file_name().to_str().unwrap().parse().unwrap();
            let allowed = sched_getaffinity(rustix::process::Pid::from_raw(id)).unwrap();
            counts.push(allowed.count());
        }
    }
    counts
}

#[test]
fn cores_are_pinned_only_when_they_use_every_cpu() {
    let cpus = sched_getaffinity(None).unwrap().count();
    assert_eq!(cpus_of_each_core(cpus), vec![1; cpus as usize]);
    assert_eq!(cpus_of_each_core(1), [cpus]);
}

#[test]
fn a_streamed_body_that_fails_ends_in_a_reset_over_http_1_0() {
    let mut server = Server::start(&[NO_FSYNC]);
    let mut client = server.connect();
    for n in 0..1100 {
        client.get(&format!("/kv/many/k{n:04}/set/v")).ok();
    }
    drop(client);
    server.stop();
    let catalog = rusqlite::Connection::open(server.root().join("catalog.db")).unwrap();
    let damaged = catalog.execute(
        "UPDATE note_keys SET key = 'k1099 !' WHERE key = 'k1099'",
        [],
    );
    assert_eq!(damaged, Ok(1));
    drop(catalog);
    server.restart(&[]);

    let mut client = server.connect();
    client.write("GET /kv/many HTTP/1.0\r\n\r\n");
    let mut received = Vec::new();
    let ending = client.stream().read_to_end(&mut received);
    assert_eq!(
        ending.map_err(|error| error.kind()),
        Err(ErrorKind::ConnectionReset)
    );
}
