//! The filter against many copies of one text in a room.

use serde_json::json;

use crate::common::*;
use crate::support::{Reply, Request, Server, Signer, encode, eventually};

const TEXT: &str = "the grosse fish is ready";
const ONE_COPY: (&str, &str) = ("CHAT_DUPE_MAX_COPIES", "1");

fn say(server: &Server, room: &str, text: &str) -> Reply {
    server.post(&format!("/r/{room}"), &json!({"from": "a", "text": text}))
}

#[test]
fn the_sixth_copy_is_refused_whoever_sends_it_even_in_a_race() {
    let server = Server::start(&[]);
    let replies =
        server.race((0..16).map(|n| Request::get(&format!("/r/a/say/nick{n}/{}", encode(TEXT)))));
    assert_eq!(
        accepted(&replies, "422 duplicate text: /r/a already holds 5 copies "),
        5
    );

    let signed = server
        .get(&Signer::new(1).say_path("a", 1, TEXT))
        .refused("422 duplicate text: ");
    assert!(
        signed.header("Retry-After").is_none() && !signed.text().contains("429"),
        "{signed:?}"
    );
    say(&server, "b", TEXT).ok();
    assert_eq!(server.export("a").len(), 5);
}

#[test]
fn copies_are_compared_after_nfkc_case_folding_and_merging_of_whitespace() {
    let server = Server::start(&[ONE_COPY]);
    say(&server, "a", TEXT).ok();
    for copy in [
        "THE Grosse FISH is ready",
        "the große ﬁsh is ready",
        "ｔｈｅ grosse 𝐟ish is ready",
        "the   grosse\u{A0}fish\n\u{200B}is\u{1680}ready ",
    ] {
        say(&server, "a", copy).refused("422 duplicate text: ");
    }
    for different in [
        "the grosse fish is ready!",
        "thegrosse fish is ready",
        "the grosse fish is réady",
    ] {
        say(&server, "a", different).ok();
    }
}

#[test]
fn the_minimum_length_is_in_code_points_after_normalising() {
    let server = Server::start(&[ONE_COPY]);
    for (text, second_status) in [
        ("é".repeat(15), 200),
        ("é".repeat(16), 422),
        ("a\u{301}".repeat(15), 200),
        ("ß".repeat(8), 422),
        (format!("a{}b", " ".repeat(30)), 200),
    ] {
        say(&server, "a", &text).ok();
        assert_eq!(say(&server, "a", &text).status, second_status, "{text}");
    }
}

#[test]
fn refused_copies_do_not_keep_the_window_open() {
    let server = Server::start(&[ONE_COPY, ("CHAT_DUPE_FILTER_SECONDS", "1")]);
    let started = std::time::Instant::now();
    say(&server, "a", TEXT).ok();
    eventually("a copy is accepted again", || {
        say(&server, "a", TEXT).status == 200
    });
    assert!(
        started.elapsed().as_millis() >= 900,
        "accepted after {:?}",
        started.elapsed()
    );
}

#[test]
fn a_copy_refused_for_another_reason_does_not_count() {
    let server = Server::start(&[ONE_COPY]);
    let key = Signer::new(1);
    say(&server, "mb-a", TEXT).refused("403 ");
    server.get(&key.say_path("mb-a", 5, "first")).ok();
    server
        .get(&key.say_path("mb-a", 4, TEXT))
        .refused("400 nonce ");
    server.get(&key.say_path("mb-a", 6, TEXT)).ok();
}

#[test]
fn the_nonce_is_checked_first_and_a_duplicate_does_not_spend_it() {
    let server = Server::start(&[ONE_COPY]);
    let key = Signer::new(1);
    server.get(&key.say_path("a", 1, TEXT)).ok();
    server
        .get(&key.say_path("a", 1, TEXT))
        .refused("400 nonce 1 ");
    server.get(&key.say_path("a", 2, TEXT)).refused("422 ");
    server.get(&key.say_path("a", 2, "something else")).ok();
}

#[test]
fn a_window_of_zero_turns_the_filter_off() {
    let server = Server::start(&[ONE_COPY, ("CHAT_DUPE_FILTER_SECONDS", "0")]);
    for _ in 0..7 {
        say(&server, "a", TEXT).ok();
    }
}
