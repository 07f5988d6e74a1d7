//! A complete request, borrowed from the connection's buffer.

use std::borrow::Cow;

use super::Query;
use crate::config::Settings;
use crate::config::limits::HOST_BYTES_MAX;

/// A path that starts with this goes on with a token, and then with the path of a route.
pub(super) const TOKEN_PREFIX: &[u8] = b"/t/";

/// No reply holds a token, so this stands for it in the URLs of a document under a prefix.
pub const TOKEN_PLACEHOLDER: &str = "YOUR_TOKEN";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Post,
    Put,
    Options,
    Other,
}

/// Which of some rare headers a request has. Most have none, and so need no search for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notable {
    pub authorization: bool,
    pub prefer: bool,
    /// One of the headers in which proxies commonly name a client.
    pub proxy: bool,
    /// One of the headers in which a browser says why it sends a request.
    pub browser: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub method: Method,
    /// The path is still percent-encoded, and has lost any `/t/<token>` that stood before it.
    pub path: &'a [u8],
    pub prefix_token: Option<&'a [u8]>,
    pub query: Query<'a>,
    pub body: &'a [u8],
    pub http_1_0: bool,
    pub keep_alive: bool,
    pub notable: Notable,
    /// The authority of an absolute-form target, or else the `Host` header.
    pub(super) host: &'a [u8],
    /// Lines that httparse has accepted, unless the request is refused.
    pub(super) header_lines: &'a [u8],
}

impl<'a> Request<'a> {
    /// Yields the value of each line with this name, in order.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.header_lines
            .split(|byte| *byte == b'\n')
            .filter_map(move |line| {
                let (found, value) = line.split_at_checked(name.len())?;
                let value = value.strip_prefix(b":")?;
                if !found.eq_ignore_ascii_case(name.as_bytes()) {
                    return None;
                }
                Some(value.trim_ascii())
            })
    }

    /// Returns the value of the last line with this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        std::str::from_utf8(self.headers(name).last()?).ok()
    }

    /// Whether a header that lists items, such as `Accept`, has this one, with or without parameters.
    pub fn header_lists(&self, name: &str, item: &str) -> bool {
        let items = self
            .headers(name)
            .flat_map(|line| line.split(|byte| *byte == b','));
        let mut bare_items = items.filter_map(|item| item.split(|byte| *byte == b';').next());
        bare_items.any(|bare| bare.trim_ascii().eq_ignore_ascii_case(item.as_bytes()))
    }

    /// The host and port that the request was sent to.
    pub fn host(&self) -> &'a str {
        str::from_utf8(self.host).unwrap_or_default()
    }

    /// Whether a proxy says that the client reached it over TLS. The first proxy's word comes first.
    pub fn is_forwarded_https(&self) -> bool {
        let schemes = self.header("x-forwarded-proto").unwrap_or_default();
        let first = schemes.split(',').next().unwrap_or_default();
        first.trim().eq_ignore_ascii_case("https")
    }

    /// Returns the credential of an `Authorization: Bearer` header.
    pub fn bearer_token(&self) -> Option<&'a str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        Some(token.trim())
    }

    /// Returns what this instance's URLs start with, for this request's sender.
    pub fn origin<'s>(&self, settings: &'s Settings) -> Option<Cow<'s, str>> {
        let origin = self.origin_without_prefix(settings)?;
        match self.prefix_token {
            Some(_) => Some(format!("{origin}/t/{TOKEN_PLACEHOLDER}").into()),
            None => Some(origin),
        }
    }

    /// The host is a stranger's text, so only a plain one is echoed.
    fn origin_without_prefix<'s>(&self, settings: &'s Settings) -> Option<Cow<'s, str>> {
        if let Some(url) = &settings.public_url {
            return Some(url.into());
        }
        let host = self.host();
        if !is_plain_host(host) {
            return None;
        }
        let scheme = if self.is_forwarded_https() {
            "https"
        } else {
            "http"
        };
        Some(format!("{scheme}://{host}").into())
    }
}

pub(super) fn split_target(target: &[u8]) -> (&[u8], Query<'_>) {
    match memchr::memchr(b'?', target) {
        Some(at) => (&target[..at], Query::new(&target[at + 1..])),
        None => (target, Query::new(&[])),
    }
}

/// Splits `/t/<token>/rest` into the token and `/rest`. Any other path is returned whole.
pub(super) fn split_token_prefix(path: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some(rest) = path.strip_prefix(TOKEN_PREFIX) else {
        return (None, path);
    };
    let (token, path) = rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len()));
    (Some(token), path)
}

/// Splits an authority into its host and its port, which may be empty.
pub fn split_port(authority: &str) -> (&str, &str) {
    match authority.rsplit_once(':') {
        Some((host, port)) if is_port(port) => (host, port),
        _ => (authority, ""),
    }
}

/// Returns whether `authority` is a host name or an IP address, with or without a port.
fn is_plain_host(authority: &str) -> bool {
    let (host, _) = split_port(authority);
    if let Some(rest) = host.strip_prefix('[')
        && let Some(address) = rest.strip_suffix(']')
    {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    (1..=HOST_BYTES_MAX).contains(&host.len()) && host.bytes().all(is_allowed)
}

fn is_port(text: &str) -> bool {
    // `parse` alone would accept a leading plus sign.
    text.bytes().all(|byte| byte.is_ascii_digit()) && text.parse::<u16>().is_ok()
}
