//! A file that cannot be read, written or deleted costs at most its own room.
//!
//! A directory in a file's place gives such errors to any user, root included.

use std::fs;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::support::{Server, eventually};

const SMALL_RINGS: (&str, &str) = ("CHAT_ROOM_RING_BYTES", "65536");

/// A backup makes the server checkpoint at once.
fn checkpoint(server: &Server) -> std::process::Output {
    server.run(&["backup", Folder::new().text()])
}

fn failed_checkpoints(server: &Server) -> usize {
    server.log().matches("a checkpoint failed").count()
}

/// Returns a server whose room `p-secret` is saved and in memory, and the path of that room's file.
fn serve_a_saved_room(data: &Folder) -> (Server, String) {
    let server = Server::start(&[("CHAT_ROOT", data.text()), SMALL_RINGS]);
    server.outgrow_slab("p-secret");
    checkpoint(&server).succeeded();
    let ring = data.file("rooms/p-secret.");
    (server, ring)
}

#[test]
fn a_ring_that_cannot_be_opened_costs_its_room_and_no_message() {
    let data = Folder::new();
    let (mut server, ring) = serve_a_saved_room(&data);
    let content = data.read(&ring);
    fs::remove_file(data.path(&ring)).unwrap();
    fs::create_dir(data.path(&ring)).unwrap();

    assert_eq!(server.next("p-secret").0, 6);
    server.next("other");
    assert_says(&checkpoint(&server).failed("holds the damage"), &[&ring]);
    // A core learns of a checkpoint at its next tick. Until then it may have the whole room in memory.
    eventually("the room is refused", || {
        let export = server.get("/r/p-secret/export");
        if export.status == 200 {
            assert_eq!(export.lines().len(), 6);
            return false;
        }
        export.refused("503");
        true
    });
    assert_eq!(server.next("other").0, 2);
    server.get("/readyz").ok();
    server.stop();
    let log = server.log();
    assert_says(&log, &[&ring.replace("p-secret", "*")]);
    assert!(!log.contains("p-secret"));
    assert_eq!(failed_checkpoints(&server), 0);

    // The operator makes the file readable again, where the server has put it.
    let aside = format!("damaged/{}", ring.replace('/', "-"));
    fs::remove_dir(data.path(&aside)).unwrap();
    data.write(&aside, content);
    let report = data.run(&["verify", "--repair"]).succeeded();
    assert_says(&report, &["nothing is lost"]);
    let messages = data.serve().messages("p-secret");
    assert_eq!((messages.len(), &*messages[5]), (6, "6 next"));
    assert!(messages[0].starts_with("1 aaa"));
}

#[test]
fn a_ring_that_cannot_be_read_does_not_cost_the_others_their_backup() {
    let data = Folder::new();
    let (mut server, ring) = serve_a_saved_room(&data);
    server.next("other");
    server.stop();
    fs::remove_file(data.path(&ring)).unwrap();
    fs::create_dir(data.path(&ring)).unwrap();

    let copy = Folder::new();
    let report = data.run(&["backup", copy.text()]).failed("is finished");
    assert_says(&report, &[&format!("cannot read {ring}")]);
    assert_eq!(copy.serve().messages("other"), ["1 next"]);
}

#[test]
fn a_file_that_cannot_be_deleted_is_logged_and_stops_only_an_erasure() {
    let data = Folder::new();
    let (mut server, _) = serve_a_saved_room(&data);
    server.stop();
    let stuck = ["rooms/orphan.999.jsonl", "journal/0-0-0"];
    for path in stuck {
        fs::create_dir(data.path(path)).unwrap();
    }
    let old_journals = data.files().into_keys();
    let old_journals: Vec<_> = old_journals
        .filter(|path| path.starts_with("journal/"))
        .collect();
    assert!(!old_journals.is_empty());

    server.restart(&[]);
    server.next("lobby");
    for _ in 0..2 {
        checkpoint(&server).succeeded();
    }
    assert!(old_journals.iter().all(|path| !data.path(path).exists()));
    eventually("both files are logged", || {
        server.log().contains("rooms/*.999.jsonl") && server.log().contains("journal/0-0-0")
    });
    assert_eq!(server.log().matches("cannot delete").count(), 2);
    assert_eq!(failed_checkpoints(&server), 0);

    // Nothing says that those files do not hold the text.
    server
        .run(&["admin", "purge", "lobby"])
        .failed("may still be on disk");
}

/// On NFS another host's lock on the directory is not seen, but its lock on a file is.
#[test]
fn a_lock_on_the_format_file_alone_keeps_a_second_server_out() {
    let data = Folder::new();
    let mut server = data.serve();
    let other_host = fs::File::open(data.path("FORMAT")).unwrap();
    assert!(other_host.try_lock_shared().is_err());
    server.stop();

    other_host.try_lock().unwrap();
    data.run(&[]).failed("in use by another technocore-chat");
    data.run(&["verify"])
        .failed("in use by another technocore-chat");
}
