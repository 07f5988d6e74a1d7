//! Keeps a web page from acting as the person who has it open.
//!
//! Here a plain GET can write, and a team's server trusts whoever reaches it. But any page can make
//! its visitor's browser fetch a URL, also on loopback. Browsers say when they do, in headers that
//! a page cannot change. A request with a token is trusted, since no other site knows the token.

use std::net::IpAddr;

use crate::config::{Audience, Settings};
use crate::http::{Request, split_port};
use crate::protocol::Refusal;

/// Refuses a domain name that the server does not know as its own. A page whose name has been
/// pointed at this address, which is called DNS rebinding, could otherwise read every reply.
pub fn check_host(request: &Request<'_>, settings: &Settings) -> Result<(), Refusal> {
    if settings.audience != Audience::Team {
        return Ok(());
    }
    let (host, _) = split_port(request.host());
    // Nobody can register a name without a dot, or one that ends in digits as an address does.
    let last_label = host.rsplit('.').next().unwrap_or_default();
    let is_address = last_label.parse::<u8>().is_ok() || host.starts_with('[');
    if is_address || !host.contains('.') || is_loopback(host) {
        return Ok(());
    }
    let own_host = public_authority(settings).map(|authority| split_port(authority).0);
    if own_host.is_some_and(|own| own.eq_ignore_ascii_case(host.trim_end_matches('.'))) {
        return Ok(());
    }
    Err(Refusal::foreign_host())
}

/// Refuses a write that no person asked for.
pub fn check_write(
    request: &Request<'_>,
    has_token: bool,
    settings: &Settings,
) -> Result<(), Refusal> {
    if !request.notable.browser {
        return Ok(());
    }
    let mut purposes = request
        .headers("sec-purpose")
        .chain(request.headers("purpose"));
    if purposes.any(|purpose| {
        String::from_utf8_lossy(purpose)
            .to_lowercase()
            .contains("prefetch")
    }) {
        return Err(Refusal::prefetch());
    }
    if has_token || settings.audience != Audience::Team {
        return Ok(());
    }
    // An image or a link sends no origin, so only `*` can allow one.
    let origin = request.headers("origin").last();
    if settings.allows_origin(origin.unwrap_or_default()) {
        return Ok(());
    }
    let site = request.header("sec-fetch-site").unwrap_or_default();
    let is_other_site = ["cross-site", "same-site"]
        .iter()
        .any(|other| site.eq_ignore_ascii_case(other));
    if is_other_site || origin.is_some_and(|origin| !is_own_origin(origin, request, settings)) {
        return Err(Refusal::cross_site());
    }
    Ok(())
}

fn is_own_origin(origin: &[u8], request: &Request<'_>, settings: &Settings) -> bool {
    let Some(authority) = authority_of(origin) else {
        return false;
    };
    authority.eq_ignore_ascii_case(request.host())
        || public_authority(settings).is_some_and(|own| own.eq_ignore_ascii_case(authority))
        || is_own_loopback_origin(origin, request)
}

/// Whether `origin` and the request's host are both loopback, on one port. No DNS record can make
/// them so, and they may still differ, as `localhost` and `127.0.0.1` do.
pub fn is_own_loopback_origin(origin: &[u8], request: &Request<'_>) -> bool {
    let Some((page_host, page_port)) = authority_of(origin).map(split_port) else {
        return false;
    };
    let (host, port) = split_port(request.host());
    let is_usual = |host| matches!(host, "localhost" | "127.0.0.1" | "[::1]");
    page_port == port && is_usual(page_host) && is_loopback(host)
}

fn is_loopback(host: &str) -> bool {
    let name = host.trim_end_matches('.').to_ascii_lowercase();
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name == "localhost" || name.ends_with(".localhost") || address.is_ok_and(|it| it.is_loopback())
}

fn public_authority(settings: &Settings) -> Option<&str> {
    authority_of(settings.public_url.as_ref()?.as_bytes())
}

/// The host and port of a URL.
fn authority_of(url: &[u8]) -> Option<&str> {
    let (_, rest) = str::from_utf8(url).ok()?.split_once("://")?;
    rest.split('/').next()
}
