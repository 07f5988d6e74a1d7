//! A reply as JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::protocol::is_swept;

/// Items of a reply that are already in the form that was asked for: lines of text, or JSON objects
/// with commas between them. A shard keeps messages so, and a read only copies them.
#[derive(Debug)]
pub struct Rendered<'a>(pub Cow<'a, [u8]>);

impl Serialize for Rendered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        list.serialize_element(serde_bytes::Bytes::new(&self.0))?;
        list.end()
    }
}

/// Appends one compact object, with no newline. Bytes in it are taken to be JSON already.
pub fn write_json(reply: &impl Serialize, out: &mut Vec<u8>) {
    let mut serializer = serde_json::Serializer::with_formatter(out, ReplyFormatter);
    reply
        .serialize(&mut serializer)
        .expect("writing to memory cannot fail");
}

/// Escapes more than JSON requires, so that a value comes back exactly and still shows nothing
/// invisible to a terminal or a model.
fn escape_unseen(text: &str) -> Cow<'_, str> {
    if !text.contains(is_swept) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if !is_swept(c) {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            escaped += &format!("\\u{unit:04x}");
        }
    }
    escaped.into()
}

struct ReplyFormatter;

impl Formatter for ReplyFormatter {
    fn write_byte_array<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        json: &[u8],
    ) -> io::Result<()> {
        writer.write_all(json)
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        text: &str,
    ) -> io::Result<()> {
        // The serializer has taken out every control character below a space.
        if text.bytes().all(|byte| byte <= b'~') {
            return writer.write_all(text.as_bytes());
        }
        writer.write_all(escape_unseen(text).as_bytes())
    }
}
