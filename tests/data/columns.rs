//! A repair copies the catalog through typed rows. This test fails if those leave a column out.

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::types::Value;
use technocore_chat::protocol::{Name, Namespace, Note, NoteId, Timestamp};
use technocore_chat::storage::catalog::note_checksum;
use technocore_chat::storage::disk::{Contents, DataDirectory};

use crate::folder::{Folder, Outcome};

/// The rows name no columns, so a new column makes them fail until it has a value here.
fn fill(catalog: &Connection, ring: &[u8]) {
    let id = NoteId {
        ns: Namespace::constant("ns"),
        key: Name::constant("p-key"),
    };
    let note = Note {
        value: "value",
        rev: 21,
        written_at: Timestamp(22),
        expires_at: Some(Timestamp(23)),
        nonce: Some(24),
        by: Some("alice"),
    };
    let note_checksum = note_checksum(&id, &note);
    let ring_checksum = crc32fast::hash(ring);
    let ring_bytes = ring.len();
    let did = crate::support::Signer::new(1).did;
    let sql = format!(
        "INSERT INTO rooms VALUES ('room', 2, 3, 4, 5, {ring_bytes}, {ring_checksum}, 7, 8, 1);
         INSERT INTO remembered VALUES ('gone', 9, 10, 11);
         INSERT INTO nonces VALUES ('room', randomblob(32), -12, 7, 13);
         INSERT INTO write_ids VALUES ('room', 7, 14, randomblob(16), 1);
         INSERT INTO note_keys VALUES ('ns', 1, 'p-key', 1, 22, 23);
         INSERT INTO note_records VALUES (1, 21, 22, 24, {note_checksum}, 'value', 'alice');
         INSERT INTO spent_nonces VALUES ('{did}', 'key', 25, 600025000);
         INSERT INTO namespaces VALUES ('ns', 1);
         INSERT INTO rules VALUES ('ban', '192.0.2.0/24', '{{\"until\":26}}');
         INSERT INTO state VALUES ('history', '[27]');"
    );
    catalog.execute_batch(&sql).unwrap();
}

/// Every table's rows, but for the ledger, which a repair moves on.
fn dump(catalog: &Connection) -> BTreeMap<String, Vec<Vec<Value>>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
    let mut names = catalog.prepare(sql).unwrap();
    let mut tables = BTreeMap::new();
    for name in names.query_map([], |row| row.get(0)).unwrap() {
        let name: String = name.unwrap();
        let mut select = catalog.prepare(&format!("SELECT * FROM {name}")).unwrap();
        let columns = select.column_count();
        let rows = select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
        let mut rows: Vec<Vec<Value>> = rows.unwrap().map(Result::unwrap).collect();
        rows.retain(|row| row[0] != Value::Text("ledger-2".into()));
        tables.insert(name, rows);
    }
    tables
}

#[test]
fn a_repair_keeps_every_column_of_every_table() {
    let data = Folder::new();
    drop(DataDirectory::open(data.root(), Contents::Any).unwrap());
    let ring = b"{\"seq\":7,\"ts\":\"T\",\"from\":\"a\",\"text\":\"hello\"}\n";
    data.write("rooms/slab", [b"room.5\n", &ring[..]].concat());
    let open = || Connection::open(data.path("catalog.db")).unwrap();
    fill(&open(), ring);
    let before = dump(&open());
    for (table, rows) in &before {
        assert_eq!(rows.len(), 1, "give {table} a row in `fill`");
        assert!(!rows[0].contains(&Value::Null), "{table} has a null");
    }

    // The ledger counts none of these rows, which is damage enough.
    let report = data.run(&["verify", "--repair"]).succeeded();
    assert!(report.contains("is repaired"), "{report}");
    assert_eq!(dump(&open()), before);
}
