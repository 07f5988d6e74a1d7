//! `admin top`, `ban`, `unban` and `bans`.

use serde_json::json;

use crate::support::{Client, Reply, Request, Server, Signer, eventually};
use crate::{assert_fails, printed};

const WRITE: &str = "/r/lobby/say/alice/hello";

pub fn behind_a_proxy() -> Server {
    Server::start(&[("CHAT_CLIENT_IP_HEADER", "X-Real-IP")])
}

pub fn get_as(server: &Server, client: &str, target: &str) -> Reply {
    server.send(&Request::get(target).header("X-Real-IP", client))
}

#[test]
fn a_banned_address_can_read_and_cannot_write_by_any_route() {
    let server = Server::start(&[]);
    let mut client = Client::connect_from([127, 0, 0, 2].into(), server.address()).unwrap();
    client.get(WRITE).ok();
    printed(server.run(&["admin", "ban", "127.0.0.2"]));

    let signer = Signer::new(1);
    for request in [
        Request::get(WRITE),
        Request::get(&signer.say_path("lobby", 1, "hello")),
        Request::post("/r/lobby", &json!({"from": "alice", "text": "hello"})),
        Request::get("/kv/plans/today/set/ship"),
        Request::get(&signer.claim_path("d-mine", 1)),
        Request::post("/kv/plans/today", &json!({"value": "ship"})),
    ] {
        assert!(
            client
                .send(&request)
                .refused("403 ")
                .text()
                .contains("banned")
        );
    }
    assert_eq!(client.get("/r/lobby?format=json").ok().json()["count"], 1);
    server.get(WRITE).ok();

    printed(server.run(&["admin", "unban", "127.0.0.2"]));
    client.get(WRITE).ok();
}

#[test]
fn a_ban_covers_its_range_and_no_more() {
    let server = behind_a_proxy();
    for (target, inside, outside) in [
        ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
        ("198.51.100.7", "::ffff:198.51.100.7", "198.51.100.8"),
        ("2001:db8::1", "2001:db8::ffff", "2001:db8:0:1::1"),
        ("2001:db8:a::/48", "2001:db8:a:7::1", "2001:db8:b::1"),
    ] {
        printed(server.run(&["admin", "ban", target]));
        get_as(&server, inside, WRITE).refused("403 ");
        get_as(&server, outside, WRITE).ok();
    }
}

#[test]
fn a_banned_key_cannot_sign_from_any_address() {
    let server = behind_a_proxy();
    let banned = Signer::new(1);
    printed(server.run(&["admin", "ban", &banned.did]));
    get_as(&server, "192.0.2.1", &banned.say_path("lobby", 1, "hello")).refused("403 ");
    server
        .post("/r/lobby", &banned.say_body("lobby", 1, "hello"))
        .refused("403 ");
    server.get(&banned.claim_path("d-mine", 1)).refused("403 ");
    server
        .get(&Signer::new(2).say_path("lobby", 1, "hello"))
        .ok();
}

#[test]
fn bans_and_unbans_survive_a_kill() {
    let mut server = behind_a_proxy();
    assert_eq!(printed(server.run(&["admin", "bans"])), "no bans\n");
    printed(server.run(&["admin", "ban", "192.0.2.1"]));
    printed(server.run(&["admin", "ban", "192.0.2.2", "--for", "1h"]));
    printed(server.run(&["admin", "ban", "192.0.2.3"]));
    printed(server.run(&["admin", "unban", "192.0.2.3"]));
    let listed = printed(server.run(&["admin", "bans"]));
    assert_eq!(
        listed.lines().map(|line| &line[..12]).collect::<Vec<_>>(),
        ["192.0.2.1/32", "192.0.2.2/32"]
    );

    server.kill();
    server.restart(&[]);
    assert_eq!(printed(server.run(&["admin", "bans"])), listed);
    assert_eq!(
        ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(|ip| get_as(&server, ip, WRITE).status),
        [403, 403, 200]
    );
}

#[test]
fn a_second_ban_replaces_the_first_and_ends_by_itself() {
    let server = Server::start(&[]);
    printed(server.run(&["admin", "ban", "127.0.0.1", "--for", "7d"]));
    server.get(WRITE).refused("403 ");
    printed(server.run(&["admin", "ban", "127.0.0.1", "--for", "1s"]));
    eventually("the ban ends", || server.get(WRITE).status == 200);
    assert_eq!(printed(server.run(&["admin", "bans"])), "no bans\n");
}

#[test]
fn a_mistaken_ban_is_explained() {
    let server = Server::start(&[]);
    assert_fails(server.run(&["admin", "ban", "alice"]), "IP address");
    assert_fails(server.run(&["admin", "ban", "192.0.2.0/33"]), "CIDR");
    assert_fails(
        server.run(&["admin", "ban", "192.0.2.1", "--for", "60"]),
        "such as 90s",
    );
    assert_fails(server.run(&["admin", "unban", "192.0.2.1"]), "not banned");
}

#[test]
fn top_ranks_clients_in_a_spelling_that_ban_takes() {
    let server = behind_a_proxy();
    for (client, requests) in [("192.0.2.1", 2), ("2001:db8::7", 60), ("192.0.2.3", 20)] {
        for _ in 0..requests {
            get_as(&server, client, "/r/lobby").ok();
        }
    }
    let table = printed(server.run(&["admin", "top", "--count", "2"]));
    let clients: Vec<_> = table
        .lines()
        .skip(1)
        .map(|row| row.split(' ').next().unwrap())
        .collect();
    assert_eq!(clients, ["2001:db8::/64", "192.0.2.3"], "{table}");
    printed(server.run(&["admin", "ban", clients[0]]));
    get_as(&server, "2001:db8::7", WRITE).refused("403 ");
}
