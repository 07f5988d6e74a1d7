//! Reads a stream of server-sent events (WHATWG HTML §9.2.6), whose lines an instance ends with LF.

use std::io::{BufRead, Read};

use crate::config::limits::CLIENT_EVENT_BYTES_MAX;

/// The lines up to an empty one.
#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// The cursors from which a new stream would go on after this event.
    pub id: Option<String>,
    /// This is empty for a message.
    pub kind: String,
    pub data: String,
}

impl Event {
    /// Returns `None` once the stream has ended or broken. An event that is cut short is dropped
    /// with its id, so the next stream sends it again.
    pub(super) fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut stream = stream.take(CLIENT_EVENT_BYTES_MAX);
        let mut event = Self::default();
        loop {
            let mut line = String::new();
            stream.read_line(&mut line).ok()?;
            let line = line.strip_suffix('\n')?.trim_end_matches('\r');
            if line.is_empty() {
                return Some(event);
            }
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "id" => event.id = Some(value.to_owned()),
                "event" => event.kind = value.to_owned(),
                "data" => event.data += value,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_counts_only_once_it_is_whole() {
        let bytes = "id: a:1\n: hello\nevent: gap\ndata: {\"é\": 1}\n\n".as_bytes();
        for length in 0..bytes.len() {
            assert_eq!(Event::read(&mut &bytes[..length]), None, "{length}");
        }
        let expected = Event {
            id: Some("a:1".into()),
            kind: "gap".into(),
            data: "{\"é\": 1}".into(),
        };
        assert_eq!(Event::read(&mut &bytes[..]), Some(expected));
    }
}
