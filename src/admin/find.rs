//! `find`: one pass over all rooms and notes, which lists the matches and may remove them too.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::calls::explain;
use super::command::Layout;
use super::conditions::{Conditions, Matcher, Origin, Writer, author_of};
use super::listing::{AdminListing, ListedRow};
use super::removal::{BulkRemoval, RoomRemoval};
use super::saved::{ensure_nothing_skipped, open_room};
use super::values::duration;
use super::{Admin, AdminOutput, AdminReply, counted};
use crate::protocol::{Name, Namespace, Seq, Timestamp};
use crate::shard::{CopySenders, EraseNote, Sender, SenderLog, Senders, Stored};
use crate::storage::Reader;
use crate::storage::catalog::{NoteWalk, StoredRoom};
use crate::storage::ring::RingReader;

#[derive(Args, Serialize, Deserialize)]
pub struct Find {
    #[command(flatten)]
    conditions: Conditions,
    /// Erase all that is found
    #[arg(long)]
    pub(super) remove: bool,
    /// Ban the addresses and tokens that wrote it
    #[arg(long)]
    pub(super) ban: bool,
    /// How long to ban them; until `unban` if left out
    #[arg(long = "for", value_name = "TIME", value_parser = duration, requires = "ban")]
    ban_duration: Option<Duration>,
    #[command(flatten)]
    layout: Layout,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum MatchPlace {
    Message { room: Name, seq: Seq },
    Note { ns: Namespace, key: Name },
}

#[derive(Serialize)]
struct MatchRow {
    #[serde(flatten)]
    place: MatchPlace,
    ts: String,
    ip: Option<IpAddr>,
    token: Option<Name>,
    from: Option<String>,
    text: String,
}

impl ListedRow for MatchRow {
    /// The text comes last, so that nothing in it can pass for another column.
    fn line(&self) -> String {
        let place = match &self.place {
            MatchPlace::Message { room, seq } => format!("r/{room} {seq}"),
            MatchPlace::Note { ns, key } => format!("kv/{ns}/{key} -"),
        };
        let sender = match (self.ip, self.token) {
            (Some(ip), Some(token)) => format!("{ip},token:{token}"),
            (Some(ip), None) => ip.to_string(),
            (None, Some(token)) => format!("token:{token}"),
            (None, None) => "-".into(),
        };
        let from = self.from.as_deref().unwrap_or("-");
        format!("{place} {} {sender} {from} {}", self.ts, self.text)
    }
}

#[derive(Default)]
struct Matches {
    messages: u64,
    rooms: u64,
    notes: u64,
    writers: BTreeSet<Writer>,
    /// The matches whose writer is no longer known.
    untraced: u64,
    unreadable_rooms: u64,
    unreadable_notes: u64,
}

impl Matches {
    fn describe(&self) -> String {
        format!(
            "{} in {}, and {}",
            counted(self.messages, "message"),
            counted(self.rooms, "room"),
            counted(self.notes, "note"),
        )
    }
}

struct FindPass<'a> {
    reader: &'a Reader,
    matcher: Matcher,
    senders: Senders<'a>,
    listing: AdminListing<'a, MatchRow>,
    removal: Option<BulkRemoval<'a>>,
    found: Matches,
}

impl<'a> FindPass<'a> {
    fn run(&mut self) -> anyhow::Result<()> {
        for room in self.reader.catalog().rooms()? {
            if !self.matcher.admits_room(&room.name) || !self.matcher.admits_time(room.written_at) {
                continue;
            }
            if let Some(removal) = &mut self.removal {
                removal.note_searched(room.name);
            }
            match open_room(self.reader, &room.name) {
                Ok(Some((room, file))) => self.search_room(room, &file)?,
                Ok(None) => {}
                Err(error) => {
                    tracing::error!(%error, "cannot read stored data");
                    self.found.unreadable_rooms += 1;
                }
            }
        }
        self.search_notes()
    }

