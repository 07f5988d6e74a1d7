//! Provokes each refusal on every operation that lists it.

use std::fs;

use technocore_chat::config::limits::*;
use technocore_chat::protocol::refusal::Kind;

use crate::support::{Request, Server, Signer, eventually};
use crate::survey::{Call, SIGNER_SEED, start_of, survey, survey_with};

/// One test a kind. The match does not compile while a kind has none.
macro_rules! provocations {
    ($($test:ident: $kind:ident => $provoke:expr,)*) => {
        $(#[test] fn $test() { provoke(Kind::$kind) })*

        fn provoke(kind: Kind) {
            let provoke: fn(Kind) = match kind { $(Kind::$kind => $provoke),* };
            provoke(kind)
        }
    };
}

provocations! {
    two_hosts: BadRequest => |kind| spoiled(kind, |call| call.headers = vec![("Host", "a".into()); 2]),
    delete: WrongMethod => |kind| spoiled(kind, |call| call.method = "DELETE".into()),
    body_never_ends: Timeout => |kind| spoiled(kind, |call| declare_body(call, 5000)),
    body_over_the_limit: BodyTooLarge => |kind| spoiled(kind, |call| declare_body(call, BODY_BYTES_MAX + 1)),
    url_over_the_limit: UriTooLong => |kind| spoiled(kind, |call| call.query = "x".repeat(REQUEST_LINE_BYTES_MAX)),
    too_many_headers: HeadersTooLarge => |kind| {
        spoiled(kind, |call| call.headers = vec![("X", "x".into()); HEADERS_MAX])
    },
    gzip_coding: UnknownCoding => |kind| spoiled(kind, |call| {
        call.headers.push(("Transfer-Encoding", "gzip, chunked".into()));
        call.body = Some(String::new());
    }),
    wrong_token: Unauthorized => |kind| spoiled(kind, |call| call.prefix = "/t/wrong".into()),
    too_many_wrong_tokens: TooManyGuesses => |kind| {
        let server = Server::start(&[("CHAT_RATE_READ", "1")]);
        server.get("/t/wrong/").refused("401 ");
        survey(&server, kind, |call| call.prefix = "/t/wrong".into());
    },
    token_of_another_team: OutOfScope => |kind| {
        let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
        let printed = server.run(&["admin", "token", "add", "blue", "--write", "blue-*"]).stdout;
        let prefix = format!("/t/{}", String::from_utf8(printed).unwrap().split_whitespace().last().unwrap());
        let api = server.get(&format!("{prefix}/openapi.json")).ok().json();
        survey_with(&api, &server, kind, |call| call.prefix = prefix.clone());
    },
    prefetched_write: Prefetch => |kind| spoiled(kind, |call| call.headers.push(("Sec-Purpose", "prefetch".into()))),
    rebound_name: ForeignHost => |kind| in_a_team(kind, ("Host", "other.example")),
    image_on_another_site: CrossSite => |kind| in_a_team(kind, ("Sec-Fetch-Site", "cross-site")),
    unknown_path: NoRoute => unknown_path_is_described,
    no_origin_or_contact: NotConfigured => |kind| spoiled(kind, |call| call.headers.push(("Host", "a!b".into()))),

    capital_letters: BadName => |kind| spoiled(kind, |call| (call.room, call.ns) = ("Room".into(), "Plans".into())),
    blank_text: EmptyText => |kind| spoiled(kind, |call| (call.text, call.value) = (" ".into(), " ".into())),
    long_text: TextTooLong => |kind| spoiled(kind, |call| {
call.text = "x".repeat(MESSAGE_CHARS_MAX + 1);
call.value = "x".repeat(NOTE_CHARS_MAX + 1);
    }),
    cut_off_json: NotJson => |kind| spoiled(kind, |call| call.body = Some("{".into())),
    malformed_parameters: BadField => |kind| spoiled(kind, |call| {
        let search = "q".repeat(SEARCH_CHARS_MAX + 1);
        call.query = format!("id=a+b&if_absent=maybe&r=&rev=new&values=all&ttl=0&q={search}");
    }),
    missing_note: NoNote => |kind| spoiled(kind, |_| ()),
    condition_on_a_missing_note: Conflict => |kind| spoiled(kind, |call| call.if_rev = "5"),

    reserved_path: PathsOverlap => |kind| {
        let server = Server::start(&[]);
        server.get("/kv/plans/rival/set/v").ok();
        survey(&server, kind, |call| call.query = "if_free=1&ttl=60".into());
    },
    plan_in_place_of_cursors: NotCursors => |kind| {
        let server = Server::start(&[]);
        server.get("/kv/team/plan/set/v").ok();
        survey(&server, kind, |call| call.query = "keep=team/plan".into());
    },

    signed_plain_note: NotSignable => |kind| spoiled(kind, |call| call.ns = "plans".into()),
    signature_of_other_text: BadSignature => |kind| {
        spoiled(kind, |call| call.sig = Some(Signer::new(SIGNER_SEED).sign("other")))
    },
    events_and_counters: ServerOnly => |kind| {
        spoiled(kind, |call| (call.room, call.ns) = ("events".into(), "room-nonce".into()))
    },
    unsigned_where_a_key_is_needed: SignatureRequired => |kind| {
        spoiled(kind, |call| {
            call.room = "mb-box".into();
            call.ns = if call.deletes { Signer::new(SIGNER_SEED).did } else { "room-owners".into() };
        })
    },
    message_nonce_too_low: StaleNonce => |kind| after(kind, |room| Signer::new(SIGNER_SEED).say_path(room, 5, "hi")),
    note_nonce_too_low: SpentNonce => nonce_is_spent,
    room_of_another_key: NotAllowed => room_has_another_owner,
    banned_address: Banned => |kind| {
        let server = Server::start(&[]);
        assert!(server.run(&["admin", "ban", "127.0.0.1"]).status.success());
        survey(&server, kind, |call| call.body = Some(" ".repeat(BODY_BYTES_MAX)));
    },

    frozen_room_and_namespace: Frozen => |kind| {
        let server = Server::start(&[]);
        server.get("/kv/plans/task/set/todo").ok();
        survey(&server, kind, |call| {
            for target in [format!("r/{}", call.room), format!("kv/{}", call.ns)] {
                assert!(server.run(&["admin", "freeze", &target, "--force"]).status.success());
            }
        });
    },

    second_copy: Duplicate => |kind| {
        let server = Server::start(&[("CHAT_DUPE_MAX_COPIES", "1"), ("CHAT_DUPE_FILTER_SECONDS", "3600")]);
        survey(&server, kind, |call| drop(server.get(&format!("/r/{}/say/a/a%20line%20of%20some%20length", call.room))));
    },
    no_tokens: RateLimited => |kind| {
        let server = Server::start(&[("CHAT_RATE_READ", "1"), ("CHAT_RATE_WRITE", "1")]);
        server.get("/rooms").ok();
        server.get("/r/a/say/a/hi").ok();
        // To MCP this body is a batch, which costs a read. No other route gets as far as its body.
        survey(&server, kind, |call| call.body = Some("[]".into()));
    },
    no_slot_for_a_stream: NoWaiterSlot => |kind| {
        let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "0")]);
        survey(&server, kind, |call| call.query = "format=sse".into());
    },
    no_new_rooms_today: CreationLimited => |kind| used_up(kind, &[("CHAT_RATE_ROOMS_PER_DAY", "1")], &["/r/a/say/a/hi"]),
    no_free_room: RoomLimit => |kind| used_up(kind, &[("CHAT_MAX_ROOMS", "1")], &["/r/a/say/a/hi"]),
    no_free_note: NoteLimit => |kind| {
        let notes = ["/kv/plans/k/set/todo", "/kv/b/k/set/v", "/kv/c/k/set/v", "/kv/d/k/set/v"];
        used_up(kind, &[("CHAT_MAX_ROOMS", "1"), ("CHAT_MAX_NOTES_TOTAL", "4")], &notes)
    },
    no_free_bytes: StorageFull => rooms_fill_their_budget,

    no_free_memory: Busy => stalled_bodies_fill_the_memory_budget,
    no_free_disk: CannotStore => disk_takes_no_more,
    damaged_data: CannotRead => stored_data_is_damaged,
}

