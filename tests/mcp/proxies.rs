//! Which proxy the stdio client uses. The instance's host exists only as a name given to the proxy.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;

use crate::client::{Mcp, Stdio, stdio_command};
use crate::support::mock::ClosedPort;
use crate::support::{Server, wait_for};

const SOCKS: &str = "socks5://127.0.0.1:1";

#[test]
fn the_proxy_for_the_scheme_is_used_and_then_the_one_for_all() {
    // Squid denies a tunnel to any port but that of https.
    let tunnel = "CONNECT chat.invalid:443 HTTP/1.1";
    let forwarded = "GET http://chat.invalid/.well-known/agent.json HTTP/1.1";
    for (scheme, expected, used, unused) in [
        ("https", tunnel, "HTTPS_PROXY", "ALL_PROXY"),
        ("http", forwarded, "http_proxy", "HTTPS_PROXY"),
        ("https", tunnel, "ALL_PROXY", "HTTP_PROXY"),
    ] {
        let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        proxy.set_nonblocking(true).unwrap();
        let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
        let settings = [(used, proxy_url.as_str()), (unused, SOCKS)];
        let mut stdio = Stdio::start(&format!("{scheme}://chat.invalid"), &settings);
        stdio.begin(1, "list_rooms", json!({}));

        let (stream, _) = wait_for("the client connects", || proxy.accept().ok());
        let request_line = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert_eq!(request_line, expected);
    }
}

/// Standard input is empty, so no request is sent.
#[test]
fn a_proxy_that_cannot_be_used_stops_the_start_unless_the_host_is_exempt() {
    for proxy in [SOCKS, "not a URL"] {
        let mut command = stdio_command("https://chat.invalid", &[("ALL_PROXY", proxy)]);
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("ALL_PROXY")
        );
    }
    let exempt = [("ALL_PROXY", SOCKS), ("NO_PROXY", "other.example, invalid")];
    let mut command = stdio_command("https://chat.invalid", &exempt);
    assert!(command.status().unwrap().success());
}

#[test]
fn no_proxy_is_used_for_loopback() {
    let server = Server::start(&[]);
    let proxy = ClosedPort::new();
    let mut stdio = Stdio::start(&server.url(), &[("ALL_PROXY", &proxy.url)]);
    stdio.call("list_rooms", json!({})).ok();
}

#[test]
fn an_error_names_the_proxy_and_not_its_password() {
    let proxy = ClosedPort::new();
    let url = proxy.url.replace("://", "://me:secret@");
    let mut stdio = Stdio::start("http://chat.invalid", &[("http_proxy", &url)]);
    let error = stdio.call("list_rooms", json!({})).error("cannot reach ");
    assert!(
        error.contains(&proxy.url.replace("http://", "through the proxy ")),
        "{error}"
    );
    assert!(!error.contains("secret"), "{error}");
}
