use super::*;
use crate::config::Settings;
use crate::config::limits::BODY_BYTES_MAX;

/// What a connection would make of these pieces: a line for each request, then a refusal's status
/// if there is one.
fn outcome<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let mut parser = Parser::default();
    let mut buffer = Vec::new();
    let mut seen = Vec::new();
    for piece in pieces {
        buffer.extend_from_slice(piece);
        loop {
            match parser.advance(&mut buffer, BODY_BYTES_MAX) {
                Ok(ParseStatus::Complete) => {
                    let request = parser.request(&buffer);
                    let path = decode_path(request.path);
                    let body = String::from_utf8_lossy(request.body);
                    let ending = if request.keep_alive { "" } else { " close" };
                    seen.push(format!("{:?} {path} [{body}]{ending}", request.method));
                    parser.finish(&mut buffer);
                }
                Ok(_) => break,
                Err(refusal) => {
                    seen.push(refusal.kind().status().to_string());
                    return seen;
                }
            }
        }
    }
    seen
}

fn post(headers: &str, body: &str) -> Vec<u8> {
    format!("POST /p HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n{body}").into_bytes()
}

fn cases() -> Vec<(Vec<u8>, &'static [&'static str])> {
    let chunked = |body| post("Transfer-Encoding: chunked", body);
    vec![
        (b"GET /a HTTP/1.1\r\nHost: x\r\n\r\n".into(), &["Get /a []"]),
        (
            b"\r\nHEAD /a HTTP/1.0\r\n\r\n".into(),
            &["Head /a [] close"],
        ),
        (
            b"GET /a HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n".into(),
            &["Get /a []"],
        ),
        (
            b"GET /a HTTP/1.1\r\nHost: x\r\nConnection: te, Close\r\n\r\n".into(),
            &["Get /a [] close"],
        ),
        (
            b"GET HTTP://h:1?q HTTP/1.1\r\nHost: x\r\n\r\n".into(),
            &["Get / []"],
        ),
        (
            b"PUT http://h/\xc3\xa9\xff%41%4 HTTP/1.1\r\nHost: x\r\n\r\n".into(),
            &["Put /é\u{fffd}A%4 []"],
        ),
        (
            post("Content-Length: 2, 2", "hiGET /b HTTP/1.0\r\n\r\n"),
            &["Post /p [hi]", "Get /b [] close"],
        ),
        (
            chunked("2;a=b\r\nhi\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n"),
            &["Post /p [hi0123456789]"],
        ),
        (b"GET /a HTTP/1.1\r\n\r\n".into(), &["400"]),
        (b"GET /a HTTP/1.1\nHost: x\n\n".into(), &["400"]),
        (b"GET /a b HTTP/1.1\r\nHost: x\r\n\r\n".into(), &["400"]),
        (b"GET /a HTTP/2.0\r\nHost: x\r\n\r\n".into(), &["400"]),
        (b"GET HTTP/1.1\r\nHost: x\r\n\r\n".into(), &["400"]),
        (
            b"POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n".into(),
            &["400"],
        ),
        (post("Host: y", ""), &["400"]),
        (post("A: b\r\n folded", ""), &["400"]),
        (post("Content-Length : 0", ""), &["400"]),
        (post("Content-Length: +5", ""), &["400"]),
        (post("Content-Length: ", ""), &["400"]),
        (post("Content-Length: 5\r\nContent-Length: 6", ""), &["400"]),
        (
            post("Content-Length: 0\r\nTransfer-Encoding: chunked", ""),
            &["400"],
        ),
        (post("Content-Length: 262145", ""), &["413"]),
        (
            post("Content-Length: 99999999999999999999999", ""),
            &["413"],
        ),
        (post("Transfer-Encoding: gzip, chunked", ""), &["501"]),
        (post("Transfer-Encoding: gzip", ""), &["400"]),
        (post("Transfer-Encoding: chunked, gzip", ""), &["400"]),
        (b"GET /a HTTP/1.1\r\nHost: a@b\r\n\r\n".into(), &["400"]),
        (b"GET /a HTTP/1.1\r\nHost: a/b\r\n\r\n".into(), &["400"]),
        (b"GET /a HTTP/1.0\r\nHost: a b\r\n\r\n".into(), &["400"]),
        (
            b"GET /a HTTP/1.1\r\nHost: [::1]:80\r\n\r\n".into(),
            &["Get /a []"],
        ),
        (b"GET /a HTTP/1.1\r\nHost:\r\n\r\n".into(), &["Get /a []"]),
        (b"GET /a HTTP/1.2\r\nHost: x\r\n\r\n".into(), &["Get /a []"]),
        (b"GET /a HTTP/1.2\r\n\r\n".into(), &["400"]),
        (b"GET /a HTTP/1.10\r\nHost: x\r\n\r\n".into(), &["400"]),
        (
            post(
                "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
                "",
            ),
            &["501"],
        ),
        (post(&["A: b"; 47].join("\r\n"), ""), &["Post /p []"]),
        (post(&["A: b"; 48].join("\r\n"), ""), &["431"]),
        (chunked("0x2\r\nhi\r\n"), &["400"]),
        (chunked(" 2\r\nhi\r\n"), &["400"]),
        (chunked("\r\n"), &["400"]),
        (chunked("2\nhi\r\n"), &["400"]),
        (chunked("2\r\nhi!\r\n"), &["400"]),
        (chunked("0\r\nGET /smuggled HTTP/1.1\r\n\r\n"), &["400"]),
        (chunked("40001\r\n"), &["413"]),
        (chunked("fffffffffffffffff\r\n"), &["413"]),
    ]
}

