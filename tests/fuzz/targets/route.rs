//! Routing. A path names the route whose published template it fits, with each parameter in its place, and escaping
//! its characters changes nothing.
#![no_main]

use std::borrow::Cow;

use technocore_chat::api::routes::{Endpoint, Path};
use technocore_chat::http::{Method, Query, decode_path};

libfuzzer_sys::fuzz_target!(|path: &[u8]| {
    let meaning = meaning(path);
    match &meaning {
        Some((Endpoint::Document, _)) => assert!(!decode_path(path).contains("..")),
        Some((endpoint, parameters)) => {
            assert_eq!(fit(endpoint.template(), path).as_ref(), Some(parameters));
            let takes_text =
                endpoint.template().ends_with("{text}") || endpoint.template().ends_with("{value}");
            assert!(
                !takes_text || endpoint.route(Method::Head).is_none(),
                "HEAD would write"
            );
        }
        None => assert!(
            Endpoint::ALL
                .iter()
                .all(|endpoint| fit(endpoint.template(), path).is_none())
        ),
    }

    let segments: Vec<_> = path
        .split(|byte| *byte == b'/')
        .map(|segment| escape(&*decode_path(segment)))
        .collect();
    assert_eq!(self::meaning(segments.join("/").as_bytes()), meaning);

    let pairs: Vec<_> = Query::new(path).pairs().collect();
    let escaped: Vec<_> = pairs
        .iter()
        .map(|(name, value)| format!("{}={}", escape(&**name), escape(value)))
        .collect();
    assert_eq!(
        Query::new(escaped.join("&").as_bytes())
            .pairs()
            .collect::<Vec<_>>(),
        pairs
    );
});

/// The endpoint, and its decoded parameters in the order of its template.
fn meaning(path: &[u8]) -> Option<(Endpoint, Vec<Cow<'_, str>>)> {
    let path = Path::parse(path);
    let parameters = path
        .parameters()
        .iter()
        .map(|(_, segment)| decode_path(segment));
    (path.endpoint != Endpoint::Unknown).then(|| (path.endpoint, parameters.collect()))
}

/// The decoded parameters, if `path` fits `template`.
fn fit<'a>(template: &str, path: &'a [u8]) -> Option<Vec<Cow<'a, str>>> {
    let parts = template.strip_prefix('/')?.split('/');
    let mut rest = Some(path.strip_prefix(b"/")?);
    let mut parameters = Vec::new();
    for part in parts {
        if matches!(part, "{text}" | "{value}") {
            parameters.push(decode_path(rest.unwrap_or_default()));
            return Some(parameters);
        }
        // A slash at the end is ignored, so it does not begin a name. Only a nonce may be empty there.
        let left = rest.filter(|left| !left.is_empty() || part == "{nonce}")?;
        let mut halves = left.splitn(2, |byte| *byte == b'/');
        let segment = decode_path(halves.next()?);
        rest = halves.next();
        if part.starts_with('{') {
            parameters.push(segment);
        } else if segment != part {
            return None;
        }
    }
    rest.unwrap_or_default().is_empty().then_some(parameters)
}

fn escape(text: impl AsRef<[u8]>) -> String {
    let digit = |half: u8| char::from(b"0123456789ABCDEF"[usize::from(half)]);
    text.as_ref()
        .iter()
        .flat_map(|byte| ['%', digit(byte >> 4), digit(byte & 15)])
        .collect()
}
