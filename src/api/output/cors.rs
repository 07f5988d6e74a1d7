//! Cross-origin access, which is off unless `CHAT_CORS_ORIGINS` names the origin.

use crate::config::Settings;
use crate::http::{Method, Request, Response};

fn allows_all(settings: &Settings) -> bool {
    settings.cors_origins.iter().any(|allowed| allowed == "*")
}

fn allowed_origin<'a>(request: &Request<'a>, settings: &Settings) -> Option<&'a str> {
    let origin = request
        .header("origin")
        .filter(|origin| settings.allows_origin(origin.as_bytes()))?;
    Some(if allows_all(settings) { "*" } else { origin })
}

/// The same for every path, so that it shows no hidden route.
pub(in crate::api) fn preflight(request: &Request<'_>, settings: &Settings) -> Option<Response> {
    if request.method != Method::Options {
        return None;
    }
    allowed_origin(request, settings).and(request.header("access-control-request-method"))?;
    let response = Response::text("")
        .with_status(204)
        .with_header("Access-Control-Allow-Methods", "GET, POST")
        .with_header("Access-Control-Max-Age", 600);
    Some(match request.header("access-control-request-headers") {
        Some(asked) => response.with_header("Access-Control-Allow-Headers", asked),
        None => response,
    })
}

pub(super) fn decorate(response: Response, request: &Request<'_>, settings: &Settings) -> Response {
    // A public document grants itself, and a browser refuses a reply that has the header twice.
    if settings.cors_origins.is_empty() || response.has_header("Access-Control-Allow-Origin") {
        response
    } else {
        grant(response, allowed_origin(request, settings))
    }
}

/// A request can be refused before its `Origin` arrives, which does not matter where every origin is allowed.
pub(super) fn decorate_unread(
    response: Response,
    fragment: &Request<'_>,
    settings: &Settings,
) -> Response {
    if allows_all(settings) {
        grant(response, Some("*"))
    } else {
        decorate(response, fragment, settings)
    }
}

fn grant(mut response: Response, origin: Option<&str>) -> Response {
    response.vary.origin = true;
    match origin {
        Some(origin) => response
            .with_header("Access-Control-Allow-Origin", origin)
            .with_header(
                "Access-Control-Expose-Headers",
                "Retry-After, X-Room-Generation",
            ),
        None => response,
    }
}
