//! The extensions of the HTTP API that a call relies on. An older server ignores a parameter that
//! it does not know, so a client checks each need against the server's `agent.json` first.

#[derive(Debug, PartialEq)]
pub struct Need {
    /// This is the name that `agent.json` lists.
    pub extension: &'static str,
    pub if_lacking: Remedy,
}

/// What a client does when the server lacks an extension.
#[derive(Debug, PartialEq)]
pub enum Remedy {
    /// It sends nothing, since the server would do something else, and says these words.
    Refuse(&'static str),
    /// It sends the call, and adds these words to the result.
    Warn(&'static str),
    /// It cuts the page from the whole listing that the server sends.
    CutPage { limit: usize, after: Option<String> },
}

impl Need {
    pub const AFTER: Self = Self::wish(
        "paging",
        "has no after: these are the newest messages, and may skip some",
    );
    pub const WRITE_ID: Self = Self::wish(
        "write-id",
        "ignores id: the same call again would post a second copy",
    );
    pub const ACK: Self = Self::wish("ack", "ignores ack: your message is the last of these");
    pub const SIGNERS: Self = Self::wish("filter", "ignores signers: it shows each DID in short");

    pub const BEFORE: Self = Self::must("paging", "does not understand before");
    pub const PAGING: Self = Self::must("paging", "does not understand after");
    pub const WATCH: Self = Self::must("watch", "cannot watch several rooms. Use wait_for_message");
    pub const STREAM: Self = Self::must("stream", "cannot stream a room");
    pub const FILTER: Self =
        Self::must("filter", "cannot search: it understands neither q nor from");
    pub const ROOMS_BY_NAME: Self =
        Self::must("list-paging", "lists rooms with neither after nor prefix");
    pub const PREFIX: Self = Self::must("list-paging", "does not understand prefix");
    pub const VALUES: Self = Self::must("note-values", "does not understand values");
    pub const RAW_NOTE: Self = Self::must("raw-note", "cannot return a note's exact value");
    pub const REV: Self = Self::must(
        "note-rev",
        "does not understand rev, and cannot wait for a note",
    );
    pub const IF_REV: Self = Self::must(
        "note-rev",
        "does not understand if_rev, and would ignore the condition",
    );
    pub const TTL: Self = Self::must(
        "note-ttl",
        "does not understand ttl, and would keep the note",
    );
    pub const LINES: Self = Self::must(
        "note-lines",
        "does not understand lines, and would lose the line breaks",
    );
    pub const DELETE: Self = Self::must("note-delete", "cannot delete a note");
    pub const KEY_NOTES: Self = Self::must("key-notes", "does not understand a DID as a namespace");

    const fn must(extension: &'static str, lack: &'static str) -> Self {
        Self {
            extension,
            if_lacking: Remedy::Refuse(lack),
        }
    }

    const fn wish(extension: &'static str, lack: &'static str) -> Self {
        Self {
            extension,
            if_lacking: Remedy::Warn(lack),
        }
    }

    pub(super) fn page_of_keys(limit: usize, after: Option<&str>) -> Self {
        let after = after.map(str::to_owned);
        Self {
            extension: "list-paging",
            if_lacking: Remedy::CutPage { limit, after },
        }
    }
}
