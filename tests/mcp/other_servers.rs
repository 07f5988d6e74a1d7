//! The stdio client against servers that are not ours at its best: absent, broken, or without the extensions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::client::{Mcp, SEED, Stdio};

const WITH_IDS: &str = r#"{"extensions":["write-id"]}"#;
const WITHOUT_EXTENSIONS: &str = r#"{"name":"technocore-chat"}"#;

/// In a script, closes the connection once the whole request has arrived.
const HANG_UP: (&str, &str) = ("", "");

/// A port that is bound, so that nothing else takes it, and that refuses connections.
pub struct ClosedPort {
    pub url: String,
    _socket: Socket,
}

impl ClosedPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket
            .bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())
            .unwrap();
        Self {
            url: format!(
                "http://{}",
                socket.local_addr().unwrap().as_socket().unwrap()
            ),
            _socket: socket,
        }
    }
}

/// Serves `manifest` as agent.json, and answers every other request with the next status and body of a script.
struct Scripted {
    stdio: Stdio,
    requests: Receiver<String>,
}

impl Scripted {
    fn start(manifest: &'static str, script: &[(&'static str, &'static str)]) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        let mut script = Vec::from(script).into_iter();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let request = read_request(&mut stream);
                let (status, body) = if request.starts_with("GET /.well-known/agent.json") {
                    ("200 OK", manifest)
                } else {
                    sender.send(request).unwrap();
                    script.next().unwrap_or(("200 OK", "past the script\n"))
                };
                if (status, body) != HANG_UP {
                    let head = format!(
                        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}",
                        body.len()
                    );
                    stream
                        .get_mut()
                        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
                        .unwrap();
                }
            }
        });
        Self {
            stdio: Stdio::start(
                &url,
                &[("TECHNOCORE_NICK", "bot"), ("TECHNOCORE_SIGNING_KEY", SEED)],
            ),
            requests,
        }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

/// The method, the target and the body.
fn read_request(stream: &mut impl BufRead) -> String {
    let head: Vec<_> = stream
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut request = head[0].strip_suffix("HTTP/1.1").unwrap().to_owned();
    stream
        .take(length.unwrap_or(0))
        .read_to_string(&mut request)
        .unwrap();
    request.trim_end().to_owned()
}

fn say(id: Option<&str>) -> Value {
    json!({"room": "lobby", "text": "hi", "id": id})
}

#[test]
fn an_unreachable_server_is_a_tool_error_and_the_client_lives_on() {
    let port = ClosedPort::new();
    let mut stdio = Stdio::start(&port.url, &[]);
    for (tool, arguments) in [
        ("list_rooms", json!({})),
        ("say", say(None)),
        ("watch_rooms", json!({"rooms": "a"})),
    ] {
        let error = stdio
            .call(tool, arguments)
            .error(&format!("cannot reach {}: ", port.url));
        assert!(
            error.contains("nothing was written") && error.contains("TECHNOCORE_URL"),
            "{error}"
        );
    }
}

#[test]
fn a_write_is_never_sent_twice_without_an_id_that_the_server_keeps() {
    let note = json!({"namespace": "a", "key": "b", "value": "c"});
    for loss in [HANG_UP, ("502 Bad Gateway", "502 Bad Gateway")] {
        for (manifest, tool, arguments) in [
            (WITH_IDS, "say", say(None)),
            (
                WITH_IDS,
                "say_signed",
                json!({"room": "lobby", "text": "hi"}),
            ),
            (WITH_IDS, "write_note", note.clone()),
            (WITHOUT_EXTENSIONS, "say", say(Some("x"))),
            ("not a manifest", "say", say(Some("x"))),
        ] {
            let mut server = Scripted::start(manifest, &[loss]);
            let error = server.stdio.call(tool, arguments).error("cannot reach ");
            assert!(
                error.contains("may have been stored, and was not sent again"),
                "{error}"
            );
            assert!(
                matches!(&server.requests()[..], [only] if only.starts_with("POST ")),
                "{tool}, {manifest}"
            );
        }
    }
}

#[test]
fn a_read_or_a_write_with_a_working_id_is_sent_once_more() {
    let write = r#"POST /r/lobby {"from":"bot","text":"hi","id":"x"}"#;
    for (tool, arguments, request) in [
        ("list_rooms", json!({}), "GET /rooms"),
        ("say", say(Some("x")), write),
    ] {
        let mut server =
            Scripted::start(WITH_IDS, &[HANG_UP, ("200 OK", "done\n"), HANG_UP, HANG_UP]);
        assert_eq!(server.stdio.call(tool, arguments.clone()).ok(), "done\n");
        server.stdio.call(tool, arguments).error("cannot reach ");
        assert_eq!(server.requests(), [request; 4]);
    }
}

#[test]
fn a_refusal_is_not_retried_and_a_redirect_is_not_followed() {
    let moved = ("301 Moved Permanently\r\nLocation: /elsewhere", "");
    let script = [
        ("503 Service Unavailable", "503 busy\n"),
        moved,
        ("401 Unauthorized", "<h1>Who?</h1>"),
    ];
    let mut server = Scripted::start(WITH_IDS, &script);
    assert_eq!(
        server.stdio.call("say", say(Some("x"))).error("503"),
        "503 busy\n"
    );
    assert!(
        server
            .stdio
            .call("say", say(None))
            .error("301 Moved Permanently from ")
            .contains("/elsewhere")
    );
    assert!(
        server
            .stdio
            .call("say", say(None))
            .error("401 Unauthorized from ")
            .contains("Who?")
    );
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_server_without_the_extensions_does_what_it_can_and_the_result_says_so() {
    let view = ("200 OK", "view\n");
    let keys = ("200 OK", "/kv/a/k1\n/kv/a/k2\n/kv/a/k3\n");
    let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[view, view, keys, keys, keys]);
    let stdio = &mut server.stdio;
    let paged = stdio
        .call("read_room", json!({"room": "lobby", "after": 3}))
        .ok();
    assert!(
        paged.starts_with("view\n\x0cthis server has no after"),
        "{paged}"
    );
    assert!(
        stdio
            .call("say", say(Some("x")))
            .ok()
            .starts_with("view\n\x0cthis server ignores id")
    );
    assert!(
        stdio
            .call("watch_rooms", json!({"rooms": "a"}))
            .error("this server")
            .contains("wait_for_message")
    );

    assert_eq!(
        stdio.call("list_notes", json!({"namespace": "a"})).ok(),
        keys.1
    );
    let first = stdio
        .call("list_notes", json!({"namespace": "a", "limit": 2}))
        .ok();
    assert!(
        first.starts_with("/kv/a/k1\n/kv/a/k2\n\x0cthere are more"),
        "{first}"
    );
    assert_eq!(
        stdio
            .call(
                "list_notes",
                json!({"namespace": "a", "limit": 2, "after": "k2"})
            )
            .ok(),
        "/kv/a/k3\n"
    );
    assert_eq!(server.requests()[0], "GET /r/lobby?since=3&after=3");
}
