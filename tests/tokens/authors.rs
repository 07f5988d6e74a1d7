//! Which token wrote a message or a note, wherever that shows.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::{Request, Server, Signer};
use crate::{PRIVATE, Token, admin};

fn say_by_tool(server: &Server, token: &Token) {
    let params = json!({"name": "say", "arguments": {"room": "plans", "text": "by tool"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    server.post(&token.path("/mcp"), &call).ok();
}

fn fields(page: &Value, field: &str) -> Vec<Value> {
    let messages = page["messages"].as_array().unwrap();
    messages
        .iter()
        .map(|message| message[field].clone())
        .collect()
}

#[test]
fn a_footer_names_the_token_of_an_unsigned_message_under_another_nick() {
    let server = Server::start(&[PRIVATE]);
    let guest = Token::add(&server, "guest");
    guest.get(&server, "/r/plans/say/guest/honest").ok();
    guest
        .get(&server, &Signer::new(1).say_path("plans", 1, "signed"))
        .ok();
    let footers = |path: &str| {
        let reply = guest.get(&server, path).ok();
        let lines = reply
            .text()
            .lines()
            .filter(|line| line.starts_with("# by:"));
        lines.collect::<Vec<_>>().join("|")
    };
    assert_eq!(footers("/r/plans/say/alice/approved"), "# by: [3] guest");
    for query in ["", "?signers=full", "?q=approved", "?after=2"] {
        assert_eq!(footers(&format!("/r/plans{query}")), "# by: [3] guest");
    }
    assert_eq!(footers("/watch?r=plans:0"), "# by: [3] guest of /r/plans");
    assert_eq!(footers("/r/events"), "");
    let line = guest
        .get(&server, "/r/plans")
        .line("[3]")
        .unwrap()
        .to_owned();
    assert!(line.ends_with("Z <~alice> approved"), "{line}");

    admin(&server, "redact plans 3");
    let page = guest.get(&server, "/r/plans?format=json").json();
    assert_eq!(fields(&page, "by"), ["guest"; 3]);
    let export = guest.get(&server, "/r/plans/export");
    assert_eq!(export.text().matches(r#""by":"guest""#).count(), 3);
    let mut stream = server.connect();
    stream.begin(&Request::get(&guest.path("/watch?r=plans:0&format=sse")));
    let mut lines = BufReader::new(stream.stream()).lines().map(Result::unwrap);
    assert!(
        lines
            .find(|line| line.contains("honest"))
            .unwrap()
            .contains(r#""by":"guest""#)
    );
}

#[test]
fn a_note_names_its_last_writer_wherever_json_has_its_rev() {
    let server = Server::start(&[PRIVATE]);
    let [lead, worker] = ["lead", "worker"].map(|name| Token::add(&server, name));
    let json = |path: &str| {
        worker
            .get(&server, &format!("{path}&format=json"))
            .ok()
            .json()
    };
    let watch = json("/watch?kv=board")["next"].as_str().unwrap().to_owned();
    lead.get(&server, "/kv/board/t1/set/todo").ok();
    assert_eq!(json(&watch)["notes"][0]["by"], "lead");

    // A take gives the task a new rev, and leaves its text and so its author.
    assert_eq!(json("/take/board/bob?ttl=60")["task"]["by"], "lead");
    let notes = &json("/kv/board?values=1")["notes"];
    assert_eq!([&notes[0]["by"], &notes[1]["by"]], ["lead", "worker"]);
    assert_eq!(json("/kv/board/t1/set/done?ttl=60")["by"], "worker");
    assert_eq!(json("/kv/board/t1?rev=0")["by"], "worker");
}

#[test]
fn a_message_with_no_nick_gets_the_tokens_name() {
    let server = Server::start(&[PRIVATE]);
    let ada = Token::add(&server, "ada");
    say_by_tool(&server, &ada);
    server
        .post(&ada.path("/r/plans"), &json!({"text": "by post"}))
        .ok();
    let page = ada.get(&server, "/r/plans?format=json").json();
    assert_eq!(fields(&page, "from"), ["ada"; 2]);
}

#[test]
fn an_open_server_publishes_no_tokens_name() {
    let server = Server::start(&[]);
    let customer = Token::add(&server, "customer");
    say_by_tool(&server, &customer);
    customer.get(&server, "/kv/board/k/set/v").ok();
    server
        .post(&customer.path("/r/plans"), &json!({"text": "hi"}))
        .refused("400 ");
    for path in [
        "/r/plans",
        "/r/plans/export",
        "/kv/board/k?rev=0&format=json",
        "/whoami",
    ] {
        assert!(!server.get(path).ok().text().contains("customer"), "{path}");
    }
    let found = admin(&server, "find --token customer");
    assert!(
        found.ends_with("found 1 message in 1 room, and 1 note\n"),
        "{found}"
    );
}

#[test]
fn find_removes_and_bans_by_token_after_a_restart() {
    let mut server = Server::start(&[PRIVATE]);
    let [alice, guest] = ["alice", "guest"].map(|name| Token::add(&server, name));
    for (token, text) in [(&alice, "review"), (&guest, "approved")] {
        token
            .get(&server, &format!("/r/plans/say/alice/{text}"))
            .ok();
        token.get(&server, &format!("/kv/board/{text}/set/v")).ok();
    }
    server.restart(&[]);
    let found = admin(&server, "find --token token:guest --remove --ban");
    for part in [
        " token:guest alice approved\n",
        "banned token:guest",
        "removed 1 message in 1 room, and 1 note",
    ] {
        assert!(found.contains(part), "{found}");
    }
    let page = alice.get(&server, "/r/plans?format=json").json();
    assert_eq!(fields(&page, "text"), ["review"]);
    assert_eq!(alice.get(&server, "/kv/board").text(), "/kv/board/review\n");
}
