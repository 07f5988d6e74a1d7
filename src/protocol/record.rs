//! A message as it is stored and exported (one line of JSON), and as a line of the text view.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Credentials, Did, Name, SweptText, Timestamp};

pub type Seq = u64;

/// Each message of the events room is this, and then the name of a new room.
pub const ANNOUNCEMENT_START: &str = "created ";

pub const REDACTED_TEXT: &str = "[removed by the operator]";

#[derive(Clone, Debug)]
pub enum Author {
    Nick(Name),
    Key(Box<Credentials>),
}

impl Author {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Nick(nick) => nick.as_str(),
            Self::Key(credentials) => credentials.did.as_str(),
        }
    }

    pub fn credentials(&self) -> Option<&Credentials> {
        match self {
            Self::Nick(_) => None,
            Self::Key(credentials) => Some(credentials),
        }
    }
}

/// The fields are in wire order. `ts` stays text because imported records keep the spelling that
/// they had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(description = "A message.")]
pub struct Record<'a> {
    pub seq: Seq,
    #[serde(borrow)]
    pub ts: Cow<'a, str>,
    /// A nick, or the signer's DID.
    #[serde(borrow)]
    pub from: Cow<'a, str>,
    #[serde(borrow)]
    pub text: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sig: Option<Cow<'a, str>>,
    /// The nonce as signed, if it has leading zeros or exceeds 2^53 - 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce_str: Option<String>,
    /// On a server that needs a token: the name of the one that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Name>,
    /// The operator has removed the text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

impl<'a> Record<'a> {
    pub fn new(seq: Seq, at: Timestamp, author: &'a Author, text: &'a SweptText) -> Self {
        let credentials = author.credentials();
        Self {
            seq,
            ts: at.to_text().into(),
            from: author.as_str().into(),
            text: text.as_str().into(),
            nonce: credentials.map(|signed| signed.nonce.value),
            sig: credentials.map(|signed| signed.signature_text.as_str().into()),
            nonce_str: credentials.and_then(|signed| signed.nonce.as_lossless_text()),
            by: None,
            redacted: false,
        }
    }

    pub fn parse(line: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    pub fn into_owned(self) -> Record<'static> {
        let own = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        Record {
            seq: self.seq,
            ts: own(self.ts),
            from: own(self.from),
            text: own(self.text),
            nonce: self.nonce,
            sig: self.sig.map(own),
            nonce_str: self.nonce_str,
            by: self.by,
            redacted: self.redacted,
        }
    }

