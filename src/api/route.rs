//! Which route a path names. Segments stay encoded until a handler decodes each one once.
//!
//! Paths with parameters are matched by hand, since nearly every request has one. A test holds them
//! to the templates of the table.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::documents::Document;

use super::table::Endpoint;
use crate::config::Settings;
use crate::http::{Request, decode_path};
use crate::protocol::{Credentials, Name, Namespace, Refusal};

const TOKEN_HEADER: &str = "x-stats-token";

type Segment<'a> = &'a [u8];

/// Decodes a segment that must be a name. `what` is the word for it in the refusal.
pub(super) fn parse_name(segment: Segment<'_>, what: &str) -> Result<Name, Refusal> {
    // A name needs no escapes, so it seldom has to be decoded.
    if let Some(name) = Name::parse(segment) {
        return Ok(name);
    }
    let decoded = decode_path(segment);
    Name::parse(decoded.as_bytes()).ok_or_else(|| Refusal::bad_name(what))
}

pub(super) fn parse_namespace(segment: Segment<'_>) -> Result<Namespace, Refusal> {
    if let Some(name) = Name::parse(segment) {
        return Ok(name.into());
    }
    let decoded = decode_path(segment);
    match Namespace::parse(decoded.as_bytes()) {
        Some(namespace) => Ok(namespace),
        None if decoded.starts_with("did:") => Err(Refusal::bad_key_namespace()),
        None => Err(Refusal::bad_name("namespace")),
    }
}

/// The segments that sign a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signed<'a> {
    pub did: Segment<'a>,
    pub sig: Segment<'a>,
    pub nonce: Segment<'a>,
}

impl Signed<'_> {
    pub(super) fn credentials(&self) -> Result<Credentials, Refusal> {
        let did = decode_path(self.did);
        let signature = decode_path(self.sig);
        let nonce = decode_path(self.nonce);
        Credentials::parse(&did, &signature, &nonce)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Room {
        room: Segment<'a>,
    },
    Say {
        room: Segment<'a>,
        nick: Segment<'a>,
        text: &'a [u8],
    },
    SayBody {
        room: Segment<'a>,
        nick: Segment<'a>,
    },
    SaySigned {
        room: Segment<'a>,
        signed: Signed<'a>,
        text: &'a [u8],
    },
    Export {
        room: Segment<'a>,
    },
    Namespace {
        ns: Segment<'a>,
    },
    Note {
        ns: Segment<'a>,
        key: Segment<'a>,
    },
    Set {
        ns: Segment<'a>,
        key: Segment<'a>,
        signed: Option<Signed<'a>>,
        value: &'a [u8],
    },
    SetBody {
        ns: Segment<'a>,
        key: Segment<'a>,
    },
    Delete {
        ns: Segment<'a>,
        key: Segment<'a>,
        signed: Option<Signed<'a>>,
    },
    Document(Document),
    /// A route with no parameters in its path, or none at all.
    Fixed(Endpoint),
}

/// What is left of a path. `None` is its end, which differs from an empty last segment.
struct Segments<'a>(Option<&'a [u8]>);

impl<'a> Segments<'a> {
    fn next(&mut self) -> Option<Segment<'a>> {
        let rest = self.0?;
        let Some(slash) = rest.iter().position(|byte| *byte == b'/') else {
            self.0 = None;
            return Some(rest);
        };
        self.0 = Some(&rest[slash + 1..]);
        Some(&rest[..slash])
    }

    /// A trailing slash counts for nothing.
    fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    fn rest(&self) -> &'a [u8] {
        self.0.unwrap_or_default()
    }

    fn signed(&mut self) -> Option<Signed<'a>> {
        Some(Signed {
            did: self.next()?,
            sig: self.next()?,
            nonce: self.next()?,
        })
    }
}

impl<'a> Route<'a> {
    /// To a caller without the token, the operator's routes do not exist.
    pub fn of(request: &Request<'a>, settings: &Settings) -> Self {
        let unknown = Self::Fixed(Endpoint::Unknown);
        let route = Self::parse(request.path).unwrap_or(unknown);
        let is_hidden = match route {
            Self::Fixed(Endpoint::Stats) => !is_operators(request.header(TOKEN_HEADER), settings),
            Self::Fixed(Endpoint::Metrics) => {
                !is_operators(request.header(TOKEN_HEADER), settings)
                    && !is_operators(request.bearer_token(), settings)
            }
            _ => false,
        };
        if is_hidden { unknown } else { route }
    }

    pub fn parse(path: &'a [u8]) -> Option<Self> {
        let mut segments = Segments(Some(path.strip_prefix(b"/")?));
        match &*decode_path(segments.next()?) {
            "r" if !segments.is_done() => Self::under_room(segments),
            "kv" if !segments.is_done() => Self::under_namespace(segments),
            _ => Self::fixed(path),
        }
    }

