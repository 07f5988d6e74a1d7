//! A temporary directory that a test fills, harms, and hands to the binary.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::SystemTime;

use tempfile::TempDir;

use crate::support::{self, Server};

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn copy_of(root: &Path) -> Self {
        let copy = Self::new();
        for (path, (bytes, _)) in files(root).iter() {
            copy.write(path, bytes);
        }
        copy
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn text(&self) -> &str {
        self.root().to_str().unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    pub fn files(&self) -> BTreeMap<String, (Vec<u8>, SystemTime)> {
        files(self.root())
    }

    /// The one file whose path starts with `prefix`.
    #[track_caller]
    pub fn file(&self, prefix: &str) -> String {
        let paths: Vec<_> = self
            .files()
            .into_keys()
            .filter(|path| path.starts_with(prefix))
            .collect();
        let [path] = paths.try_into().expect(prefix);
        path
    }

    /// Where `text` last occurs in the file.
    #[track_caller]
    pub fn find(&self, path: &str, text: &str) -> usize {
        memchr::memmem::rfind(&self.read(path), text.as_bytes())
            .unwrap_or_else(|| panic!("{path} has no {text}"))
    }

    pub fn edit(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(path);
        change(&mut bytes);
        self.write(path, bytes);
    }

    /// The smallest change, which leaves text as valid text.
    pub fn flip(&self, path: &str, offset: usize) {
        self.edit(path, |bytes| bytes[offset] ^= 1);
    }

    pub fn fill(&self, path: &str, offsets: Range<usize>, byte: u8) {
        self.edit(path, |bytes| bytes[offsets].fill(byte));
    }

    /// Overwrites as much of `text` as `with` is long, wherever the file holds it.
    #[track_caller]
    pub fn overwrite(&self, path: &str, text: &str, with: &str) {
        self.find(path, text);
        self.edit(path, |bytes| {
            for at in memchr::memmem::find_iter(&bytes.clone(), text) {
                bytes[at..at + with.len()].copy_from_slice(with.as_bytes());
            }
        });
    }

    /// Runs a subcommand with this as its `CHAT_ROOT`.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        support::run(self.root(), arguments, &[])
    }

    pub fn serve(&self) -> Server {
        Server::start(&[("CHAT_ROOT", self.text())])
    }
}

/// Every regular file by its relative path, with when it was written.
fn files(root: &Path) -> BTreeMap<String, (Vec<u8>, SystemTime)> {
    let mut found = BTreeMap::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if path.is_file() {
            let content = (
                fs::read(&path).unwrap(),
                path.metadata().unwrap().modified().unwrap(),
            );
            found.insert(
                path.strip_prefix(root)
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .to_owned(),
                content,
            );
        }
    }
    found
}

pub trait Outcome {
    /// Returns stdout.
    fn succeeded(self) -> String;
    /// Checks for one line on stderr, besides progress and the log, that holds `cause`. Returns stdout.
    fn failed(self, cause: &str) -> String;
}

impl Outcome for Output {
    #[track_caller]
    fn succeeded(self) -> String {
        assert!(self.status.success(), "{self:?}");
        String::from_utf8(self.stdout).unwrap()
    }

    #[track_caller]
    fn failed(self, cause: &str) -> String {
        let stderr = String::from_utf8_lossy(&self.stderr);
        let lines: Vec<_> = stderr
            .lines()
            .filter(|line| !line.ends_with(" s)") && !line.starts_with('{'))
            .collect();
        assert!(
            self.status.code() == Some(1) && lines.len() == 1 && lines[0].contains(cause),
            "{self:?}"
        );
        String::from_utf8(self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_says(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "no {part:?} in:\n{output}");
    }
}

/// What tests ask of a server, whatever its data came from.
pub trait Chat {
    /// Each message as `<seq> <text>`.
    fn messages(&self, room: &str) -> Vec<String>;
    /// Posts a message, and returns its seq and the room's generation.
    fn next(&self, room: &str) -> (u64, u64);
    /// Posts five messages, which are too much for a slot.
    fn outgrow_slab(&self, room: &str);
    /// `None` is a 404.
    fn note(&self, id: &str) -> Option<String>;
}

impl Chat for Server {
    #[track_caller]
    fn messages(&self, room: &str) -> Vec<String> {
        let view = self
            .get(&format!("/r/{room}?format=json&limit=200"))
            .ok()
            .json();
        let line = |message: &serde_json::Value| {
            format!("{} {}", message["seq"], message["text"].as_str().unwrap())
        };
        view["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    #[track_caller]
    fn next(&self, room: &str) -> (u64, u64) {
        let view = self
            .get(&format!("/r/{room}/say/tester/next?format=json"))
            .ok()
            .json();
        (
            view["posted"]["seq"].as_u64().unwrap(),
            view["generation"].as_u64().unwrap(),
        )
    }

    #[track_caller]
    fn outgrow_slab(&self, room: &str) {
        for letter in ["a", "b", "c", "d", "e"] {
            let text = letter.repeat(4000);
            self.get(&format!("/r/{room}/say/tester/{text}?ack=1")).ok();
        }
    }

    #[track_caller]
    fn note(&self, id: &str) -> Option<String> {
        let reply = self.get(&format!("/kv/{id}?format=raw"));
        (reply.status != 404).then(|| reply.ok().text().to_owned())
    }
}
