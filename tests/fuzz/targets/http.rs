//! HTTP framing. However a stream is cut into reads, it gives the same requests, and each of them ends where a
//! second, naive parser says that it does: a disagreement there is how requests are smuggled past a proxy.
#![no_main]

use technocore_chat::config::limits::{BODY_BYTES_MAX, HEADERS_MAX};
use technocore_chat::http::{ParseStatus, Parser};
use technocore_chat::protocol::refusal::Kind;

#[derive(Debug, PartialEq)]
struct Framed {
    /// Every field, as `Debug` shows it.
    request: String,
    path: Vec<u8>,
    body: Vec<u8>,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((read_bytes, stream)) = input.split_first() else {
        return;
    };
    let whole = frame(stream, stream.len().max(1));
    assert_eq!(whole, frame(stream, usize::from(*read_bytes) + 1));

    let mut rest = stream;
    for framed in &whole.0 {
        let (target, body) =
            take_request(&mut rest).expect("only the server's parser found a request here");
        assert_eq!(framed.body, body);
        assert!(framed.body.len() <= BODY_BYTES_MAX);
        assert!(framed.path.iter().all(|byte| *byte > b' ' && *byte != b'?'));
        if target.starts_with(b"/") {
            assert_eq!(
                Some(&framed.path[..]),
                target.split(|byte| *byte == b'?').next()
            );
        }
    }
    if whole.1.is_none() {
        assert_eq!(
            take_request(&mut rest),
            None,
            "a whole request was neither taken nor refused"
        );
    }
});

/// The requests in `stream`, and the refusal that ends it, if one does.
fn frame(stream: &[u8], read_bytes: usize) -> (Vec<Framed>, Option<Kind>) {
    let mut parser = Parser::default();
    let mut buffer = Vec::new();
    let mut requests = Vec::new();
    let mut continued = false;
    for read in stream.chunks(read_bytes) {
        buffer.extend_from_slice(read);
        loop {
            match parser.advance(&mut buffer, BODY_BYTES_MAX) {
                Err(refusal) => return (requests, Some(refusal.kind())),
                Ok(
                    ParseStatus::NeedsHead
                    | ParseStatus::NeedsBody {
                        send_continue: false,
                    },
                ) => break,
                Ok(ParseStatus::NeedsBody {
                    send_continue: true,
                }) => {
                    assert!(
                        !std::mem::replace(&mut continued, true),
                        "100 Continue was asked for twice"
                    );
                }
                Ok(ParseStatus::Complete) => {
                    let request = parser.request(&buffer);
                    assert!(request.http_1_0 || request.headers("host").count() == 1);
                    let path = request.path.to_vec();
                    let body = request.body.to_vec();
                    requests.push(Framed {
                        request: format!("{request:?}"),
                        path,
                        body,
                    });
                    parser.finish(&mut buffer);
                    continued = false;
                }
            }
        }
    }
    (requests, None)
}

/// The target and body of the request at the start of `rest`, if it is whole and its framing has only one reading.
fn take_request<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Vec<u8>)> {
    let line = std::iter::from_fn(|| take_line(rest)).find(|line| !line.is_empty())?;
    let [_, target, _] = line.split(|byte| *byte == b' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut slots = [httparse::EMPTY_HEADER; HEADERS_MAX];
    let httparse::Status::Complete((used, headers)) =
        httparse::parse_headers(rest, &mut slots).ok()?
    else {
        return None;
    };
    *rest = &rest[used..];
    let items = |name: &str| -> Vec<_> {
        let named = headers
            .iter()
            .filter(|header| header.name.eq_ignore_ascii_case(name));
        named
            .flat_map(|header| header.value.split(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
            .collect()
    };
    let mut lengths: Vec<_> = items("content-length")
        .iter()
        .map(|item| number(item, 10))
        .collect::<Option<_>>()?;
    lengths.dedup();
    let body = match (&lengths[..], &items("transfer-encoding")[..]) {
        ([], []) => Vec::new(),
        ([length], []) => rest.split_off(..*length)?.to_vec(),
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => take_chunks(rest)?,
        _ => return None,
    };
    Some((target, body))
}

fn take_chunks(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = number(
            take_line(rest)?
                .split(|byte| *byte == b';')
                .next()?
                .trim_ascii_end(),
            16,
        )?;
        if size == 0 {
            return std::iter::from_fn(|| take_line(rest))
                .any(<[u8]>::is_empty)
                .then_some(body);
        }
        body.extend_from_slice(rest.split_off(..size)?);
        *rest = rest.strip_prefix(b"\r\n")?;
    }
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let newline = rest.iter().position(|byte| *byte == b'\n')?;
    rest.split_off(..=newline)?.strip_suffix(b"\r\n")
}

fn number(digits: &[u8], radix: u32) -> Option<usize> {
    usize::from_str_radix(
        str::from_utf8(digits)
            .ok()
            .filter(|digits| !digits.starts_with('+'))?,
        radix,
    )
    .ok()
}
