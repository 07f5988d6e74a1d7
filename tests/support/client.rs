//! An HTTP/1.1 client that sends exactly the bytes it is given, which no library client does.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use socket2::{Domain, SockRef, Socket, Type};

use super::{PATIENCE, Reply};

/// Percent-encodes a path segment or a query value.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A well-formed request. `Host` and `Content-Length` are added unless given.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self {
            method: method.into(),
            target: target.into(),
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    pub fn post(target: &str, body: &Value) -> Self {
        Self::new("POST", target)
            .header("Content-Type", "application/json")
            .body(body.to_string())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    pub fn to_bytes(&self, host: SocketAddr) -> Vec<u8> {
        let lacks = |name| {
            !self
                .headers
                .iter()
                .any(|(given, _)| given.eq_ignore_ascii_case(name))
        };
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        if lacks("Host") {
            head += &format!("Host: {host}\r\n");
        }
        if let Some(body) = self.body.as_ref().filter(|_| lacks("Content-Length")) {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        [
            head.as_bytes(),
            b"\r\n",
            self.body.as_deref().unwrap_or_default(),
        ]
        .concat()
    }
}

/// One keep-alive connection. The methods that start with `try_` return I/O errors; the rest panic.
pub struct Client {
    reader: BufReader<TcpStream>,
    server: SocketAddr,
}

impl Client {
    pub fn connect(server: SocketAddr) -> io::Result<Self> {
        Self::over(TcpStream::connect(server)?, server)
    }

    /// Connects from another loopback address, such as 127.0.0.2, and so as another client.
    pub fn connect_from(source: IpAddr, server: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        socket.bind(&SocketAddr::new(source, 0).into())?;
        socket.connect(&server.into())?;
        Self::over(socket.into(), server)
    }

    /// Connects from `source` with the small window and segments of a slow path. With loopback's
    /// own, this end's kernel would take whole replies off the server's hands.
    pub fn connect_narrow(source: IpAddr, server: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        socket.set_recv_buffer_size(4096)?;
        socket.set_tcp_mss(1400)?;
        socket.bind(&SocketAddr::new(source, 0).into())?;
        socket.connect(&server.into())?;
        Self::over(socket.into(), server)
    }

    /// Waits for a reply to begin, and returns its status without taking any of it.
    #[track_caller]
    pub fn peek_status(&self) -> u16 {
        let mut start = *b"HTTP/1.1 000";
        self.stream().peek(&mut start).expect("peek at a reply");
        str::from_utf8(&start[9..]).unwrap().parse().unwrap()
    }

    fn over(stream: TcpStream, server: SocketAddr) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self {
            reader: BufReader::new(stream),
            server,
        })
    }

    pub fn stream(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    #[track_caller]
    pub fn get(&mut self, target: &str) -> Reply {
        self.send(&Request::get(target))
    }

    #[track_caller]
    pub fn post(&mut self, target: &str, body: &Value) -> Reply {
        self.send(&Request::post(target, body))
    }

    #[track_caller]
    pub fn send(&mut self, request: &Request) -> Reply {
        match self.try_send(request) {
            Ok(reply) => reply,
            Err(error) => panic!("{} {:.200}: {error}", request.method, request.target),
        }
    }

    pub fn try_send(&mut self, request: &Request) -> io::Result<Reply> {
        self.try_begin(request)?;
        Reply::read(&mut self.reader, request.method == "HEAD")
    }

    /// Sends a request and leaves its reply for [`Client::reply`]: a long poll, or a pipeline.
    #[track_caller]
    pub fn begin(&mut self, request: &Request) {
        self.try_begin(request).expect("send a request");
    }

    pub fn try_begin(&mut self, request: &Request) -> io::Result<()> {
        self.stream().write_all(&request.to_bytes(self.server))
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).expect("send bytes");
    }

    /// The next reply, a `100 Continue` included. Not for a reply to HEAD.
    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.try_reply().expect("read a reply")
    }

    pub fn try_reply(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.reader, false)
    }

    /// Waits for the server's next move: true if it is a close, false if it is more bytes.
    #[track_caller]
    pub fn is_closed(&mut self) -> bool {
        match self.reader.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => true,
            Err(error) => panic!("the server neither closed nor sent anything: {error}"),
        }
    }

    /// Whether neither bytes nor a close have arrived so far.
    pub fn is_quiet(&mut self) -> bool {
        self.stream().set_nonblocking(true).unwrap();
        let quiet = self
            .reader
            .fill_buf()
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream().set_nonblocking(false).unwrap();
        quiet
    }

    /// Hangs up with an RST, where dropping sends a FIN.
    pub fn reset(self) {
        SockRef::from(self.stream())
            .set_linger(Some(Duration::ZERO))
            .unwrap();
    }
}
