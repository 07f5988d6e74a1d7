//! Which route a path names. Segments stay encoded until a handler decodes each one once.

use subtle::ConstantTimeEq;

use super::documents::Document;

use crate::config::Settings;
use crate::http::{Method, Request, decode_path};

type Segment<'a> = &'a [u8];

/// `did`, `sig` and `nonce`.
pub type Signed<'a> = [Segment<'a>; 3];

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
    Document(Document),
    /// A route with no parameters in its path, or none at all.
    Fixed(Endpoint),
}

macro_rules! endpoints {
    ($($endpoint:ident = $template:expr, $allow:literal;)*) => {
        /// A route without its parameters: all that metrics and logs may know of a path.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Endpoint { $($endpoint),* }

        impl Endpoint {
            pub const ALL: &[Self] = &[$(Self::$endpoint),*];

            pub fn template(self) -> &'static str {
                match self { $(Self::$endpoint => $template),* }
            }

            pub fn allow(self) -> &'static str {
                match self { $(Self::$endpoint => $allow),* }
            }
        }
    };
}

endpoints! {
    Room = "/r/{room}", "GET, HEAD, POST";
    Say = "/r/{room}/say/{nick}/{text}", "GET";
    SaySigned = "/r/{room}/say-signed/{did}/{sig}/{nonce}/{text}", "GET";
    Export = "/r/{room}/export", "GET, HEAD";
    Namespace = "/kv/{ns}", "GET, HEAD";
    Note = "/kv/{ns}/{key}", "GET, HEAD, POST";
    Set = "/kv/{ns}/{key}/set/{value}", "GET";
    SetSigned = "/kv/{ns}/{key}/set-signed/{did}/{sig}/{nonce}/{value}", "GET";
    Rooms = "/rooms", "GET, HEAD";
    Watch = "/watch", "GET, HEAD";
    Humans = "/humans", "GET, HEAD";
    Mcp = "/mcp", "POST";
    McpCard = "/.well-known/mcp/server-card.json", "GET, HEAD";
    Healthz = "/healthz", "GET, HEAD";
    Readyz = "/readyz", "GET, HEAD";
    Stats = "/stats", "GET, HEAD";
    Metrics = "/metrics", "GET, HEAD";
    Document = "document", "GET, HEAD";
    Unknown = "unknown", "";
}

impl Endpoint {
    pub fn allows(self, method: Method) -> bool {
        match method {
            Method::Get => self.allow().starts_with("GET"),
            Method::Head => self.allow().starts_with("GET, HEAD"),
            Method::Post => self.allow().ends_with("POST"),
            Method::Options | Method::Other => false,
        }
    }
}

/// What is left of a path. `None` is its end, which differs from an empty last segment.
struct Segments<'a>(Option<&'a [u8]>);

impl<'a> Segments<'a> {
    fn next(&mut self) -> Option<Segment<'a>> {
        let rest = self.0?;
        let slash = rest.iter().position(|byte| *byte == b'/');
        self.0 = slash.map(|at| &rest[at + 1..]);
        Some(&rest[..slash.unwrap_or(rest.len())])
    }

    /// A trailing slash counts for nothing.
    fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    fn rest(&self) -> &'a [u8] {
        self.0.unwrap_or_default()
    }

    fn signed(&mut self) -> Option<Signed<'a>> {
        Some([self.next()?, self.next()?, self.next()?])
    }
}

impl<'a> Route<'a> {
    /// To a caller without the token, the operator's routes do not exist.
    pub fn of(request: &Request<'a>, settings: &Settings) -> Self {
        match Self::parse(request.path) {
            Some(Self::Fixed(Endpoint::Stats)) if !has_token(request, settings, false) => None,
            Some(Self::Fixed(Endpoint::Metrics)) if !has_token(request, settings, true) => None,
            route => route,
        }
        .unwrap_or(Self::Fixed(Endpoint::Unknown))
    }

    pub fn parse(path: &'a [u8]) -> Option<Self> {
        let mut segments = Segments(Some(path.strip_prefix(b"/")?));
        match (&*decode_path(segments.next()?), segments.is_done()) {
            ("r", false) => Self::under_room(segments),
            ("kv", false) => Self::under_namespace(segments),
            _ => Self::fixed(path),
        }
    }

    fn under_room(mut segments: Segments<'a>) -> Option<Self> {
        let room = segments.next()?;
        if segments.is_done() {
            return Some(Self::Room { room });
        }
        match &*decode_path(segments.next()?) {
            "say" if !segments.is_done() => Some(Self::Say {
                room,
                nick: segments.next()?,
                text: segments.rest(),
            }),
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
        let signed = match &*decode_path(segments.next()?) {
            "set" => None,
            "set-signed" => Some(segments.signed()?),
            _ => return None,
        };
        Some(Self::Set {
            ns,
            key,
            signed,
            value: segments.rest(),
        })
    }

    fn fixed(encoded: &[u8]) -> Option<Self> {
        let path = decode_path(encoded);
        // An encoded slash is part of a segment, and no segment here has one.
        if path.matches('/').count() != memchr::memchr_iter(b'/', encoded).count() {
            return None;
        }
        let path = path
            .strip_suffix('/')
            .filter(|rest| !matches!(*rest, "" | "/"))
            .unwrap_or(&path);
        let endpoint = Endpoint::ALL
            .iter()
            .find(|endpoint| endpoint.template() == path && !path.contains('{'));
        endpoint
            .map(|endpoint| Self::Fixed(*endpoint))
            .or_else(|| Document::at(path).map(Self::Document))
    }

    pub fn endpoint(&self) -> Endpoint {
        match self {
            Self::Room { .. } => Endpoint::Room,
            Self::Say { .. } => Endpoint::Say,
            Self::SaySigned { .. } => Endpoint::SaySigned,
            Self::Export { .. } => Endpoint::Export,
            Self::Namespace { .. } => Endpoint::Namespace,
            Self::Note { .. } => Endpoint::Note,
            Self::Set { signed: None, .. } => Endpoint::Set,
            Self::Set { .. } => Endpoint::SetSigned,
            Self::Document(_) => Endpoint::Document,
            Self::Fixed(endpoint) => *endpoint,
        }
    }
}

fn has_token(request: &Request<'_>, settings: &Settings, or_bearer: bool) -> bool {
    let Some(token) = &settings.stats_token else {
        return false;
    };
    let authorization = request
        .header("authorization")
        .filter(|_| or_bearer)
        .and_then(|value| value.split_once(' '));
    let bearer = authorization
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, rest)| rest.trim());
    // Comparing digests hides the token's length as well.
    let digest = |text: &str| <sha2::Sha256 as sha2::Digest>::digest(text);
    request
        .header("x-stats-token")
        .into_iter()
        .chain(bearer)
        .any(|given| digest(given)[..].ct_eq(&digest(token)).into())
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
            ("/r/a/say/b", Some(Say)),
            ("/r/a/export/", Some(Export)),
            ("/r/a/say-signed/d/s/1/t", Some(SaySigned)),
            ("/kv/a/", Some(Namespace)),
            ("/kv/a/set", Some(Note)),
            ("/kv/a/b/set/", Some(Set)),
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
