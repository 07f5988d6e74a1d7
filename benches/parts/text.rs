//! What a core does to a request's bytes, and to a message's.

use std::hint::black_box;

use base64::Engine;
use criterion::{Criterion, Throughput};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use technocore_chat::api::routes::Path;
use technocore_chat::config::limits::BODY_BYTES_MAX;
use technocore_chat::http::Parser;
use technocore_chat::protocol::{
    Author, Credentials, Did, Line, Name, Record, SweptText, Timestamp, fold_for_comparison,
};

use crate::TEXT;

const HEAD: &str = "GET /r/lobby?after=41&wait=10 HTTP/1.1\r\nHost: chat.example\r\nUser-Agent: python-httpx/0.28\r\n\
                    Accept: */*\r\nAccept-Encoding: gzip, deflate\r\nX-Forwarded-For: 192.0.2.7\r\n\r\n";

pub fn parse(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("parse");
    let chunks = format!("64\r\n{TEXT}\r\n").repeat(10);
    let chunked = format!(
        "POST /r/lobby HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n"
    );
    for (name, request) in [("head", HEAD), ("chunked", &chunked)] {
        let mut parser = Parser::default();
        let mut buffer = Vec::new();
        group
            .throughput(Throughput::Bytes(request.len() as u64))
            .bench_function(name, |bencher| {
                bencher.iter(|| {
                    buffer.extend_from_slice(request.as_bytes());
                    parser.advance(&mut buffer, BODY_BYTES_MAX).unwrap();
                    black_box(parser.request(&buffer));
                    parser.finish(&mut buffer);
                })
            });
    }
    group
        .throughput(Throughput::Bytes(HEAD.len() as u64))
        .bench_function("baseline: httparse on the head", |bencher| {
            bencher.iter(|| {
                httparse::Request::new(&mut [httparse::EMPTY_HEADER; 48])
                    .parse(black_box(HEAD.as_bytes()))
            })
        });
}

pub fn route(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("route");
    group.throughput(Throughput::Elements(1));
    for (name, path) in [
        ("room", "/r/lobby"),
        ("say", "/r/lobby/say/alice/hello%20bob"),
        ("document", "/skill.md"),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| Path::parse(black_box(path.as_bytes())))
        });
    }
}

pub fn sweep(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sweep");
    for (name, text) in [
        ("ascii", TEXT.to_owned()),
        ("korean", "작업이 끝났습니다\u{200b}\n".repeat(10)),
    ] {
        let swept = SweptText::message(text.as_str().into()).unwrap();
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| SweptText::message(black_box(text.as_str()).into()))
        });
        group.bench_function(format!("fold {name}"), |bencher| {
            bencher.iter(|| fold_for_comparison(black_box(&swept)))
        });
    }
    group.throughput(Throughput::Bytes(TEXT.len() as u64));
    group.bench_function("baseline: copy ascii", |bencher| {
        bencher.iter(|| black_box(TEXT).to_owned())
    });
}

pub fn render(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("render");
    let author = Author::Nick(Name::constant("alice"));
    let text = SweptText::message(TEXT.into()).unwrap();
    let at = Timestamp::now();
    let scratch = &mut Vec::new();
    let line = Line::render(&Record::new(41, at, &author, &text), at, scratch);
    group.throughput(Throughput::Elements(1));
    group.bench_function("new message", |bencher| {
        bencher.iter(|| Line::render(&Record::new(black_box(41), at, &author, &text), at, scratch))
    });
    group.bench_function("stored message", |bencher| {
        bencher.iter(|| Line::parse(black_box(line.json()), scratch))
    });
}

pub fn signature(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("signature");
    let key = SigningKey::from_bytes(&[1; 32]);
    let signed = format!("lobby|1|{TEXT}");
    let public = key.verifying_key().to_bytes();
    let signature = key.sign(signed.as_bytes());
    let did = Did::of(public);
    let encoded = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(signature.to_bytes());
    group.throughput(Throughput::Elements(1));
    group.bench_function("parse and verify", |bencher| {
        let credentials = || Credentials::parse(black_box(did.as_str()), &encoded, "1").unwrap();
        bencher.iter(|| credentials().verify(&signed).unwrap())
    });
    group.bench_function("baseline: verify_strict", |bencher| {
        let key = || VerifyingKey::from_bytes(black_box(&public)).unwrap();
        bencher.iter(|| key().verify_strict(signed.as_bytes(), &signature).unwrap())
    });
}
