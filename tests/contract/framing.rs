//! Requests that are too large, too slow or ambiguous: each gets a readable refusal, then a close.

use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{PATIENCE, Request, Server, encode, eventually};

const KIB: usize = 1024;
const BODY: &str = r#"{"from":"a","text":"hi"}"#;

/// Sends `bytes` whole before reading, as simple clients do, and returns the status of the refusal.
#[track_caller]
fn refusal_then_close(server: &Server, bytes: &str) -> u16 {
    let mut client = server.connect();
    client.write(bytes);
    let reply = client.reply();
    assert!(reply.status >= 400, "{bytes:.200?} got {reply:?}");
    assert!(client.is_closed(), "{bytes:.200?} left the connection open");
    reply.refused("").status
}

#[test]
fn the_longest_unconditional_get_write_fits_the_request_line() {
    let server = Server::start(&[]);
    let name = "n".repeat(48);
    let value = "𝄞".repeat(8192);
    server
        .get(&format!("/kv/{name}/{name}/set/{}", encode(&value)))
        .ok();
    assert!(server.note(&format!("{name}/{name}")) == Some(value));
}

#[test]
fn the_request_line_is_limited_to_128_kib() {
    let server = Server::start(&[]);
    let line = |bytes: usize| format!("GET /healthz?{} HTTP/1.1", "a".repeat(bytes - 22));
    let mut client = server.connect();
    client.write(line(128 * KIB - 2) + "\r\nHost: x\r\n\r\n");
    client.reply().ok();

    assert_eq!(
        refusal_then_close(&server, &(line(128 * KIB + 1) + "\r\nHost: x\r\n\r\n")),
        414
    );
    assert_eq!(
        refusal_then_close(&server, &line(200 * KIB)),
        414,
        "without waiting for the line to end"
    );
}

#[test]
fn headers_are_limited_to_48_and_to_8_kib() {
    let server = Server::start(&[]);
    let head = |headers: &str| format!("GET /healthz HTTP/1.1\r\nHost: x\r\n{headers}\r\n");
    let large = |bytes| format!("X: {}\r\n", "a".repeat(bytes));
    for fits in ["X: 1\r\n".repeat(47), large(8 * KIB - 20)] {
        let mut client = server.connect();
        client.write(head(&fits));
        client.reply().ok();
    }
    for over in ["X: 1\r\n".repeat(48), large(8 * KIB), large(KIB).repeat(9)] {
        assert_eq!(refusal_then_close(&server, &head(&over)), 431);
    }
    let endless = format!("GET /healthz HTTP/1.1\r\nX: {}", "a".repeat(16 * KIB));
    assert_eq!(
        refusal_then_close(&server, &endless),
        431,
        "without waiting for the head to end"
    );
}

#[test]
fn a_body_is_limited_to_256_kib_however_it_is_framed() {
    let server = Server::start(&[]);
    let padded = |bytes: usize| BODY.to_owned() + &" ".repeat(bytes - BODY.len());
    server
        .send(&Request::new("POST", "/r/a").body(padded(256 * KIB)))
        .ok();

    let chunk = format!("10000\r\n{}\r\n", padded(64 * KIB));
    for rest in [
        format!("Content-Length: {}\r\n\r\n", 256 * KIB + 1),
        format!("Content-Length: {}\r\n\r\n{}", 512 * KIB, padded(512 * KIB)),
        format!(
            "Transfer-Encoding: chunked\r\n\r\n{}1\r\n \r\n0\r\n\r\n",
            chunk.repeat(4)
        ),
        "Transfer-Encoding: chunked\r\n\r\n40001\r\n".to_owned(),
    ] {
        assert_eq!(
            refusal_then_close(&server, &format!("POST /r/a HTTP/1.1\r\nHost: x\r\n{rest}")),
            413
        );
    }
    assert_eq!(server.texts("a"), ["hi"]);
}

