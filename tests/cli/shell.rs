//! Runs client commands as a script would, with none of the caller's environment.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::{Server, binary, eventually, wait_for};

/// The seed of `Signer::new(1)`.
pub const SEED: &str = "0101010101010101010101010101010101010101010101010101010101010101";

pub struct Shell {
    variables: Vec<(String, String)>,
}

impl Shell {
    pub fn at(url: &str) -> Self {
        Self {
            variables: Vec::new(),
        }
        .with("TECHNOCORE_URL", url)
    }

    pub fn of(server: &Server) -> Self {
        Self::at(&server.url())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn signing(self) -> Self {
        self.with("TECHNOCORE_SIGNING_KEY", SEED)
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    #[track_caller]
    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &[&str]) -> Finished {
        self.spawn(binary().args(arguments), input.as_ref())
            .finish()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.spawn(binary().args(arguments), b"")
    }

    pub fn spawn(&self, command: &mut Command, input: &[u8]) -> Running {
        let files = TempDir::new().unwrap();
        let path = |name| files.path().join(name);
        fs::write(path("stdin"), input).unwrap();
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .stdin(File::open(path("stdin")).unwrap())
            .stdout(File::create(path("stdout")).unwrap())
            .stderr(File::create(path("stderr")).unwrap());
        Running {
            child: command.spawn().unwrap(),
            files,
        }
    }
}

/// A command that is killed when dropped.
pub struct Running {
    child: Child,
    files: TempDir,
}

impl Running {
    fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("stdout")).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.path("stderr")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        eventually(text, || {
            self.stdout().contains(text) || self.stderr().contains(text)
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = wait_for("the command exits", || self.child.try_wait().unwrap());
        Finished {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Asserts success with a notice that holds `words`, and returns standard output.
    #[track_caller]
    pub fn noting(self, words: &str) -> String {
        assert!(self.stderr.contains(words), "{self:?}");
        self.ok()
    }

    /// Asserts a failure that prints no result and names `cause`, and returns standard error.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> String {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(code), ""),
            "{self:?}"
        );
        assert!(self.stderr.contains(cause), "{self:?}");
        self.stderr
    }
}

/// Returns one field of every message in a room.
pub fn stored(server: &Server, room: &str, field: &str) -> Vec<String> {
    let view = server
        .get(&format!("/r/{room}?format=json&limit=200"))
        .json();
    let messages = view["messages"].as_array().unwrap().iter();
    messages
        .map(|message| message[field].as_str().unwrap().to_owned())
        .collect()
}
