//! Writers that retry by id, and readers that follow `after=` and `/watch`, through dropped
//! connections and killed servers: every reader sees every message once, in order.
//!
//! `EXACTLY_ONCE_SEED` picks other faults. Thread timing is not seeded.

use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::common::*;
use crate::support::{Client, PATIENCE, Request, Server, Signer, encode, eventually};

const ROOMS: [&str; 4] = ["alpha", "beta", "p-gamma", "delta"];
const WRITERS: usize = 4;
const WRITES_EACH: usize = 160;
const MESSAGES_A_ROOM: usize = WRITERS * WRITES_EACH / ROOMS.len();
const KILLS: usize = 7;

/// A client on a bad network.
struct Link<'a> {
    /// Locked for writing from a kill to the next start, so nobody dials a port that is no longer ours.
    server: &'a RwLock<Server>,
    random: Rng,
    connection: Option<Client>,
}

impl Link<'_> {
    /// Repeats a request until a reply arrives whole. A third of the tries hang up on purpose, before
    /// the request is out, right after it, or with the reply already there.
    fn fetch(&mut self, request: &Request) -> Value {
        let started = Instant::now();
        loop {
            assert!(started.elapsed() < PATIENCE, "no reply to {request:?}");
            let mut client = self
                .connection
                .take()
                .unwrap_or_else(|| self.server.read().unwrap().connect());
            match self.random.u8(0..9) {
                0 => self.send_part(&client, request),
                1 => drop(client.try_begin(request)),
                2 => drop(client.try_send(request)),
                _ => {
                    if let Ok(reply) = client.try_send(request) {
                        self.connection = Some(client);
                        return reply.ok().json();
                    }
                }
            }
            if self.random.bool() {
                client.reset();
            }
        }
    }

    fn send_part(&mut self, client: &Client, request: &Request) {
        let bytes = request.to_bytes(client.stream().local_addr().unwrap());
        let _ = std::io::Write::write_all(
            &mut client.stream(),
            &bytes[..self.random.usize(..bytes.len())],
        );
    }
}

/// Writes to the rooms in turn, by GET and POST, signed if `writer` is odd. Returns each acknowledgement.
fn write(mut link: Link, writer: usize, answered: &AtomicUsize) -> Vec<Value> {
    let key = Signer::new(writer as u8);
    let send = |n: usize| {
        let room = ROOMS[n % ROOMS.len()];
        let text = format!("message {n} of writer {writer}");
        let query = format!("?id=m{n}&ack=1&format=json");
        let request = match (writer % 2 == 1, link.random.bool()) {
            (true, true) => Request::get(&(key.say_path(room, n, &text) + &query)),
            (true, false) => {
                Request::post(&format!("/r/{room}{query}"), &key.say_body(room, n, &text))
            }
            (false, true) => {
                Request::get(&format!("/r/{room}/say/w{writer}/{}{query}", encode(&text)))
            }
            (false, false) => Request::post(
                &format!("/r/{room}{query}"),
                &json!({"from": format!("w{writer}"), "text": text}),
            ),
        };
        let ack = link.fetch(&request);
        assert_eq!(ack["posted"]["text"], text);
        answered.fetch_add(1, Ordering::Relaxed);
        ack
    };
    (0..WRITES_EACH).map(send).collect()
}

/// Follows `next` from `target` until `rooms` rooms are read to the end. Returns each one's records.
fn follow(mut link: Link, mut target: String, rooms: usize) -> Vec<Vec<Value>> {
    let mut seen = vec![Vec::new(); rooms];
    let mut last_news = Instant::now();
    while seen.iter().any(|records| records.len() < MESSAGES_A_ROOM) {
        assert!(
            last_news.elapsed() < PATIENCE,
            "nothing comes after {target}"
        );
        let limit = link.random.u8(1..20);
        let reply = link.fetch(&Request::get(&format!(
            "{target}&wait=1&format=json&limit={limit}"
        )));
        let views = reply
            .get("rooms")
            .map_or(std::slice::from_ref(&reply), items);
        for (records, view) in seen
            .iter_mut()
            .zip(views)
            .filter(|(_, view)| view["count"] != 0)
        {
            records.extend_from_slice(items(&view["messages"]));
            last_news = Instant::now();
        }
        target = reply.get("next").map_or_else(
            || format!("/r/{}?after={}", string(&reply["room"]), reply["last_seq"]),
            string,
        );
    }
    seen
}

#[test]
fn every_message_is_seen_once_and_in_order_through_disconnects_and_kills() {
    let seed = std::env::var("EXACTLY_ONCE_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("EXACTLY_ONCE_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    let server = &RwLock::new(Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "64")]));
    let answered = &AtomicUsize::new(0);

    let (acks, pagers, watchers) = thread::scope(|scope| {
        let mut link = || Link {
            server,
            random: random.fork(),
            connection: None,
        };
        let writers: [_; WRITERS] = std::array::from_fn(|n| (n, link()))
            .map(|(n, link)| scope.spawn(move || write(link, n, answered)));
        let mut reader = |target: String, rooms| {
            let link = link();
            scope.spawn(move || follow(link, target, rooms))
        };
        let pagers = ROOMS.map(|room| reader(format!("/r/{room}?after=0"), 1));
        let watchers =
            [(); 2].map(|()| reader(format!("/watch?r={}:0", ROOMS.join(":0,")), ROOMS.len()));

        for kill in 1..=KILLS {
            let due = WRITERS * WRITES_EACH * kill / (KILLS + 2);
            eventually("the writers get further", || {
                answered.load(Ordering::Relaxed) >= due
            });
            thread::sleep(Duration::from_micros(random.u64(..3000)));
            let mut server = server.write().unwrap();
            server.kill();
            server.restart(&[("CHAT_CORES", &random.u8(1..=4).to_string())]);
        }
        (
            writers.map(|it| it.join().unwrap()),
            pagers.map(|it| it.join().unwrap()),
            watchers.map(|it| it.join().unwrap()),
        )
    });

    assert!(
        acks.iter()
            .flatten()
            .any(|ack| ack["already_stored"] == true),
        "no retry was put to the test"
    );
    for (index, room) in ROOMS.into_iter().enumerate() {
        let mut promised = Vec::new();
        for acks in &acks {
            let own: Vec<_> = acks
                .iter()
                .filter(|ack| ack["room"] == room)
                .map(|ack| ack["posted"].clone())
                .collect();
            assert!(
                record_seqs(&own).is_sorted(),
                "a writer's messages changed places in {room}"
            );
            promised.extend(own);
        }
        promised.sort_by_key(|record| number(&record["seq"]));
        assert_eq!(
            record_seqs(&promised),
            span(1..=MESSAGES_A_ROOM as u64),
            "{room}"
        );
        let stored = server.read().unwrap().export(room);
        for seen in [
            &stored,
            &pagers[index][0],
            &watchers[0][index],
            &watchers[1][index],
        ] {
            assert_eq!(record_seqs(seen), record_seqs(&promised), "{room}");
            assert!(
                *seen == promised,
                "a record of {room} differs from its acknowledgement"
            );
        }
    }
}
