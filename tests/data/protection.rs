//! A forgotten setting neither opens the data nor deletes any of it.

use crate::folder::{Chat, Folder, Outcome};
use crate::format_two;
use crate::sample::kept;
use crate::support::{self, Server, Settings};

const TEAM: (&str, &str) = ("CHAT_AUDIENCE", "team");
const PUBLIC: (&str, &str) = ("CHAT_AUDIENCE", "public");

fn serve(data: &Folder, settings: Settings) -> Server {
    Server::start(&[&[("CHAT_ROOT", data.text())], settings].concat())
}

#[track_caller]
fn assert_will_not_start(data: &Folder, settings: Settings, advice: &str) {
    support::run(data.root(), &[], settings).failed(advice);
}

#[test]
fn private_data_stays_private_in_a_backup_a_restore_and_a_repair() {
    let data = Folder::new();
    data.serve().next("lobby");
    let mut server = serve(&data, &[("CHAT_REQUIRE_TOKEN", "1")]);
    let backup = Folder::new();
    server.run(&["backup", backup.text()]).succeeded();
    server.kill();
    let restored = Folder::new();
    restored.run(&["restore", backup.text()]).succeeded();
    let repaired = Folder::copy_of(backup.root());
    repaired.overwrite("rooms/slab", "events.", "damage");
    repaired.run(&["verify", "--repair"]).succeeded();

    for copy in [&data, &backup, &restored, &repaired] {
        let advice = "CHAT_REQUIRE_TOKEN=1 to keep it private, or CHAT_REQUIRE_TOKEN=0";
        assert_will_not_start(copy, &[], advice);
        let opened = serve(copy, &[("CHAT_REQUIRE_TOKEN", "0")]);
        assert_eq!(opened.messages("lobby"), ["1 next"]);
    }
    // What was opened on purpose stays open.
    assert_eq!(data.serve().messages("lobby"), ["1 next"]);
}

#[test]
fn a_teams_data_is_not_reaped_or_trimmed_by_the_public_defaults() {
    let data = Folder::new();
    let mut server = serve(&data, &[TEAM]);
    server.next("lobby");
    server.kill();
    let contents = || {
        let mut files = data.files();
        files.retain(|path, _| path.starts_with("journal/") || path.starts_with("rooms/"));
        files
    };
    let before = contents();

    // The audience is given in the first case, and follows from a setting in the second.
    let behind_proxy = [
        ("CHAT_AUDIENCE", ""),
        ("CHAT_CLIENT_IP_HEADER", "x-real-ip"),
    ];
    for settings in [&[PUBLIC][..], &behind_proxy] {
        let keeping =
            "set CHAT_IDLE_SECONDS=0 CHAT_STILLBORN_SECONDS=0 CHAT_ROOM_RING_BYTES=268435456";
        assert_will_not_start(&data, settings, keeping);
        let changing = "or CHAT_IDLE_SECONDS=604800 CHAT_STILLBORN_SECONDS=86400 \
                        CHAT_ROOM_RING_BYTES=10485760 CHAT_MAX_TOTAL_ROOM_BYTES=5368709120 to change";
        assert_will_not_start(&data, settings, changing);
    }
    assert!(contents() == before);

    let given = [
        PUBLIC,
        ("CHAT_IDLE_SECONDS", "604800"),
        ("CHAT_STILLBORN_SECONDS", "86400"),
        ("CHAT_ROOM_RING_BYTES", "10485760"),
        ("CHAT_MAX_TOTAL_ROOM_BYTES", "5368709120"),
    ];
    serve(&data, &given).kill();
    assert_eq!(serve(&data, &[PUBLIC]).messages("lobby"), ["1 next"]);
}

#[test]
fn data_with_no_record_opens_whole_for_either_audience() {
    for audience in [TEAM, PUBLIC] {
        let data = Folder::copy_of(&kept(2));
        format_two::assert_serves_sample(&serve(&data, &[audience]));
    }
}
