//! Shorthands for the steps that most topics take.

use std::ops::RangeInclusive;
use std::sync::Barrier;
use std::thread;

use serde_json::{Value, json};

use crate::support::{BANNER, Client, Reply, Request, Server, encode, eventually};

/// For a poll that must end by a write, a hang-up or a stop: it outlasts the client's patience.
pub const ENDLESS_WAITS: (&str, &str) = ("CHAT_MAX_WAIT", "600");

/// For tests that write in bulk and never crash the host.
pub const NO_FSYNC: (&str, &str) = ("CHAT_FSYNC", "0");

impl Server {
    #[track_caller]
    pub fn json(&self, target: &str) -> Value {
        let separator = if target.contains('?') { '&' } else { '?' };
        self.get(&format!("{target}{separator}format=json"))
            .ok()
            .json()
    }

    /// Posts as `alice`, and returns the stored record.
    #[track_caller]
    pub fn say(&self, room: &str, text: &str) -> Value {
        self.say_as(room, "alice", text)
    }

    #[track_caller]
    pub fn say_as(&self, room: &str, nick: &str, text: &str) -> Value {
        let body = json!({"from": nick, "text": text});
        self.post(&format!("/r/{room}?format=json&ack=1"), &body)
            .ok()
            .json()["posted"]
            .take()
    }

    /// Posts `count` distinct messages, each padded to at least `bytes`.
    #[track_caller]
    pub fn fill(&self, room: &str, count: u64, bytes: usize) {
        // Four-byte characters reach a size in the fewest code points.
        let padding = "𝄞".repeat(bytes.div_ceil(4));
        let mut client = self.connect();
        for n in 1..=count {
            client
                .post(
                    &format!("/r/{room}?ack=1"),
                    &json!({"from": "filler", "text": format!("{n}{padding}")}),
                )
                .ok();
        }
    }

    #[track_caller]
    pub fn export(&self, room: &str) -> Vec<Value> {
        let reply = self.get(&format!("/r/{room}/export")).ok();
        reply
            .text()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The texts that a room holds, oldest first.
    #[track_caller]
    pub fn texts(&self, room: &str) -> Vec<String> {
        self.export(room)
            .iter()
            .map(|record| string(&record["text"]))
            .collect()
    }

    #[track_caller]
    pub fn set(&self, note: &str, value: &str) {
        self.get(&format!("/kv/{note}/set/{}", encode(value))).ok();
    }

    /// The value of `<ns>/<key>`, if there is one.
    #[track_caller]
    pub fn note(&self, note: &str) -> Option<String> {
        let reply = self.get(&format!("/kv/{note}"));
        if reply.status != 200 {
            reply.refused(&format!("404 no note {note} "));
            return None;
        }
        let value = reply
            .text()
            .strip_prefix(&format!("{BANNER}\n\n"))
            .and_then(|rest| rest.strip_suffix('\n'));
        Some(
            value
                .unwrap_or_else(|| panic!("not a note: {reply:?}"))
                .to_owned(),
        )
    }

    /// The JSON view of `<ns>/<key>`, with its rev and age.
    #[track_caller]
    pub fn record(&self, note: &str) -> Value {
        self.json(&format!("/kv/{note}?rev=0"))
    }

    #[track_caller]
    pub fn rev(&self, note: &str) -> u64 {
        number(&self.record(note)["rev"])
    }

    /// Runs `check` on what is in memory, on what a kill leaves in the journal, and on what a stop stores.
    pub fn check_across_restarts(&mut self, check: impl Fn(&Self)) {
        check(self);
        for (name, end) in [("kill", Self::kill as fn(&mut Self)), ("stop", Self::stop)] {
            println!("checking after a {name}");
            end(self);
            self.restart(&[]);
            check(self);
        }
    }

    /// Starts a long poll and returns once the server holds it.
    #[track_caller]
    pub fn hold(&self, request: &Request) -> Client {
        let before = self.metric("chat_waiters");
        let mut client = self.connect();
        client.begin(request);
        eventually("the poll is held", || {
            assert!(
                client.is_quiet(),
                "the poll was not held: {:?}",
                client.reply()
            );
            self.metric("chat_waiters") > before
        });
        client
    }

    #[track_caller]
    pub fn await_no_waiters(&self) {
        eventually("no waiter is left", || {
            self.metric("chat_waiters") + self.metric("chat_room_waiters") == 0.0
        });
    }

    /// Sends the requests at the same moment, each on its own connection, so they reach every core.
    pub fn race(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Reply> {
        let racers: Vec<_> = requests
            .into_iter()
            .map(|request| (self.connect(), request))
            .collect();
        let start = &Barrier::new(racers.len());
        thread::scope(|scope| {
            let running: Vec<_> = racers
                .into_iter()
                .map(|(mut client, request)| {
                    scope.spawn(move || {
                        start.wait();
                        client.send(&request)
                    })
                })
                .collect();
            running
                .into_iter()
                .map(|racer| racer.join().unwrap())
                .collect()
        })
    }
}

/// Asserts that each reply is a 200 or the refusal `start`, and counts the 200s.
#[track_caller]
pub fn accepted(replies: &[Reply], start: &str) -> usize {
    for reply in replies.iter().filter(|reply| reply.status != 200) {
        reply.clone().refused(start);
    }
    replies.iter().filter(|reply| reply.status == 200).count()
}

#[track_caller]
pub fn string(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
        .to_owned()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("not a whole number: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {value}"))
}

/// An object's keys in the order sent, separated by spaces.
#[track_caller]
pub fn keys(object: &Value) -> String {
    object
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Asserts that an object has exactly the space-separated `expected` keys, in any order.
#[track_caller]
pub fn assert_keys(object: &Value, expected: &str) {
    let sorted = |keys: &str| {
        keys.split_whitespace()
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(sorted(&keys(object)), sorted(expected));
}

/// Asserts that `object` has every key of `expected`, with that value.
#[track_caller]
pub fn assert_has(object: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(
            object.get(key),
            Some(value),
            "{key} in {:.2000}",
            object.to_string()
        );
    }
}

/// The seqs of a JSON room view.
#[track_caller]
pub fn seqs(view: &Value) -> Vec<u64> {
    record_seqs(items(&view["messages"]))
}

#[track_caller]
pub fn record_seqs(records: &[Value]) -> Vec<u64> {
    records
        .iter()
        .map(|record| number(&record["seq"]))
        .collect()
}

pub fn span(range: RangeInclusive<u64>) -> Vec<u64> {
    range.collect()
}

/// The names in a JSON `/rooms` or `/watch` reply.
#[track_caller]
pub fn room_names(listing: &Value) -> Vec<String> {
    items(&listing["rooms"])
        .iter()
        .map(|row| string(&row["room"]))
        .collect()
}

/// Asserts the form `YYYY-MM-DDTHH:MM:SS.ffffffZ`, and that it is about now in UTC.
#[track_caller]
pub fn assert_recent_timestamp(ts: &str) {
    assert_eq!(
        ts.replace(|c: char| c.is_ascii_digit(), "0"),
        "0000-00-00T00:00:00.000000Z"
    );
    let age = jiff::Timestamp::now().duration_since(ts.parse().unwrap());
    assert!(age.as_secs().abs() < 600, "{ts} is not now");
}
