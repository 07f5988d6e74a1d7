//! A streamed reply that cannot go on ends in a reset, so that no client takes a part for the whole.

use std::io::{ErrorKind, Read};

use crate::common::*;
use crate::support::{Client, Request, Server};

/// Returns what arrives before the reset, which must come.
#[track_caller]
fn read_to_reset(client: &Client) -> String {
    let mut received = Vec::new();
    let ending = client.stream().read_to_end(&mut received);
    assert_eq!(
        ending.map_err(|error| error.kind()),
        Err(ErrorKind::ConnectionReset)
    );
    String::from_utf8_lossy(&received).into_owned()
}

#[test]
fn an_open_export_does_not_send_what_is_redacted_meanwhile() {
    let mut server = Server::start(&[NO_FSYNC]);
    server.fill("a", 100, 16_000);
    server.say("a", "the secret");
    server.restart(&[]);
    let source = server.address().ip();
    let mut reader = Client::connect_narrow(source, server.address()).unwrap();
    reader.begin(&Request::get("/r/a/export"));
    assert_eq!(reader.peek_status(), 200);

    assert!(
        server
            .run(&["admin", "redact", "a", "101"])
            .status
            .success()
    );
    assert!(!read_to_reset(&reader).contains("the secret"));
}

#[test]
fn a_listing_that_meets_a_damaged_page_does_not_end_cleanly() {
    let mut server = Server::start(&[NO_FSYNC]);
    let mut writer = server.connect();
    for number in 1000..3200 {
        writer.get(&format!("/kv/n/key-{number}/set/v")).ok();
    }
    drop(writer);
    server.stop();
    server.damage_catalog_pages(|_, page| page.windows(8).any(|bytes| bytes == b"key-3199"));
    server.restart(&[]);

    // HTTP/1.0 has no chunks, so only the way that the connection ends can show the failure.
    let mut reader = server.connect();
    reader.write("GET /kv/n HTTP/1.0\r\n\r\n");
    let received = read_to_reset(&reader);
    assert!(received.starts_with("HTTP/1.1 200 ") && received.contains("/kv/n/key-1000\n"));
}