#[test]
fn ambiguous_framing_is_refused_and_stores_nothing() {
    let server = Server::start(&[]);
    let chunked = &format!("18\r\n{BODY}\r\n0\r\n\r\n");
    let post = |headers: &str, body: &str| {
        format!("POST /r/a HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n{body}")
    };
    let mut requests = vec![
        post("Content-Length: 24\r\nTransfer-Encoding: chunked", chunked),
        post("Transfer-Encoding: chunked\r\nContent-Length: 24", chunked),
        post("Content-Length: 24\r\nContent-Length: 25", BODY),
        post("Content-Length : 24", BODY),
        post("Content-Length: 24\r\n folded", BODY),
        post(
            "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
            chunked,
        ),
        post(
            "Transfer-Encoding: chunked",
            &format!("18\r\n{BODY}xx0\r\n\r\n"),
        ),
        post(
            "Transfer-Encoding: chunked",
            &format!("17\r\n{BODY}\r\n0\r\n\r\n"),
        ),
        post(
            "Transfer-Encoding: chunked",
            &format!("18\n{BODY}\r\n0\r\n\r\n"),
        ),
        post("Host: y\r\nContent-Length: 24", BODY),
        format!("POST /r/a HTTP/1.1\r\nContent-Length: 24\r\n\r\n{BODY}"),
        format!("POST /r/a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n{chunked}"),
        "GET /r/a/say/a/raw space HTTP/1.1\r\nHost: x\r\n\r\n".to_owned(),
        "GET /r/a/say/a/b HTTP/1.1\r\nHost: x\0y\r\n\r\n".to_owned(),
    ];
    for length in ["+24", "-24", "0x18", "24, 25", "2 4", "24.0", ""] {
        requests.push(post(&format!("Content-Length: {length}"), BODY));
    }
    for coding in [
        "gzip",
        "identity",
        "chunked, gzip",
        "gzip, chunked",
        "xchunked",
        "",
    ] {
        requests.push(post(&format!("Transfer-Encoding: {coding}"), chunked));
    }
    for size in ["", "+18", "0x18", " 18", "1 8", "zz", "-1"] {
        requests.push(post(
            "Transfer-Encoding: chunked",
            &format!("{size}\r\n{BODY}\r\n0\r\n\r\n"),
        ));
    }
    for request in requests {
        assert!(
            matches!(refusal_then_close(&server, &request), 400 | 501),
            "{request:?}"
        );
    }
    // Sizes that wrap around 64 bits to the body's true length.
    refusal_then_close(&server, &post("Content-Length: 18446744073709551640", BODY));
    refusal_then_close(
        &server,
        &post(
            "Transfer-Encoding: chunked",
            &format!("100000000000000{chunked}"),
        ),
    );
    assert!(server.export("a").is_empty());
}

#[test]
fn a_body_cut_short_by_a_hang_up_is_not_a_write() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.begin(
        &Request::new("POST", "/r/a")
            .header("Content-Length", "30")
            .body(BODY),
    );
    client.stream().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(client.is_closed() || client.reply().status == 400);
    assert!(server.export("a").is_empty());
}

#[test]
fn a_head_and_a_body_each_get_ten_seconds_in_total_however_they_trickle() {
    let server = Server::start(&[]);
    let mut idle = server.connect();
    let started = Instant::now();
    let starts = [
        "GET /r/a HTTP/1.1\r\nX: ",
        "POST /r/a HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n",
    ];
    let mut trickling = Vec::from(starts.map(|start| {
        let mut client = server.connect();
        client.write(start);
        client
    }));
    while !trickling.is_empty() {
        assert!(
            started.elapsed() < PATIENCE,
            "a trickle keeps a request alive"
        );
        sleep(Duration::from_millis(200));
        trickling.retain_mut(|client| {
            if client.is_quiet() {
                // The refusal may arrive in between, and the next round reads it.
                let _ = client.stream().write_all(b"a");
                return true;
            }
            client.reply().refused("408 ");
            assert!(
                started.elapsed() > Duration::from_millis(9500),
                "refused after {:?}",
                started.elapsed()
            );
            assert!(client.is_closed());
            false
        });
    }
    // The clock starts at a request's first byte, not at the connect.
    idle.get("/healthz").ok();
}

#[test]
fn a_body_that_stops_gets_408_behind_a_proxy_and_under_a_token() {
    let server = Server::start(&[("CHAT_CLIENT_IP_HEADER", "X-Real-IP")]);
    let stalled = ["/r/a", "/t/some-token/r/a"].map(|path| {
        let request = Request::new("POST", path)
            .header("X-Real-IP", "192.0.2.1")
            .header("Content-Length", "9999");
        let mut client = server.connect();
        client.begin(&request);
        client
    });
    for mut client in stalled {
        client.reply().refused("408 ");
    }
    server.get("/healthz").ok();
}

#[test]
fn a_refused_head_request_gets_no_body() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert_eq!(
        client
            .send(&Request::new("HEAD", "/r/a").header("X", &"a".repeat(9 * KIB)))
            .status,
        431
    );
    assert!(client.is_closed());
}

#[test]
fn stalled_uploads_leave_memory_for_large_reads() {
    let server = Server::start(&[]);
    let head = format!(
        "POST /r/a HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n",
        250 * KIB
    );
    let stall = |bytes| {
        let mut client = server.connect();
        client.write(head.clone() + &" ".repeat(bytes));
        client
    };
    // The small ones fill what the large ones cannot.
    let mut stalled: Vec<_> = [200 * KIB; 220]
        .into_iter()
        .chain([20 * KIB; 40])
        .map(stall)
        .collect();
    eventually("an upload is refused", || {
        !stalled.last_mut().unwrap().is_quiet()
    });
    assert!(server.get("/humans").ok().text().len() > 32 * KIB);
}
