//! A reply as read off the wire, and the assertions that tests make on one.

use std::fmt;
use std::io::{self, BufRead, ErrorKind};

use serde_json::Value;

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// With any chunking undone.
    pub body: Vec<u8>,
}

impl Reply {
    /// Reads one reply. A connection that ends inside it is an error, never a short body.
    pub fn read(reader: &mut impl BufRead, to_head_request: bool) -> io::Result<Self> {
        let status_line = read_line(reader)?;
        assert!(
            status_line.starts_with("HTTP/1."),
            "not a status line: {status_line:.200}"
        );
        let status = status_line[9..12].parse().unwrap();
        let mut reply = Self {
            status,
            headers: Vec::new(),
            body: Vec::new(),
        };
        while let Some((name, value)) = read_line(reader)?.split_once(':') {
            reply
                .headers
                .push((name.to_owned(), value.trim().to_owned()));
        }

        if to_head_request || matches!(status, 100..=199 | 204 | 304) {
            return Ok(reply);
        }
        if reply.header("Transfer-Encoding") == Some("chunked") {
            reply.read_chunks(reader)?;
        } else if let Some(length) = reply.header("Content-Length") {
            reply.read_body(reader, length.parse().unwrap())?;
        } else {
            reader.read_to_end(&mut reply.body)?;
        }
        Ok(reply)
    }

    fn read_chunks(&mut self, reader: &mut impl BufRead) -> io::Result<()> {
        loop {
            let length = usize::from_str_radix(&read_line(reader)?, 16).unwrap();
            self.read_body(reader, length)?;
            assert_eq!(read_line(reader)?, "", "a chunk is longer than it says");
            if length == 0 {
                return Ok(());
            }
        }
    }

    fn read_body(&mut self, reader: &mut impl BufRead, length: usize) -> io::Result<()> {
        let start = self.body.len();
        self.body.resize(start + length, 0);
        reader.read_exact(&mut self.body[start..])
    }

    /// The first header of that name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
    }

    /// Whether a comma-separated header, such as `Vary`, has `item` on any of its lines.
    pub fn header_lists(&self, name: &str, item: &str) -> bool {
        let lines = self
            .headers
            .iter()
            .filter(|(key, _)| key.eq_ignore_ascii_case(name));
        lines
            .flat_map(|(_, line)| line.split(','))
            .any(|it| it.trim().eq_ignore_ascii_case(item))
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).expect("the body is UTF-8")
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        self.text().lines().collect()
    }

    /// The first line that starts with `prefix`.
    #[track_caller]
    pub fn line(&self, prefix: &str) -> Option<&str> {
        self.text().lines().find(|line| line.starts_with(prefix))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {self:?}"),
        }
    }

    /// Asserts a 200.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status == 200, "expected 200, got {self:?}");
        self
    }

    /// Asserts a refusal whose body begins with `start`, such as `"400 bad name"`, and what holds for
    /// every refusal: the body's status is the reply's, it ends in one newline, and nobody may cache it.
    #[track_caller]
    pub fn refused(self, start: &str) -> Self {
        let text = self.text();
        assert!(text.starts_with(start), "expected {start:?}, got {self:?}");
        assert!(
            text.starts_with(&format!("{} ", self.status)),
            "two statuses in {self:?}"
        );
        assert!(
            text.ends_with('\n') && !text.ends_with("\n\n"),
            "not one newline after {self:?}"
        );
        assert_eq!(self.header("Cache-Control"), Some("no-store"), "{self:?}");
        self
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?}\n{:.2000}",
            self.status,
            self.headers,
            String::from_utf8_lossy(&self.body)
        )
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    line.strip_suffix("\r\n")
        .map(str::to_owned)
        .ok_or_else(|| ErrorKind::UnexpectedEof.into())
}
