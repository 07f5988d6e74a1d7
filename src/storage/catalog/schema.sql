-- Times are microseconds since the Unix epoch.

-- Live rooms. The ring has the id `file`, is valid for `bytes`, and `checksum` is the CRC-32 of those.
-- It lies in the slab at the offset (`slot` - 1) * 256, or in a file of its own if `slot` is null.
-- `born_seq` is the generation's first seq. `cluster init` raises it past any seqs that were skipped.
CREATE TABLE IF NOT EXISTS rooms (
    name TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    born_seq INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    file INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    slot INTEGER
) WITHOUT ROWID;

-- Names with no live room, whose seq or ownership counter must go on.
CREATE TABLE IF NOT EXISTS remembered (
    name TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    reaped_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS remembered_by_age ON remembered (reaped_at);

-- Each key's latest message in a room. `nonce` holds the bits of an unsigned number.
CREATE TABLE IF NOT EXISTS nonces (
    room TEXT,
    key BLOB,
    nonce INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    text_checksum INTEGER NOT NULL,
    PRIMARY KEY (room, key)
) WITHOUT ROWID;

-- The recent messages that were sent with an id. `erased` is 1 if the operator has removed the
-- message. Such a row outlives its message and its room, so that no retry stores the text again.
CREATE TABLE IF NOT EXISTS write_ids (
    room TEXT,
    seq INTEGER,
    written_at INTEGER NOT NULL,
    digest BLOB NOT NULL,
    erased INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (room, seq)
) WITHOUT ROWID;

-- One row for each note, without its value, so that a listing reads none.
-- `unlisted` is in the key, so that a listing never steps over an unlisted note.
-- `record` is the id of the note's row in `note_records`.
-- `check_at` is when the reaper last saw the note written. An overwrite leaves it, and so its
-- index, alone.
CREATE TABLE IF NOT EXISTS note_keys (
    ns TEXT,
    unlisted INTEGER,
    key TEXT,
    record INTEGER NOT NULL,
    check_at INTEGER NOT NULL,
    expires_at INTEGER,
    PRIMARY KEY (ns, unlisted, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS note_keys_by_check ON note_keys (check_at);
CREATE INDEX IF NOT EXISTS note_keys_by_expiry ON note_keys (expires_at) WHERE expires_at IS NOT NULL;

-- The rest of each note. `nonce` holds the bits of an unsigned number. `token` is the name of the
-- token that wrote the value, if the server needed one.
CREATE TABLE IF NOT EXISTS note_records (
    id INTEGER PRIMARY KEY,
    rev INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    nonce INTEGER,
    checksum INTEGER NOT NULL,
    value TEXT NOT NULL,
    token TEXT
);

-- The last nonce of a note that is absent. A key note's is forgotten from `forget_at` on.
-- An ownership counter's has no such time, and goes when its room's name is forgotten.
CREATE TABLE IF NOT EXISTS spent_nonces (
    ns TEXT,
    key TEXT,
    nonce INTEGER NOT NULL,
    forget_at INTEGER,
    PRIMARY KEY (ns, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS spent_nonces_by_age ON spent_nonces (forget_at) WHERE forget_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS namespaces (ns TEXT PRIMARY KEY, notes INTEGER NOT NULL) WITHOUT ROWID;

-- The operator's bans, pins, freezes and tokens. `terms` is a JSON object.
CREATE TABLE IF NOT EXISTS rules (
    kind TEXT,
    subject TEXT,
    terms TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
) WITHOUT ROWID;

-- Small JSON documents: `ledger-2` and `history`.
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