    fn under_room(mut segments: Segments<'a>) -> Option<Self> {
        let room = segments.next()?;
        if segments.is_done() {
            return Some(Self::Room { room });
        }
        match &*decode_path(segments.next()?) {
            "say" if !segments.is_done() => {
                let nick = segments.next()?;
                match segments.rest() {
                    b"" => Some(Self::SayBody { room, nick }),
                    text => Some(Self::Say { room, nick, text }),
                }
            }
            "say-signed" => Some(Self::SaySigned {
                room,
                signed: segments.signed()?,
                text: segments.rest(),
            }),
            "export" if segments.is_done() => Some(Self::Export { room }),
            _ => None,
        }
    }

    fn under_namespace(mut segments: Segments<'a>) -> Option<Self> {
        let ns = segments.next()?;
        if segments.is_done() {
            return Some(Self::Namespace { ns });
        }
        let key = segments.next()?;
        if segments.is_done() {
            return Some(Self::Note { ns, key });
        }
        let action = decode_path(segments.next()?);
        let signed = match &*action {
            "set" | "delete" => None,
            "set-signed" | "delete-signed" => Some(segments.signed()?),
            _ => return None,
        };
        match (&*action, segments.rest()) {
            ("set", b"") => Some(Self::SetBody { ns, key }),
            ("set" | "set-signed", value) => Some(Self::Set {
                ns,
                key,
                signed,
                value,
            }),
            (_, b"") => Some(Self::Delete { ns, key, signed }),
            _ => None,
        }
    }

    fn fixed(encoded: &[u8]) -> Option<Self> {
        let path = decode_path(encoded);
        // An encoded slash is part of a segment, and no segment here has one.
        if path.matches('/').count() != memchr::memchr_iter(b'/', encoded).count() {
            return None;
        }
        let path = match path.strip_suffix('/') {
            None | Some("" | "/") => &path,
            Some(without_slash) => without_slash,
        };
        for endpoint in Endpoint::ALL {
            if endpoint.template() == path && !path.contains('{') {
                return Some(Self::Fixed(*endpoint));
            }
        }
        Document::at(path).map(Self::Document)
    }

    /// Whether the path holds a signature.
    pub fn is_signed(&self) -> bool {
        match self {
            Self::SaySigned { .. } => true,
            Self::Set { signed, .. } | Self::Delete { signed, .. } => signed.is_some(),
            _ => false,
        }
    }

    pub fn endpoint(&self) -> Endpoint {
        match self {
            Self::Room { .. } => Endpoint::Room,
            Self::Say { .. } => Endpoint::Say,
            Self::SayBody { .. } => Endpoint::SayBody,
            Self::SaySigned { .. } => Endpoint::SaySigned,
            Self::Export { .. } => Endpoint::Export,
            Self::Namespace { .. } => Endpoint::Namespace,
            Self::Note { .. } => Endpoint::Note,
            Self::Set { signed: None, .. } => Endpoint::Set,
            Self::Set { .. } => Endpoint::SetSigned,
            Self::SetBody { .. } => Endpoint::SetBody,
            Self::Delete { signed: None, .. } => Endpoint::Delete,
            Self::Delete { .. } => Endpoint::DeleteSigned,
            Self::Document(_) => Endpoint::Document,
            Self::Fixed(endpoint) => *endpoint,
        }
    }
}

/// Whether `given` is the operator's token.
fn is_operators(given: Option<&str>, settings: &Settings) -> bool {
    let (Some(given), Some(token)) = (given, &settings.stats_token) else {
        return false;
    };
    // Comparing digests hides the token's length as well as its bytes.
    Sha256::digest(given)[..]
        .ct_eq(&Sha256::digest(token))
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_endpoints() {
        use Endpoint::*;
        for (path, expected) in [
            ("/r/a", Some(Room)),
            ("/%72/a/", Some(Room)),
            ("/r/a/say/b/c", Some(Say)),
            ("/r/a/say/b", Some(SayBody)),
            ("/r/a/export/", Some(Export)),
            ("/r/a/say-signed/d/s/1/t", Some(SaySigned)),
            ("/kv/a/", Some(Namespace)),
            ("/kv/a/set", Some(Note)),
            ("/kv/a/b/set/", Some(SetBody)),
            ("/kv/a/b/set//", Some(Set)),
            ("/kv/a/b/delete/", Some(Delete)),
            ("/kv/a/b/delete/x", None),
            ("/kv/a/b/delete-signed/d/s/1/x", None),
            ("/kv/a/b/set-signed/d/s/1/v", Some(SetSigned)),
            ("/rooms/", Some(Rooms)),
            ("/", Some(Document)),
            ("/r/", None),
            ("/r/a//", None),
            ("/r/a/say/", None),
            ("/r/a/say-signed/d/s", None),
            ("/r/a/export/x", None),
            ("/r%2Fa", None),
            ("/.well-known%2Fagent.json", None),
            ("//", None),
            ("*", None),
        ] {
            assert_eq!(
                Route::parse(path.as_bytes()).map(|route| route.endpoint()),
                expected,
                "{path}"
            );
        }
    }

    #[test]
    fn text_is_the_rest_of_the_path() {
        assert_eq!(
            Route::parse(b"/r/a/say/b/../c//"),
            Some(Route::Say {
                room: b"a",
                nick: b"b",
                text: b"../c//"
            })
        );
    }
}
