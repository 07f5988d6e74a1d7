//! `say` and `keygen`, and the variables that say who is speaking.

use crate::shell::{SEED, Shell, stored};
use crate::support::mock::Mock;
use crate::support::{Server, Signer};

#[test]
fn it_posts_an_argument_or_standard_input() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server).with("TECHNOCORE_NICK", "ci");
    assert!(
        shell
            .run(&["say", "a", "50% a/b?c=d 🦀"])
            .ok()
            .starts_with("ok a seq 1 ")
    );
    shell.run(&["say", "/r/a", "- item"]).ok();
    assert_eq!(
        shell.pipe("\u{feff}echoed\r\n", &["say", "a", "-"]).stderr,
        ""
    );
    shell
        .pipe("two\nlines", &["say", "a", "-"])
        .noting("line breaks became spaces");
    assert_eq!(
        stored(&server, "a", "text"),
        ["50% a/b?c=d 🦀", "- item", "echoed", "two lines"]
    );
    assert_eq!(stored(&server, "a", "from"), ["ci"; 4]);
}

#[test]
fn bad_input_is_named_and_stores_nothing() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    shell
        .run(&["say", "Lobby", "hi"])
        .fails(2, "a room's name is");
    shell
        .run(&["say", "a", "two", "words"])
        .fails(2, "unexpected argument");
    shell.run(&["say", "a", "-"]).fails(1, "400 empty text");
    shell
        .run(&["say", "a", &"x".repeat(4097)])
        .fails(1, "400 text too long");
    shell
        .pipe(b"caf\xe9", &["say", "a", "-"])
        .fails(1, "must be UTF-8");
    shell
        .pipe(vec![b'x'; (1 << 20) + 1], &["say", "a", "-"])
        .fails(1, "longer than any message");
    shell
        .run(&["say", "mb-a", "hi"])
        .fails(1, "403 signature required");
    assert_eq!(server.get("/rooms?format=json").json()["total"], 0);
}

#[test]
fn a_new_key_signs_as_the_did_that_came_with_it() {
    let server = Server::start(&[]);
    let mut shell = Shell::of(&server);
    let variables = shell.run(&["keygen"]).ok();
    assert_ne!(variables, shell.run(&["keygen"]).ok());
    for line in variables.lines() {
        let (name, value) = line.split_once('=').unwrap();
        shell = shell.with(name, value);
    }
    shell.run(&["say", "mb-a", "hello"]).ok();
    let did = &stored(&server, "mb-a", "from")[0];
    assert!(variables.ends_with(&format!("\nTECHNOCORE_DID={did}\n")));
}

#[test]
fn ten_signed_at_once_all_land_even_behind_a_nonce_from_the_future() {
    // The limits are the defaults, so the tries that lose a race must fit the write budget too.
    for earlier_nonce in [1, 1_800_000_000_000_000_000_u64] {
        let server = Server::stock(&[]);
        let signer = Signer::new(1);
        server
            .get(&signer.say_path("a", earlier_nonce, "first"))
            .ok();
        let shell = Shell::of(&server).signing();
        let texts: Vec<_> = (0..10).map(|n| format!("job {n}")).collect();
        let running: Vec<_> = texts
            .iter()
            .map(|text| shell.start(&["say", "a", text]))
            .collect();
        for command in running {
            command.finish().ok();
        }
        let mut landed = stored(&server, "a", "text").split_off(1);
        landed.sort();
        assert_eq!(landed, texts);
        assert_eq!(stored(&server, "a", "from"), [signer.did.as_str(); 11]);
    }
}

#[test]
fn a_token_works_in_the_variable_or_in_the_url_and_is_never_printed() {
    let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
    let added = String::from_utf8(server.run(&["admin", "token", "add", "ci"]).stdout).unwrap();
    let token = added.split_whitespace().last().unwrap();
    let shells = [
        Shell::of(&server).with("TECHNOCORE_TOKEN", token),
        Shell::at(&format!("{}/t/{token}", server.url())),
    ];
    let mut followers = Vec::new();
    for (shell, room) in shells.iter().zip(["a", "b"]) {
        let follower = shell.start(&["tail", room, "--follow", "--after", "0"]);
        shell.run(&["say", room, "inside"]).ok();
        follower.await_output("> inside\n");
        followers.push(follower);
    }
    Shell::of(&server)
        .run(&["tail", "a"])
        .fails(1, "TECHNOCORE_TOKEN");

    assert!(
        server
            .run(&["admin", "token", "remove", "ci"])
            .status
            .success()
    );
    for follower in followers {
        let ended = follower.finish();
        assert_eq!(ended.code, Some(1));
        assert!(
            ended.stderr.contains("401 ") && !ended.stderr.contains(token),
            "{ended:?}"
        );
    }
    let echo = Mock::start(|request| ("404 Not Found".into(), format!("no page for {request}")));
    let complaint = Shell::at(&format!("{}/t/{token}", echo.url))
        .run(&["tail", "a"])
        .fails(1, "/t/<token>/r/a");
    assert!(!complaint.contains(token), "{complaint}");
}

#[test]
fn a_server_without_ack_gets_the_same_receipt_printed() {
    let posted = r#"{"seq":7,"ts":"T","from":"c","text":"hi"}"#;
    let view = format!(
        r#"{{"room":"a","count":1,"first_seq":7,"last_seq":7,"messages":[{posted}],"posted":{posted}}}"#
    );
    let original = Mock::scripted("{}", &[("200 OK", view.leak())]);
    let shell = Shell::at(&original.url).with("TECHNOCORE_NICK", "c");
    assert_eq!(shell.run(&["say", "a", "hi"]).ok(), "ok a seq 7 T\n");
    assert_eq!(
        original.requests(),
        [r#"POST /r/a?format=json {"from":"c","text":"hi"}"#]
    );
}

#[test]
fn a_key_that_is_empty_or_wrapped_is_an_error_that_says_so() {
    let server = Server::start(&[]);
    for (key, cause) in [
        (String::new(), "is empty"),
        (format!("\u{feff}{SEED}"), "byte-order mark"),
        (format!("\"{SEED}\""), "quotation marks"),
    ] {
        let shell = Shell::of(&server).with("TECHNOCORE_SIGNING_KEY", &key);
        assert!(
            !shell
                .run(&["say", "a", "hi"])
                .fails(1, cause)
                .contains(SEED)
        );
    }
    assert_eq!(server.get("/rooms?format=json").json()["total"], 0);
}

#[test]
fn a_rerun_with_the_same_id_posts_once_with_a_nick_a_key_or_neither() {
    let server = Server::start(&[]);
    for (room, shell) in [
        ("nick", Shell::of(&server).with("TECHNOCORE_NICK", "ci")),
        ("key", Shell::of(&server).signing()),
        ("neither", Shell::of(&server)),
    ] {
        let first = shell.run(&["say", room, "green", "--id", "run:41"]).ok();
        let rerun = shell.run(&["say", room, "green", "--id", "run:41"]);
        assert_eq!(rerun.noting("already stored"), first);
        shell.run(&["say", room, "green", "--id", "run:42"]).ok();
        assert_eq!(stored(&server, room, "text"), ["green", "green"]);
    }
}
