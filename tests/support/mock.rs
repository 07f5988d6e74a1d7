//! Servers that are not ours at its best, for the tests of the binary as a client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{Receiver, channel};

use socket2::{Domain, Socket, Type};

/// As an answer, this closes the connection once the whole request has arrived.
pub const HANG_UP: (&str, &str) = ("", "");

/// The `agent.json` of the first release, which has none of the extensions for teams.
pub const FIRST_RELEASE: &str =
    r#"{"extensions":["paging","write-id","ack","watch","list-paging","raw-note","nonce-str"]}"#;

/// The original's reply to a write of the note `a/b`, in JSON.
pub const NOTE_WRITTEN: &str = r#"{"ns":"a","key":"b","bytes":4,"ts":"T"}"#;

const MANIFEST_PATH: &str = "/.well-known/agent.json";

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

pub struct Mock {
    pub url: String,
    requests: Receiver<String>,
}

impl Mock {
    /// Answers each request with the status and body that `answer` gives. Headers may follow the status.
    pub fn start(mut answer: impl FnMut(&str) -> (String, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let request = read_request(&mut stream);
                let (status, body) = answer(&request);
                if !request.contains(MANIFEST_PATH) && sender.send(request).is_err() {
                    return;
                }
                if !status.is_empty() {
                    let length = body.len();
                    let reply = format!(
                        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                    );
                    // A client that a test has ended reads no reply.
                    let _ = stream.get_mut().write_all(reply.as_bytes());
                }
            }
        });
        Self { url, requests }
    }

    /// Serves `manifest` as `agent.json`, and answers every other request with the script's next line.
    pub fn scripted(manifest: &'static str, script: &[(&'static str, &'static str)]) -> Self {
        let mut script = Vec::from(script).into_iter();
        Self::start(move |request| {
            let (status, body) = if request.contains(MANIFEST_PATH) {
                ("200 OK", manifest)
            } else {
                script
                    .next()
                    .unwrap_or(("400 Bad Request", "400 past the script\n"))
            };
            (status.to_owned(), body.to_owned())
        })
    }

    /// Returns the requests since the last call, except those for `agent.json`.
    pub fn requests(&self) -> Vec<String> {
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
