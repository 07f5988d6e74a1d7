//! Tokens with a scope, an expiry and a name, against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod authors;
mod changes;
mod listings;
mod probes;
mod scopes;

use support::{Reply, Server};

const PRIVATE: (&str, &str) = ("CHAT_REQUIRE_TOKEN", "1");
const BLUE: &str = "blue --write blue-* --read all-*";

/// Runs `admin` with arguments that have one space between them, and returns what it printed.
#[track_caller]
fn admin(server: &Server, arguments: &str) -> String {
    let words: Vec<_> = ["admin"].into_iter().chain(arguments.split(' ')).collect();
    let output = server.run(&words);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A token, as the prefix of a path.
struct Token(String);

impl Token {
    /// `arguments` are the name and any options.
    #[track_caller]
    fn add(server: &Server, arguments: &str) -> Self {
        let printed = admin(server, &format!("token add {arguments}"));
        Self(format!("/t/{}", printed.split_whitespace().last().unwrap()))
    }

    fn path(&self, path: &str) -> String {
        format!("{}{path}", self.0)
    }

    #[track_caller]
    fn get(&self, server: &Server, path: &str) -> Reply {
        server.get(&self.path(path))
    }
}