    fn search_room(&mut self, room: StoredRoom, file: &RingReader) -> anyhow::Result<()> {
        let mut seqs = Vec::new();
        let mut records = 0;
        file.for_each_line(0, |line| -> anyhow::Result<_> {
            records += 1;
            let Some(record) = self.matcher.match_record(line.trim_ascii_end()) else {
                return Ok(true);
            };
            let seq = record.seq;
            let sender = self.senders.of(Stored::Message {
                room: &room.name,
                generation: room.generation,
                seq,
            });
            let origin = Origin::new(sender, record.by);
            if self.matcher.admits_origin(&origin) {
                let place = MatchPlace::Message {
                    room: room.name,
                    seq,
                };
                self.list(
                    place,
                    record.time(),
                    origin,
                    Some(&record.from),
                    &record.text,
                )?;
                seqs.push(seq);
            }
            Ok(true)
        })?;
        if seqs.is_empty() {
            return Ok(());
        }
        self.found.rooms += 1;
        self.found.messages += seqs.len() as u64;
        if let Some(removal) = &mut self.removal {
            let empties_room = seqs.len() == records;
            removal.add_room(RoomRemoval {
                room,
                seqs,
                empties_room,
            })?;
        }
        Ok(())
    }

    fn search_notes(&mut self) -> anyhow::Result<()> {
        let mut walk = NoteWalk::new(self.reader.catalog(), None);
        while let Some(page) = walk.next_page()? {
            for (id, note) in page {
                let sender = self.senders.of(Stored::Note {
                    id: &id,
                    rev: note.rev,
                });
                let by = note.by.as_ref().and_then(|by| Name::parse(by.as_bytes()));
                let origin = Origin::new(sender, by);
                if !self.matcher.admits_origin(&origin) || !self.matcher.admits_note(&id, &note) {
                    continue;
                }
                let place = MatchPlace::Note {
                    ns: id.ns,
                    key: id.key,
                };
                self.list(place, note.written_at, origin, author_of(&id), &note.value)?;
                self.found.notes += 1;
                if let Some(removal) = &mut self.removal {
                    let rev = Some(note.rev);
                    removal.add_note(EraseNote { id, rev }, note.value.len())?;
                }
            }
        }
        self.found.unreadable_notes = walk.damaged;
        Ok(())
    }

    fn list(
        &mut self,
        place: MatchPlace,
        at: Timestamp,
        origin: Origin<'a>,
        from: Option<&str>,
        text: &str,
    ) -> anyhow::Result<()> {
        self.found.writers.extend(origin.writer());
        self.found.untraced += u64::from(origin.writer().is_none());
        let row = MatchRow {
            place,
            ts: at.to_text(),
            ip: origin.sender.map(Sender::address),
            token: origin.token,
            from: from.map(String::from),
            text: text.into(),
        };
        Ok(self.listing.add(&row)?)
    }
}

impl Admin {
    pub(super) fn find(&self, find: &Find, output: AdminOutput<'_>) -> anyhow::Result<String> {
        let matcher = Matcher::new(&find.conditions, Timestamp::now())?;
        let reader = self.read_saved(output)?;
        let logs = self.copy_senders()?;
        let mut search = FindPass {
            reader: &reader,
            matcher,
            senders: Senders::new(&self.hub.service.shared, &logs),
            listing: AdminListing::new(output, find.layout),
            removal: find.remove.then(|| BulkRemoval::new(self, &reader)),
            found: Matches::default(),
        };
        let searched = search.run();
        let FindPass {
            listing,
            removal,
            found,
            ..
        } = search;
        let mut searched = searched.and_then(|()| Ok(listing.finish()?));

        // A script reads the JSON from standard output, and so must find nothing else there.
        let report = |line: String| match find.layout.json {
            true => output.send(&AdminReply::Remark(line)),
            false => output.send(&AdminReply::Print(line + "\n")),
        };
        // The bans come before the last round and the scrub, which may wait for a backup, or fail.
        // They follow a failed search too, since what it has removed cannot be found a second time.
        if find.ban {
            let banned = self.ban_writers(&found.writers, found.untraced, find.ban_duration);
            searched = searched.and(banned.and_then(|lines| Ok(report(lines)?)));
        }
        let mut failed_rooms = 0;
        if let Some(removal) = removal {
            let Matches {
                messages, notes, ..
            } = found;
            tracing::info!(act = "remove", messages, notes, "admin");
            let outcome = removal.finish(searched)?;
            failed_rooms = outcome.failed_rooms;
            report(self.with_warning(outcome.describe(&found.describe())))?;
        } else {
            searched?;
            report(format!("found {}", found.describe()))?;
        }
        ensure_nothing_skipped(
            found.unreadable_rooms + failed_rooms,
            found.unreadable_notes,
        )?;
        Ok(String::new())
    }

    fn copy_senders(&self) -> anyhow::Result<Vec<SenderLog>> {
        let copy = |core| self.hub.begin_call(core, CopySenders).wait();
        let logs: Result<_, _> = (0..self.hub.core_queues.len()).map(copy).collect();
        logs.map_err(explain)
    }
}
