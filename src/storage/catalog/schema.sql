-- Times are microseconds since the Unix epoch.

-- Live rooms. The ring file is valid for `bytes`, and `checksum` is the CRC-32 of those.
CREATE TABLE IF NOT EXISTS rooms (
    name TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    born_seq INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    file INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL
) WITHOUT ROWID;

-- Names with no live room, whose seq or ownership counter must go on.
CREATE TABLE IF NOT EXISTS remembered (
    name TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    reaped_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS remembered_by_age ON remembered (reaped_at);

-- The last value of a reaped room-nonce note. It goes when its name is forgotten.
CREATE TABLE IF NOT EXISTS retired_counters (room TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- Each key's latest message in a room. `nonce` holds the bits of an unsigned number.
CREATE TABLE IF NOT EXISTS nonces (
    room TEXT,
    key BLOB,
    nonce INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    text_checksum INTEGER NOT NULL,
    PRIMARY KEY (room, key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS write_ids (
    room TEXT,
    seq INTEGER,
    written_at INTEGER NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (room, seq)
) WITHOUT ROWID;

-- `unlisted` is in the key so that a listing never steps over an unlisted note. `check_at` is when the reaper last
-- saw the note written: an overwrite leaves it, and so its index, alone.
CREATE TABLE IF NOT EXISTS notes (
    ns TEXT,
    unlisted INTEGER,
    key TEXT,
    written_at INTEGER NOT NULL,
    check_at INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (ns, unlisted, key)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS notes_by_check ON notes (check_at);

CREATE TABLE IF NOT EXISTS namespaces (ns TEXT PRIMARY KEY, notes INTEGER NOT NULL) WITHOUT ROWID;

-- Small JSON documents: `ledger`, `bans`, `history` and `seq_floor`.
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
