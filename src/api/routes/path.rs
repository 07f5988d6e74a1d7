//! Which endpoint a path names. Segments stay encoded until each is decoded once, as a parameter.
//!
//! Paths with parameters are matched by hand, since nearly every request has one. A test holds them
//! to the templates of the table.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Endpoint;
use crate::api::documents::Document;
use crate::config::Settings;
use crate::http::{Request, decode_path};
use crate::protocol::request::Access;

const TOKEN_HEADER: &str = "x-stats-token";
/// The longest template, that of a signed note, has this many parameters.
const PARAMETERS_MAX: usize = 6;

/// A path that has been matched.
pub struct Path<'a> {
    pub endpoint: Endpoint,
    pub document: Option<Document>,
    /// Whether an MCP client that has met a 401 looks here for OAuth.
    pub is_oauth_probe: bool,
    parameters: [(&'static str, &'a [u8]); PARAMETERS_MAX],
    parameter_count: usize,
    /// What is left to match. `None` is the end, which differs from an empty last segment.
    rest: Option<&'a [u8]>,
}

impl<'a> Path<'a> {
    /// To a caller without the token, the operator's routes do not exist.
    pub fn of(request: &Request<'a>, settings: &Settings) -> Self {
        let mut path = Self::parse(request.path);
        let has_header = || is_operators(request.header(TOKEN_HEADER), settings);
        let is_hidden = match path.endpoint {
            Endpoint::Stats => !has_header(),
            Endpoint::Metrics => !has_header() && !is_operators(request.bearer_token(), settings),
            _ => false,
        };
        if is_hidden {
            path.endpoint = Endpoint::Unknown;
        }
        path
    }

    pub fn parse(encoded: &'a [u8]) -> Self {
        let mut path = Self {
            endpoint: Endpoint::Unknown,
            document: None,
            is_oauth_probe: false,
            parameters: [("", &[]); PARAMETERS_MAX],
            parameter_count: 0,
            rest: encoded.strip_prefix(b"/"),
        };
        let endpoint = match &*decode_path(path.next().unwrap_or_default()) {
            "r" if !path.is_done() => path.under_room(),
            "kv" if !path.is_done() => path.under_namespace(),
            "take" if !path.is_done() => path.under_take(),
            _ => path.fixed(encoded),
        };
        path.endpoint = endpoint.unwrap_or(Endpoint::Unknown);
        path
    }

    /// The name and the segment of each parameter, in the template's order.
    pub fn parameters(&self) -> &[(&'static str, &'a [u8])] {
        &self.parameters[..self.parameter_count]
    }

    /// What a request needs to be told anything about this path, even that its method is wrong.
    pub fn access(&self) -> Access {
        let routes = self.endpoint.routes();
        let is_open = self.is_oauth_probe
            || self
                .document
                .is_some_and(|document| document.access() == Access::Open)
            || routes.iter().any(|route| route.access() == Access::Open);
        if is_open { Access::Open } else { Access::Free }
    }

    fn under_room(&mut self) -> Option<Endpoint> {
        self.take(&["room"])?;
        if self.is_done() {
            return Some(Endpoint::Room);
        }
        match &*decode_path(self.next()?) {
            "say" if !self.is_done() => {
                self.take(&["nick"])?;
                if self.is_done() {
                    return Some(Endpoint::SayBody);
                }
                self.take_rest("text");
                Some(Endpoint::Say)
            }
            "say-signed" => {
                self.take(&["did", "sig", "nonce"])?;
                self.take_rest("text");
                Some(Endpoint::SaySigned)
            }
            "export" if self.is_done() => Some(Endpoint::Export),
            _ => None,
        }
    }

    fn under_namespace(&mut self) -> Option<Endpoint> {
        self.take(&["ns"])?;
        if self.is_done() {
            return Some(Endpoint::Namespace);
        }
        self.take(&["key"])?;
        if self.is_done() {
            return Some(Endpoint::Note);
        }
        match &*decode_path(self.next()?) {
            "set" if self.is_done() => Some(Endpoint::SetBody),
            "set" => {
                self.take_rest("value");
                Some(Endpoint::Set)
            }
            "set-signed" => {
                self.take(&["did", "sig", "nonce"])?;
                self.take_rest("value");
                Some(Endpoint::SetSigned)
            }
            "delete" if self.is_done() => Some(Endpoint::Delete),
            "delete-signed" => {
                self.take(&["did", "sig", "nonce"])?;
                self.is_done().then_some(Endpoint::DeleteSigned)
            }
            _ => None,
        }
    }

    fn under_take(&mut self) -> Option<Endpoint> {
        self.take(&["ns", "nick"])?;
        self.is_done().then_some(Endpoint::Take)
    }

    fn fixed(&mut self, encoded: &[u8]) -> Option<Endpoint> {
        let path = decode_path(encoded);
        // An encoded slash is part of a segment, and no segment here has one.
        if path.matches('/').count() != memchr::memchr_iter(b'/', encoded).count() {
            return None;
        }
        let path = match path.strip_suffix('/') {
            None | Some("" | "/") => &path,
            Some(without_slash) => without_slash,
        };
        if path.starts_with('/') && !path.contains('{') {
            let endpoint = Endpoint::ALL.iter().find(|it| it.template() == path);
            if endpoint.is_some() {
                return endpoint.copied();
            }
        }
        self.is_oauth_probe = matches!(path, "/register" | "/authorize" | "/token")
            || path.contains("/.well-known/oauth-")
            || path.contains("/.well-known/openid-configuration");
        self.document = Some(Document::at(path)?);
        Some(Endpoint::Document)
    }

    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest?;
        let Some(slash) = rest.iter().position(|byte| *byte == b'/') else {
            self.rest = None;
            return Some(rest);
        };
        self.rest = Some(&rest[slash + 1..]);
        Some(&rest[..slash])
    }

    /// A trailing slash counts for nothing.
    fn is_done(&self) -> bool {
        self.rest.unwrap_or_default().is_empty()
    }

    /// Takes one segment for each of `names`.
    fn take(&mut self, names: &[&'static str]) -> Option<()> {
        for name in names {
            self.parameters[self.parameter_count] = (name, self.next()?);
            self.parameter_count += 1;
        }
        Some(())
    }

    /// Takes all that is left, slashes included.
    fn take_rest(&mut self, name: &'static str) {
        self.parameters[self.parameter_count] = (name, self.rest.take().unwrap_or_default());
        self.parameter_count += 1;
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
                Path::parse(path.as_bytes()).endpoint,
                expected.unwrap_or(Unknown),
                "{path}"
            );
        }
    }

    #[test]
    fn each_template_is_matched_with_its_own_parameters() {
        for endpoint in Endpoint::ALL
            .iter()
            .filter(|it| it.template().starts_with('/'))
        {
            let filled = endpoint.template().replace(['{', '}'], "");
            let path = Path::parse(filled.as_bytes());
            let expected: Vec<_> = endpoint
                .path_parameters()
                .map(|name| (name, name.as_bytes()))
                .collect();
            assert_eq!(
                (path.endpoint, path.parameters()),
                (*endpoint, &expected[..])
            );
        }
    }

    #[test]
    fn text_is_the_rest_of_the_path() {
        let path = Path::parse(b"/r/a/say/b/../c//");
        assert_eq!(path.parameters()[2], ("text", &b"../c//"[..]));
    }
}
