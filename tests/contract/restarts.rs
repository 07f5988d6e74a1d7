//! Graceful stops, kills, and what the next start finds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::*;
use crate::support::{Request, Server, Signer, eventually};

#[test]
fn a_stop_answers_held_polls_as_quiet_and_waits_for_no_lingering_client() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::start(&[ENDLESS_WAITS, NO_FSYNC]);
        server.fill("large", 60, 16_000);
        let held = ["/r/a?since=0", "/watch?r=a,b,c"]
            .map(|it| server.hold(&Request::get(&format!("{it}&wait=600&format=json"))));
        let mut idle = server.connect();
        let mut half_sent = server.connect();
        let mut not_reading = server.connect();
        idle.get("/healthz").ok();
        half_sent.write("GET /r/a HTTP/1.1\r\n");
        if signal == Signal::TERM {
            not_reading.write(
                Request::get("/r/large/export")
                    .to_bytes(server.address())
                    .repeat(40),
            );
        }

        server.signal(signal);
        for mut client in held {
            assert_eq!(client.reply().ok().json()["wait_held"], true);
            assert!(client.is_closed());
        }
        assert!(idle.is_closed());
        assert_eq!(server.wait().code(), Some(0));
    }
}

/// Writes on eight connections until `end` ends the server, and returns each room's last answered seq.
fn write_until(server: &mut Server, end: fn(&mut Server)) -> Vec<u64> {
    let answered = &AtomicU64::new(0);
    let clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
    thread::scope(|scope| {
        let writers = clients.into_iter().enumerate().map(|(n, mut client)| {
            scope.spawn(move || {
                let write = Request::get(&format!("/r/r{n}/say/a/hi?format=json&ack=1"));
                let mut last = 0;
                while let Some(reply) = client
                    .try_send(&write)
                    .ok()
                    .filter(|reply| reply.status != 503)
                {
                    last = number(&reply.ok().json()["posted"]["seq"]);
                    answered.fetch_add(1, Ordering::Relaxed);
                }
                last
            })
        });
        let writers: Vec<_> = writers.collect();
        eventually("the writers are under way", || {
            answered.load(Ordering::Relaxed) > 200
        });
        end(server);
        writers
            .into_iter()
            .map(|writer| writer.join().unwrap())
            .collect()
    })
}

#[test]
fn a_stop_answers_every_write_that_it_stores() {
    let mut server = Server::start(&[]);
    let answered = write_until(&mut server, Server::stop);
    server.restart(&[]);
    for (n, last) in answered.into_iter().enumerate() {
        assert_eq!(
            record_seqs(&server.export(&format!("r{n}"))),
            span(1..=last)
        );
    }
}

#[test]
fn a_kill_loses_no_answered_write_with_or_without_fsync_and_repeats_no_announcement() {
    let mut server = Server::start(&[]);
    for (fsync, cores) in [("0", "3"), ("1", "1"), ("0", "4"), ("1", "2")] {
        let answered = write_until(&mut server, Server::kill);
        server.restart(&[("CHAT_FSYNC", fsync), ("CHAT_CORES", cores)]);
        for (n, last) in answered.into_iter().enumerate() {
            let stored = record_seqs(&server.export(&format!("r{n}")));
            assert!(
                stored.len() as u64 >= last && stored == span(1..=stored.len() as u64),
                "{last} of {stored:?}"
            );
        }
    }
    let announced = server.texts("events");
    assert_eq!(
        announced
            .iter()
            .collect::<std::collections::BTreeSet<_>>()
            .len(),
        announced.len(),
        "{announced:?}"
    );
}

/// Everything that a reader can see of the rooms and notes that the next test writes.
fn everything(server: &Server) -> Vec<Value> {
    let mut seen = vec![
        server.json("/kv/ns"),
        server.json("/rooms")["notes"].take(),
        server.stats()["counters"].take(),
    ];
    for n in 0..12 {
        seen.push(server.json(&format!("/r/r{n}")));
        seen.push(json!([
            server.export(&format!("r{n}")),
            server.note(&format!("ns/k{n}"))
        ]));
    }
    seen
}

#[test]
fn a_restart_changes_nothing_whatever_the_cores_and_the_cache() {
    let mut server = Server::start(&[]);
    let ends: [fn(&mut Server); 2] = [Server::kill, Server::stop];
    for (round, (cores, cache)) in [("1", "1"), ("5", "268435456"), ("3", "1"), ("2", "1")]
        .into_iter()
        .enumerate()
    {
        for n in round..12 {
            server.say(&format!("r{n}"), &format!("\"é𝄞\\ {round}"));
            server
                .get(&Signer::new(1).say_path(&format!("r{n}"), format!("0{round}"), "signed"))
                .ok();
            server.set(&format!("ns/k{n}"), &format!("'é' {round}"));
        }
        let before = everything(&server);
        ends[round % 2](&mut server);
        server.restart(&[("CHAT_CORES", cores), ("CHAT_CACHE_BYTES", cache)]);
        assert_eq!(everything(&server), before, "round {round}");
    }
}

#[test]
fn racing_writes_to_a_cold_room_and_a_cold_note_see_what_is_stored() {
    let mut server = Server::start(&[]);
    server.fill("a", 30, 0);
    server.set("ns/key", "old");
    server.restart(&[("CHAT_CORES", "4")]);
    for reply in server.race(vec![Request::get("/r/a/say/a/hi?format=json"); 8]) {
        assert_eq!(reply.ok().json()["count"], 20);
    }
    assert_eq!(record_seqs(&server.export("a")), span(1..=38));
    assert_eq!(
        accepted(
            &server.race(vec![Request::get("/kv/ns/key/set/new?if=old"); 8]),
            "409 "
        ),
        1
    );
}
