//! A web page is not a member: what a browser sends on a page's behalf reads and writes nothing.

use crate::support::{Reply, Request, Server};

const WRITE: &str = "/kv/n/k/set/v";
const TEAM: (&str, &str) = ("CHAT_AUDIENCE", "team");

fn get(server: &Server, target: &str, headers: &[(&str, &str)]) -> Reply {
    let mut request = Request::get(target);
    for (name, value) in headers {
        let value = value.replace("PORT", &server.address().port().to_string());
        request = request.header(name, &value);
    }
    server.send(&request)
}

#[test]
fn a_prefetch_reads_and_never_writes() {
    let server = Server::start(&[]);
    for header in [
        ("Sec-Purpose", "prefetch;prerender"),
        ("Purpose", "Prefetch"),
    ] {
        get(&server, WRITE, &[header]).refused("403 prefetch");
        get(&server, "/kv/n/k", &[header]).refused("404 no note");
    }
}

#[test]
fn a_teams_server_answers_only_to_names_that_no_stranger_can_point_at_it() {
    let server = Server::start(&[TEAM, ("CHAT_PUBLIC_URL", "https://chat.example/base")]);
    for host in [
        "localhost:1",
        "localhost.",
        "a.LOCALHOST",
        "chat",
        "10.0.0.7:80",
        "[::ffff:1.2.3.4]",
        "Chat.Example:8443",
    ] {
        get(&server, "/rooms", &[("Host", host)]).ok();
    }
    for host in [
        "other.example",
        "other.example.:80",
        "127.0.0.1.other.example",
        "localhost.other.example",
    ] {
        let refusal = get(&server, "/rooms", &[("Host", host)]).refused("403 unknown host");
        assert!(
            refusal.text().contains("CHAT_PUBLIC_URL") && refusal.text().contains("CHAT_AUDIENCE")
        );
        get(&server, "/healthz", &[("Host", host)]).ok();
    }
}

#[test]
fn only_its_own_page_and_allowed_origins_write_to_a_teams_server() {
    let server = Server::start(&[TEAM, ("CHAT_CORS_ORIGINS", "https://app.example")]);
    let cross_site = ("Sec-Fetch-Site", "cross-site");
    for headers in [
        &[cross_site][..],
        &[("Sec-Fetch-Site", "same-site")],
        &[("Origin", "null")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Origin", "http://localhost:PORT"), cross_site],
    ] {
        get(&server, WRITE, headers).refused("403 cross-site write");
        get(&server, "/kv/n/k", headers).refused("404 no note");
    }
    for headers in [
        &[("Sec-Fetch-Site", "none")][..],
        &[
            ("Sec-Fetch-Site", "same-origin"),
            ("Origin", "http://127.0.0.1:PORT"),
        ],
        &[("Origin", "https://app.example"), cross_site],
    ] {
        get(&server, WRITE, headers).ok();
    }
}

#[test]
fn a_token_or_a_public_server_needs_neither_guard() {
    let foreign = [("Host", "other.example"), ("Sec-Fetch-Site", "cross-site")];
    get(&Server::start(&[]), WRITE, &foreign).ok();
    let team = Server::start(&[TEAM]);
    let added = String::from_utf8(team.run(&["admin", "token", "add", "a"]).stdout).unwrap();
    let token = added.split_whitespace().last().unwrap();
    get(&team, &format!("/t/{token}{WRITE}"), &foreign).ok();
}

#[test]
fn documents_give_https_urls_behind_a_proxy_that_ends_tls() {
    let server = Server::start(&[]);
    for (scheme, expected) in [
        ("https", "https://a"),
        ("HTTPS, http", "https://a"),
        ("http", "http://a"),
    ] {
        let headers = [("Host", "a"), ("X-Forwarded-Proto", scheme)];
        let reply = get(&server, "/.well-known/agent.json", &headers);
        assert_eq!(reply.json()["url"], expected);
        assert_eq!(
            reply.header_lists("Vary", "X-Forwarded-Proto"),
            scheme != "http"
        );
    }
}