fn spoiled(kind: Kind, spoil: impl Fn(&mut Call)) {
    survey(&Server::start(&[]), kind, spoil);
}

fn in_a_team(kind: Kind, (header, value): (&'static str, &str)) {
    let server = Server::start(&[("CHAT_AUDIENCE", "team")]);
    survey(&server, kind, |call| {
        call.headers.push((header, value.into()))
    });
}

/// Valid calls, each after the write that `earlier` gives for its room.
fn after(kind: Kind, earlier: impl Fn(&str) -> String) {
    let server = Server::start(&[]);
    survey(&server, kind, |call| {
        drop(server.get(&earlier(&call.room)).ok())
    });
}

fn nonce_is_spent(kind: Kind) {
    let server = Server::start(&[]);
    survey(&server, kind, |call| {
        server
            .get(&Signer::new(SIGNER_SEED).claim_path(&call.room, 5))
            .ok();
        call.nonce = 1;
    });
}

fn room_has_another_owner(kind: Kind) {
    let server = Server::start(&[]);
    survey(&server, kind, |call| {
        server
            .get(&Signer::new(SIGNER_SEED + 1).claim_path(&call.room, 0))
            .ok();
        if call.deletes {
            call.ns = "room-owners".into();
        }
    });
}

/// Valid calls, once `earlier` requests have used up what `settings` allow.
fn used_up(kind: Kind, settings: &[(&str, &str)], earlier: &[&str]) {
    let server = Server::start(settings);
    for target in earlier {
        server.get(target).ok();
    }
    survey(&server, kind, |_| ());
}

fn declare_body(call: &mut Call, bytes: usize) {
    call.headers.push(("Content-Length", bytes.to_string()));
}

/// It belongs to no operation.
fn unknown_path_is_described(kind: Kind) {
    let server = Server::start(&[]);
    server.get("/nothing").refused(&start_of(kind));
    assert_eq!(
        server.get("/openapi.json").json()["components"]["responses"]["NoRoute"]["x-refusals"][0],
        start_of(kind)
    );
}

/// Rooms of one message each, since those cannot shrink.
fn rooms_fill_their_budget(kind: Kind) {
    let server = Server::start(&[("CHAT_MAX_TOTAL_ROOM_BYTES", "65536")]);
    let mut rooms = 0..;
    eventually("a new room is refused", || {
        server
            .get(&format!(
                "/r/p-{}/say/a/{}",
                rooms.next().unwrap(),
                "x".repeat(4000)
            ))
            .status
            == 400
    });
    survey(&server, kind, |_| ());
}

fn stalled_bodies_fill_the_memory_budget(kind: Kind) {
    let server = Server::start(&[]);
    let api = server.get("/openapi.json").ok().json();
    let largest = " ".repeat(BODY_BYTES_MAX);
    let probe = Request::get("/healthz").body(&*largest);
    let unfinished = Request::get("/healthz").header("Content-Length", &BODY_BYTES_MAX.to_string());
    let unfinished = unfinished.body(&largest[..BODY_BYTES_MAX * 3 / 4]);
    let mut stalled = Vec::new();
    // Topped up before each call, because a stalled body gives its memory back when it times out.
    survey_with(&api, &server, kind, |call| {
        eventually("the budget is used up", || {
            let full = server.send(&probe).status == 503;
            for _ in 0..if full { 0 } else { 32 } {
                stalled.push(server.connect());
                stalled.last_mut().unwrap().begin(&unfinished);
            }
            full
        });
        call.body = Some(largest.clone());
    });
}

/// With a file where the directory of rooms belongs, no checkpoint can succeed.
fn disk_takes_no_more(kind: Kind) {
    let server = Server::start(&[]);
    server.get("/kv/plans/stored/set/todo").ok();
    let rooms = server.root().join("rooms");
    fs::remove_dir_all(&rooms).unwrap();
    fs::write(&rooms, "").unwrap();
    // Each core learns of it by itself, and these names are spread over all of them.
    let refuses = |room| server.get(&format!("/r/room{room}/say/a/hi")).status == 503;
    eventually("every write is refused", || {
        (0..64).all(refuses) && server.get("/readyz").status == 503
    });
    // A deletion frees space, and so may use the last of it. It gets this refusal only from a disk
    // that hangs, or if it must store a nonce.
    let mut api = server.get("/openapi.json").ok().json();
    api["paths"]["/kv/{ns}/{key}/delete"]
        .as_object_mut()
        .unwrap()
        .remove("get");
    survey_with(&api, &server, kind, |_| ());
    server.get("/kv/plans/stored/delete").ok();
    server.get("/kv/plans/stored").refused("404 ");
}

/// With nothing cached, each call needs a table whose first page is damaged.
fn stored_data_is_damaged(kind: Kind) {
    let mut server = Server::start(&[]);
    server.get("/r/listed/say/a/hi").ok();
    server.stop();
    let catalog = rusqlite::Connection::open(server.root().join("catalog.db")).unwrap();
    let first_pages = ["note_keys", "remembered"].map(|table| {
        let query = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
        catalog.query_row(query, [table], |row| row.get(0)).unwrap()
    });
    drop(catalog);
    server.damage_catalog_pages(|number, _| first_pages.contains(&number));
    server.restart(&[]);
    survey(&server, kind, |_| ());
}
