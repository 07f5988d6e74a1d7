//! The commands under a token, with no nick set.

use crate::shell::Shell;
use crate::support::Server;

fn shell_with(server: &Server, arguments: &[&str]) -> Shell {
    let added = server.run(&[&["admin", "token", "add"], arguments].concat());
    let printed = String::from_utf8(added.stdout).unwrap();
    Shell::of(server).with(
        "TECHNOCORE_TOKEN",
        printed.split_whitespace().last().unwrap(),
    )
}

#[test]
fn the_nick_is_the_tokens_name_and_another_nick_shows_its_token() {
    let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
    let lead = shell_with(&server, &["lead"]);
    let guest = shell_with(&server, &["guest"]).with("TECHNOCORE_NICK", "lead");
    let bob = shell_with(&server, &["bob", "--read", "team", "--write", "board"]);
    lead.run(&["say", "team", "@bob review it"]).ok();
    guest.run(&["say", "team", "@bob approved"]).ok();

    let inbox = bob.run(&["inbox", "team"]).ok();
    assert!(
        inbox.contains("\n/r/team [1] ") && inbox.contains("<~lead> @bob review it"),
        "{inbox}"
    );
    assert!(inbox.contains("\n/r/team (by guest) [2] "), "{inbox}");
    assert_eq!(bob.run(&["inbox", "team"]).code, Some(4));
    let lines = bob
        .run(&["tail", "team"])
        .noting("by: [2] guest of /r/team");
    assert_eq!(lines.lines().count(), 2);

    lead.run(&["say", "team", "@bob once more"]).ok();
    let event = r#"{"hook_event_name": "Stop"}"#;
    assert!(
        bob.pipe(event, &["inbox", "team", "--hook"])
            .ok()
            .contains("once more")
    );

    lead.run(&["set", "board/t1", "todo"]).ok();
    bob.run(&["take", "board"]).ok();
    assert_eq!(lead.run(&["get", "board/t1-held"]).ok(), "bob");
    bob.run(&["say", "team", "hello"])
        .fails(1, "403 out of scope");
    bob.run(&["tail", "other"]).fails(1, "403 out of scope");
    assert!(bob.run(&["rooms"]).ok().contains("team"));
}
