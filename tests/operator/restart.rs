//! Socket activation: the test holds the listener, as systemd does, and servers come and go on it.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Client, Request, Settings, binary, eventually, wait_for};

pub struct Socket {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl Socket {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self {
            address: listener.local_addr().unwrap(),
            listener,
        }
    }

    /// The shell moves the listener to descriptor 3, and knows the pid that the server will have.
    pub fn serve(&self, root: &Path, settings: Settings, log: impl Into<Stdio>) -> Activated {
        let server = binary();
        let mut shell = Command::new("sh");
        shell
            .args([
                "-c",
                r#"LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" 3<&0 >&2 </dev/null"#,
            ])
            .arg(server.get_program());
        for (name, value) in server.get_envs() {
            shell.env(name, value.unwrap_or_default());
        }
        shell
            .env("CHAT_ROOT", root)
            .env("CHAT_CORES", "2")
            .envs(settings.iter().copied());
        shell
            .stdin(OwnedFd::from(self.listener.try_clone().unwrap()))
            .stdout(Stdio::null())
            .stderr(log);
        Activated(shell.spawn().unwrap())
    }
}

pub struct Activated(Child);

impl Activated {
    #[track_caller]
    pub fn stop(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        let status = wait_for("the server exits", || self.0.try_wait().unwrap());
        assert!(status.success(), "the server ended with {status}");
    }
}

impl Drop for Activated {
    fn drop(&mut self) {
        // Both fail only if it has stopped already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_connection_made_while_no_server_runs_is_answered_by_the_next() {
    let socket = Socket::new();
    let root = TempDir::new().unwrap();
    for seq in 1..=2 {
        let mut client = Client::connect(socket.address).unwrap();
        client.begin(&Request::get("/r/lobby/say/alice/hello?format=json"));
        let server = socket.serve(root.path(), &[], Stdio::null());
        assert_eq!(client.reply().ok().json()["posted"]["seq"], seq);
        server.stop();
    }
}

#[test]
fn restarts_under_load_fail_no_new_connection_and_store_each_write_once() {
    const WRITERS: usize = 8;
    const WRITES_MAX: usize = 5000;
    const RESTARTS: usize = 5;

    let socket = Socket::new();
    let root = TempDir::new().unwrap();
    let serve = || {
        socket.serve(
            root.path(),
            &[("CHAT_RATE_WRITE", "1000000000")],
            Stdio::null(),
        )
    };
    let answered = AtomicUsize::new(0);
    let done = AtomicBool::new(false);
    let write = |writer: usize| {
        let numbers = (0..WRITES_MAX).take_while(|_| !done.load(Relaxed));
        let say = |n: usize| {
            let mut client =
                Client::connect(socket.address).expect("a connection is never refused");
            client
                .get(&format!("/r/room-{writer}/say/alice/{n}?ack=1"))
                .ok();
            answered.fetch_add(1, Relaxed);
            n.to_string()
        };
        numbers.map(say).collect::<Vec<_>>()
    };

    let (_server, written) = std::thread::scope(|scope| {
        let mut server = serve();
        let writers: Vec<_> = (0..WRITERS)
            .map(|writer| scope.spawn(move || write(writer)))
            .collect();
        for _ in 0..RESTARTS {
            let before = answered.load(Relaxed);
            eventually("this server is under load", || {
                answered.load(Relaxed) > before + 10 * WRITERS
            });
            server.stop();
            server = serve();
        }
        done.store(true, Relaxed);
        (
            server,
            writers
                .into_iter()
                .map(|writer| writer.join().unwrap())
                .collect::<Vec<_>>(),
        )
    });

    for (writer, texts) in written.into_iter().enumerate() {
        let export = Client::connect(socket.address)
            .unwrap()
            .get(&format!("/r/room-{writer}/export"))
            .ok();
        let stored = export
            .lines()
            .into_iter()
            .map(|line| line.parse::<Value>().unwrap()["text"].take());
        assert_eq!(stored.collect::<Vec<_>>(), texts);
    }
}
