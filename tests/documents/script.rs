//! Runs the examples of a served document, as its reader would.
//!
//! An example is a run of lines indented by four spaces: `GET <target>`, `POST <target> <body>`,
//! `SIGN <who> <string>`, and after a request any number of `-> <part of the reply>`.

use std::collections::BTreeMap;

use crate::support::{Reply, Request, Server, Signer};

/// A request of an example, and the lines that the document says its reply has.
pub struct Exchange {
    /// The key and the string that make this request's `<sig>`.
    signed: Option<(String, String)>,
    pub request: String,
    expected: Vec<String>,
}

/// Fails on an indented line that it cannot run, so that no example goes untested.
pub fn exchanges(text: &str) -> Vec<Exchange> {
    let mut found: Vec<Exchange> = Vec::new();
    let mut signed = None;
    // Fenced code is in another language, and `tests/interop/snippets` runs it.
    let outside_fences = text.split("```").step_by(2).flat_map(str::lines);
    for line in outside_fences
        .filter_map(|line| line.strip_prefix("    "))
        .filter(|line| !line.starts_with(' '))
    {
        match line.split_once(' ') {
            Some(("GET" | "POST", _)) => {
                found.push(Exchange {
                    signed: signed.take(),
                    request: line.into(),
                    expected: Vec::new(),
                });
            }
            Some(("SIGN", rest)) => {
                signed = rest
                    .split_once(' ')
                    .map(|(who, string)| (who.into(), string.into()))
            }
            Some(("->", part)) => found
                .last_mut()
                .expect("a request before the reply")
                .expected
                .push(part.into()),
            _ => panic!("not a line of an example: {line}"),
        }
    }
    found
}

/// The text under a `## ` heading.
pub fn section<'a>(document: &'a str, heading: &str) -> &'a str {
    let found = document
        .split("\n## ")
        .find(|section| section.lines().next() == Some(heading));
    found.unwrap_or_else(|| panic!("no section {heading:?}"))
}

/// Someone who follows a document, and knows what its placeholders stand for.
pub struct Reader<'a> {
    server: &'a Server,
    keys: BTreeMap<&'static str, Signer>,
    values: BTreeMap<&'static str, String>,
}

impl<'a> Reader<'a> {
    pub fn new(server: &'a Server) -> Self {
        let keys = BTreeMap::from([("<alice>", Signer::new(1)), ("<bob>", Signer::new(2))]);
        let mut values: BTreeMap<_, _> = keys
            .iter()
            .map(|(&who, key)| (who, key.did.clone()))
            .collect();
        values.insert(
            "<random>",
            std::iter::repeat_with(fastrand::lowercase)
                .take(24)
                .collect(),
        );
        values.insert("<now>", jiff::Timestamp::now().as_millisecond().to_string());
        Self {
            server,
            keys,
            values,
        }
    }

    pub fn define(&mut self, placeholder: &'static str, value: String) {
        self.values.insert(placeholder, value);
    }

    pub fn fill(&self, text: &str) -> String {
        self.values
            .iter()
            .fold(text.to_owned(), |text, (placeholder, value)| {
                text.replace(placeholder, value)
            })
    }

    /// Runs every example in `text`, and returns the replies.
    pub fn follow(&mut self, text: &str) -> Vec<Reply> {
        exchanges(text)
            .iter()
            .map(|exchange| self.run(exchange))
            .collect()
    }

    fn run(&mut self, exchange: &Exchange) -> Reply {
        if let Some((who, string)) = &exchange.signed {
            self.define("<sig>", self.keys[who.as_str()].sign(&self.fill(string)));
        }
        let line = self.fill(&exchange.request);
        let request = match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["GET", target] => Request::get(sendable(target)),
            ["POST", target, body] => Request::new("POST", sendable(target)).body(body),
            _ => panic!("not a request: {line}"),
        };
        let reply = self.server.send(&request);
        if let Some((_, rest)) = reply.text().split_once(" rev ") {
            self.define(
                "<rev>",
                rest.chars().take_while(char::is_ascii_digit).collect(),
            );
        }

        let refusal = exchange
            .expected
            .first()
            .and_then(|first| first.split_once(' ')?.0.parse().ok());
        assert_eq!(
            reply.status,
            refusal.filter(|&status| status >= 400).unwrap_or(200),
            "{line}\n{reply:?}"
        );
        let shows_warning = exchange
            .expected
            .iter()
            .any(|part| part.starts_with("# warning:"));
        assert_eq!(
            reply.line("# warning:").is_some(),
            shows_warning,
            "{line}\n{reply:?}"
        );
        let mut lines = reply.text().lines();
        for part in exchange.expected.iter().map(|part| self.fill(part)) {
            assert!(
                lines.any(|line| matches(&part, line)),
                "{line}\nlacks: {part}\n{reply:?}"
            );
        }
        reply
    }
}

/// Insists on a target that any fetch tool would send as it stands.
fn sendable(target: &str) -> &str {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/?&=%:,._-".contains(c);
    assert!(
        target.starts_with('/') && target.chars().all(plain),
        "needs encoding, or has a placeholder: {target}"
    );
    target
}

/// Whether `line` is `pattern`, in which `...` stands for any text.
fn matches(pattern: &str, line: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == line,
        Some((start, pattern)) => line.strip_prefix(start).is_some_and(|rest| {
            (0..=rest.len())
                .filter_map(|at| rest.get(at..))
                .any(|rest| matches(pattern, rest))
        }),
    }
}

#[test]
fn a_pattern_covers_the_whole_line() {
    assert!(matches("ok ... 1 ...", "ok lobby seq 1 today"));
    assert!(!matches("ok ... 1 ...", "ok lobby seq 12 today"));
    assert!(!matches("next: /r/a?after=1", "next: /r/a?after=12"));
    assert!(!matches("[1] ...", "/r/a [1] hello"));
}