    /// Reads the seq from the start of a record's JSON, and parses nothing else.
    pub fn seq_of(json: &[u8]) -> Option<Seq> {
        let rest = json.strip_prefix(br#"{"seq":"#)?;
        let digits = rest.split(|byte| *byte == b',').next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    /// An unreadable time is older than any other, so that an ephemeral room counts it as expired.
    pub fn time(&self) -> Timestamp {
        Timestamp::parse(&self.ts).unwrap_or(Timestamp::MIN)
    }

    /// The token that wrote an unsigned message under a nick other than its own name.
    pub fn unexpected_token(&self) -> Option<Name> {
        self.by
            .filter(|token| self.nonce.is_none() && token.as_str() != self.from)
    }

    pub fn redact(self) -> Self {
        Self {
            text: REDACTED_TEXT.into(),
            sig: None,
            nonce_str: None,
            redacted: true,
            ..self
        }
    }

    /// Appends the compact JSON object, with no newline.
    ///
    /// These are the bytes that serde would write. It tests every key and value for escapes a byte at
    /// a time, which showed in the profile of a write.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let Self {
            seq,
            ts,
            from,
            text,
            nonce,
            sig,
            nonce_str,
            by,
            redacted,
        } = self;
        out.extend_from_slice(br#"{"seq":"#);
        push_number(out, *seq);
        push_json_string(out, r#","ts":"#, ts);
        push_json_string(out, r#","from":"#, from);
        push_json_string(out, r#","text":"#, text);
        if let Some(nonce) = nonce {
            out.extend_from_slice(br#","nonce":"#);
            push_number(out, *nonce);
        }
        if let Some(sig) = sig {
            push_json_string(out, r#","sig":"#, sig);
        }
        if let Some(digits) = nonce_str {
            push_json_string(out, r#","nonce_str":"#, digits);
        }
        if let Some(token) = by {
            push_json_string(out, r#","by":"#, token.as_str());
        }
        if *redacted {
            out.extend_from_slice(br#","redacted":true"#);
        }
        out.push(b'}');
    }

    /// Appends `[<seq>] <ts> <<author>> <text>` and a newline.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        self.write_line(false, out);
    }

    /// Does the same, with a signer's whole DID in place of its two ends.
    pub fn write_text_with_whole_did(&self, out: &mut Vec<u8>) {
        self.write_line(true, out);
    }

    fn write_line(&self, shows_whole_did: bool, out: &mut Vec<u8>) {
        out.push(b'[');
        push_number(out, self.seq);
        out.extend_from_slice(b"] ");
        out.extend_from_slice(self.ts.as_bytes());
        out.extend_from_slice(b" <");
        if shows_whole_did && Did::ends(&self.from).is_some() {
            out.extend_from_slice(self.from.as_bytes());
        } else {
            self.write_author(out);
        }
        out.extend_from_slice(b"> ");
        out.extend_from_slice(self.text.as_bytes());
        out.push(b'\n');
    }

    /// A key is shortened to its two ends. A nick gets a tilde, which marks it as unverified.
    fn write_author(&self, out: &mut Vec<u8>) {
        if let Some((first, last)) = Did::ends(&self.from) {
            out.extend_from_slice(first.as_bytes());
            out.extend_from_slice("…".as_bytes());
            out.extend_from_slice(last.as_bytes());
        } else {
            out.push(b'~');
            out.extend_from_slice(self.from.as_bytes());
        }
    }
}

/// Appends `lead` as it is, and then `text` as a JSON string.
fn push_json_string(out: &mut Vec<u8>, lead: &str, text: &str) {
    out.extend_from_slice(lead.as_bytes());
    // This does not stop at the first match, which lets the compiler test many bytes at once.
    let needs_escapes = text.bytes().fold(false, |found, byte| {
        found | (byte < b' ') | (byte == b'"') | (byte == b'\\')
    });
    if needs_escapes {
        return serde_json::to_writer(out, text).expect("writing to memory cannot fail");
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

pub fn push_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_forms(record: &Record) -> (String, String) {
        let mut json = Vec::new();
        let mut text = Vec::new();
        record.write_json(&mut json);
        record.write_text(&mut text);
        (
            String::from_utf8(json).unwrap(),
            String::from_utf8(text).unwrap(),
        )
    }

    #[test]
    fn a_line_is_written_as_it_was_read() {
        for (json, text) in [
            (
                r#"{"seq":1,"ts":"T","from":"alice","text":"a \"b\" \\ 한"}"#,
                "[1] T <~alice> a \"b\" \\ 한\n",
            ),
            (
                r#"{"seq":2,"ts":"T","from":"did:key:z6Mkxx2doK","text":"hi","nonce":7,"sig":"S","nonce_str":"007"}"#,
                "[2] T <z6Mk…2doK> hi\n",
            ),
        ] {
            assert_eq!(
                both_forms(&Record::parse(json.as_bytes()).unwrap()),
                (json.to_owned(), text.to_owned())
            );
        }
    }

    #[test]
    fn the_json_is_what_serde_writes_for_any_character_and_any_fields() {
        let characters = ('\0'..='\u{ff}').chain(['\u{2028}', '😀']);
        for character in characters {
            for fields in 0..32 {
                let has = |field: u8| fields & (1 << field) != 0;
                let text = format!("a{character}b");
                let record = Record {
                    seq: u64::MAX,
                    ts: text.as_str().into(),
                    from: text.as_str().into(),
                    text: text.repeat(20).into(),
                    nonce: has(0).then_some(7),
                    sig: has(1).then(|| text.as_str().into()),
                    nonce_str: has(2).then(|| text.clone()),
                    by: has(3).then_some(Name::SERVER),
                    redacted: has(4),
                };
                let expected = serde_json::to_string(&record).unwrap();
                assert_eq!(both_forms(&record).0, expected);
            }
        }
    }

    #[test]
    fn redaction_keeps_who_and_when() {
        let line = br#"{"seq":2,"ts":"T","from":"k","text":"secret","nonce":7,"sig":"S","nonce_str":"007"}"#;
        let expected = r#"{"seq":2,"ts":"T","from":"k","text":"[removed by the operator]","nonce":7,"redacted":true}"#;
        assert_eq!(
            both_forms(&Record::parse(line).unwrap().redact()).0,
            expected
        );
    }
}
