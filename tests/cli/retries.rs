//! What a command does when a reply is lost, or is a refusal that will pass.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use crate::shell::{Shell, stored};
use crate::support::mock::{ClosedPort, FIRST_RELEASE, HANG_UP, Mock, NOTE_WRITTEN};
use crate::support::{Reply, Server};

/// Returns a proxy for the server, which passes the first POST on and loses its reply.
fn losing_one_reply(server: &Server) -> Mock {
    let address = server.address();
    let mut has_lost = false;
    Mock::start(move |request| {
        let mut parts = request.splitn(3, ' ');
        let [method, target, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let length = body.len();
        let mut stream = TcpStream::connect(address).unwrap();
        let relayed = format!(
            "{method} {target} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(relayed.as_bytes()).unwrap();
        let reply = Reply::read(&mut BufReader::new(stream), false).unwrap();
        if method == "POST" && !has_lost {
            has_lost = true;
            return Default::default();
        }
        (format!("{} Relayed", reply.status), reply.text().to_owned())
    })
}

#[test]
fn a_message_whose_reply_is_lost_is_stored_once() {
    let server = Server::start(&[]);
    for room in ["unsigned", "signed"] {
        let proxy = losing_one_reply(&server);
        let mut shell = Shell::at(&proxy.url);
        if room == "signed" {
            shell = shell.signing();
        }
        let receipt = shell.run(&["say", room, "once"]).noting("trying again");
        assert!(
            receipt.starts_with(&format!("ok {room} seq 1 ")),
            "{receipt}"
        );
        assert_eq!(proxy.requests().len(), 2);
        assert_eq!(stored(&server, room, "text"), ["once"]);
    }
}

#[test]
fn a_claim_whose_reply_is_lost_is_not_reported_as_lost_to_another() {
    let server = Server::start(&[]);
    for condition in [&["--if-absent"][..], &["--if", "alice"]] {
        let proxy = losing_one_reply(&server);
        let claim = [&["set", "team/task", "alice"], condition].concat();
        Shell::at(&proxy.url)
            .run(&claim)
            .fails(5, "may have been stored");
        assert_eq!(proxy.requests().len(), 1);
    }
    let proxy = losing_one_reply(&server);
    Shell::at(&proxy.url)
        .run(&["set", "team/task", "done"])
        .noting("trying again");
}

#[test]
fn a_message_that_may_be_stored_is_never_reported_as_refused_or_sent_twice_without_an_id() {
    let without_ids = Mock::scripted("{}", &[HANG_UP]);
    Shell::at(&without_ids.url)
        .run(&["say", "a", "hi"])
        .fails(5, "may have been stored");
    assert_eq!(without_ids.requests().len(), 1);
    let refusing = Mock::scripted(FIRST_RELEASE, &[HANG_UP, ("403 Forbidden", "403 banned\n")]);
    Shell::at(&refusing.url)
        .run(&["say", "a", "hi"])
        .fails(5, "may have been stored");
}

#[test]
fn a_429_is_waited_out() {
    let server = Server::start(&[("CHAT_RATE_WRITE", "15")]);
    while server.get("/kv/a/b/set/c").status == 200 {}
    Shell::of(&server)
        .run(&["say", "a", "patient"])
        .noting("429 rate limited");
    assert_eq!(stored(&server, "a", "text"), ["patient"]);
}

#[test]
fn a_wait_of_hours_is_refused_at_once() {
    let server = Server::start(&[("CHAT_RATE_ROOMS_PER_DAY", "1")]);
    let shell = Shell::of(&server);
    shell.run(&["say", "a", "hi"]).ok();
    let complaint = shell.run(&["say", "b", "hi"]).fails(1, "429 ");
    assert!(!complaint.contains("trying again"), "{complaint}");
}

#[test]
fn a_503_stored_nothing_so_even_a_claim_is_sent_again() {
    let busy = Mock::scripted(
        FIRST_RELEASE,
        &[("503 Busy", "503 busy\n"), ("200 OK", NOTE_WRITTEN)],
    );
    Shell::at(&busy.url)
        .run(&["set", "a/b", "c", "--if-absent"])
        .noting("503 busy");
}

#[test]
fn an_absent_or_foreign_server_is_a_failure() {
    let port = ClosedPort::new();
    Shell::at(&port.url)
        .run(&["say", "a", "hi"])
        .fails(1, "nothing was written");
    let website = Mock::start(|_| ("200 OK".into(), "<h1>Welcome</h1>".into()));
    for command in [&["say", "a", "hi"][..], &["tail", "a"]] {
        Shell::at(&website.url)
            .run(command)
            .fails(1, "Check TECHNOCORE_URL");
    }
}