#[test]
fn each_case_parses_the_same_split_at_any_byte() {
    for (input, expected) in cases() {
        for at in 0..=input.len() {
            assert_eq!(
                outcome([&input[..at], &input[at..]]),
                expected,
                "{} at {at}",
                input.escape_ascii()
            );
        }
        assert_eq!(outcome(input.chunks(1)), expected);
    }
}

#[test]
fn mutated_pipelines_parse_the_same_in_any_pieces() {
    let cases = cases();
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input: Vec<u8> = (0..4)
            .flat_map(|n| cases[random.usize(..if n < 3 { 8 } else { 35 })].0.clone())
            .collect();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..input.len());
            input[at] = *random.choice(b"\r\n :0aF\0").unwrap();
        }
        assert_eq!(
            outcome(input.chunks(random.usize(1..90))),
            outcome([&input[..]]),
            "seed {seed}"
        );
    }
}

#[test]
fn size_limits_are_exact() {
    let line = |bytes: usize| {
        format!(
            "GET /{} HTTP/1.0\r\n\r\n",
            "x".repeat(bytes - "GET / HTTP/1.0".len())
        )
    };
    let headers = |bytes: usize| {
        format!(
            "GET / HTTP/1.0\r\nA: {}\r\n\r\n",
            "x".repeat(bytes - "A: \r\n".len())
        )
    };
    for (input, start) in [
        (line(131_072), "Get"),
        (line(131_073), "414"),
        (headers(8192), "Get"),
        (headers(8193), "431"),
    ] {
        assert!(
            outcome(input.as_bytes().chunks(1000))[0].starts_with(start),
            "{} bytes",
            input.len()
        );
    }
}

#[test]
fn continue_is_asked_for_once() {
    let mut parser = Parser::default();
    let mut buffer = post("Expect: 100-Continue\r\nContent-Length: 1", "");
    assert_eq!(
        parser.advance(&mut buffer, BODY_BYTES_MAX),
        Ok(ParseStatus::NeedsBody {
            send_continue: true
        })
    );
    assert_eq!(
        parser.advance(&mut buffer, BODY_BYTES_MAX),
        Ok(ParseStatus::NeedsBody {
            send_continue: false
        })
    );
}

#[test]
fn only_a_plain_host_becomes_the_origin() {
    let settings = Settings::from_variables([("", ""); 0]).unwrap();
    for (host, plain) in [
        ("a.example:80", true),
        ("[::1]:80", true),
        ("a&b", false),
        ("a:b", false),
        ("", false),
    ] {
        let mut parser = Parser::default();
        let mut buffer = format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n").into();
        parser.advance(&mut buffer, BODY_BYTES_MAX).unwrap();
        assert_eq!(
            parser.request(&buffer).origin(&settings),
            plain.then(|| format!("http://{host}").into())
        );
    }
}

#[test]
fn a_query_decodes_plus_and_escapes_once() {
    let pairs: Vec<_> = Query::new(b"a=1+2%2B%2541&&b&c==")
        .pairs()
        .map(|(name, value)| (name, String::from_utf8(value.into()).unwrap()))
        .collect();
    assert_eq!(
        pairs,
        [
            ("a".into(), "1 2+%41".into()),
            ("b".into(), "".into()),
            ("c".into(), "=".into())
        ]
    );
}

#[test]
fn spare_line_breaks_begin_no_request() {
    for (rest, begun) in [
        ("", false),
        ("\r", false),
        ("\r\n\r\n\r\n", false),
        ("\r\nG", true),
        ("GET /\r\n", true),
    ] {
        let mut parser = Parser::default();
        let mut buffer = post("Content-Length: 0", rest);
        assert_eq!(
            parser.advance(&mut buffer, BODY_BYTES_MAX),
            Ok(ParseStatus::Complete)
        );
        assert_eq!(parser.bytes_behind(&buffer), rest.len());
        parser.finish(&mut buffer);
        assert_eq!(
            parser.advance(&mut buffer, BODY_BYTES_MAX),
            Ok(ParseStatus::NeedsHead)
        );
        assert_eq!(parser.has_begun(&buffer), begun, "{rest:?}");
    }
}
