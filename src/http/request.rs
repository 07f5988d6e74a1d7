//! A complete request, borrowed from the connection's buffer.

use std::borrow::Cow;

use super::Query;
use crate::config::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Post,
    Options,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub method: Method,
    /// Still percent-encoded.
    pub path: &'a [u8],
    pub query: Query<'a>,
    pub body: &'a [u8],
    pub http_1_0: bool,
    pub keep_alive: bool,
    /// Whether it carries one of the headers in which proxies commonly name a client.
    pub proxied: bool,
    /// The authority of an absolute-form target, or else the `Host` header.
    pub(super) host: &'a [u8],
    /// Lines that httparse has accepted, unless the request is refused.
    pub(super) header_lines: &'a [u8],
}

impl<'a> Request<'a> {
    /// A request that the server makes of itself on this one's behalf: to the same host, with no headers.
    pub fn derive(&self, method: Method, target: &'a [u8], body: &'a [u8]) -> Self {
        let (path, query) = split_target(target);
        Self {
            method,
            path,
            query,
            body,
            header_lines: &[],
            ..*self
        }
    }

    /// The value of each line with this name, in order.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.header_lines
            .split(|byte| *byte == b'\n')
            .filter_map(move |line| {
                let (found, value) = line.split_at_checked(name.len())?;
                Some(
                    value
                        .strip_prefix(b":")
                        .filter(|_| found.eq_ignore_ascii_case(name.as_bytes()))?
                        .trim_ascii(),
                )
            })
    }

    /// The last line with this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        std::str::from_utf8(self.headers(name).last()?).ok()
    }

    /// What this instance's URLs start with. The host is a stranger's text, so only a plain one is echoed.
    pub fn origin<'s>(&self, settings: &'s Settings) -> Option<Cow<'s, str>> {
        if let Some(url) = &settings.public_url {
            return Some(url.into());
        }
        let host = std::str::from_utf8(self.host)
            .ok()
            .filter(|host| is_plain_host(host))?;
        Some(format!("http://{host}").into())
    }
}

pub(super) fn split_target(target: &[u8]) -> (&[u8], Query<'_>) {
    match memchr::memchr(b'?', target) {
        Some(at) => (&target[..at], Query::new(&target[at + 1..])),
        None => (target, Query::new(&[])),
    }
}

fn is_plain_host(authority: &str) -> bool {
    let is_port =
        |port: &str| port.bytes().all(|byte| byte.is_ascii_digit()) && port.parse::<u16>().is_ok();
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(authority, |(host, _)| host);
    match host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            (1..=253).contains(&host.len())
                && host
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))
        }
    }
}
