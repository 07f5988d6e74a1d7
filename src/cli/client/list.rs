//! `ls` and `rooms`: a listing, to its last page.

use anyhow::ensure;
use clap::Args;

use super::{output, parse_namespace};
use crate::client::{Failure, Session};
use crate::config::limits::{PAGE_KEYS_MAX, PAGE_MESSAGES_MAX};
use crate::protocol::reply::TextView;
use crate::protocol::request::{LenientNumber, ListNotes, ListRooms, OperationRequest, Text};
use crate::protocol::{Name, Namespace, Style};

#[derive(Args)]
pub struct Ls {
    #[arg(value_name = "NS", value_parser = parse_namespace)]
    ns: Namespace,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Print each note as one line of JSON, with its whole value
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Rooms {
    /// Only names that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Print each room as one line of JSON
    #[arg(long)]
    json: bool,
}

impl Ls {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let mut list = ListNotes::with(&[("ns", self.ns.as_str())]).map_err(Failure::from)?;
        list.limit = Some(LenientNumber(Some(PAGE_KEYS_MAX as u64)));
        list.prefix = self.prefix.map(Text::from);
        list.values = true;
        let mut unreadable_count = 0;
        loop {
            let page = session.read(list.clone())?.content;
            for note in page.notes.iter().flatten() {
                if self.json {
                    output::print_json(note)?;
                } else {
                    output::print_line(&output::line_of(|out| note.write_row(out)))?;
                }
            }
            for key in &page.unreadable {
                output::notify(&format!("{}/{key} cannot be read", self.ns));
            }
            unreadable_count += page.unreadable.len();
            if page.next.flatten().is_none() {
                break;
            }
            // A page is empty if all its notes went while it was made. The same request then reads on.
            let keys = page.keys.iter().chain(&page.unreadable);
            if let Some(last) = keys.map(Name::as_str).max() {
                list.after = Some(last.to_owned().into());
            }
        }
        ensure!(unreadable_count == 0, "the listing is not whole");
        Ok(())
    }
}

impl Rooms {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        // Only a listing by name has pages, and `-` sorts before every name.
        let mut list = ListRooms::with(&[("after", "-")]).map_err(Failure::from)?;
        list.limit = LenientNumber(Some(PAGE_MESSAGES_MAX as u64));
        list.prefix = self.prefix.map(Text::from);
        loop {
            let page = session.read(list.clone())?.content;
            for row in &page.rooms {
                if self.json {
                    output::print_json(row)?;
                } else {
                    output::print_line(&output::line_of(|out| row.write_text(Style::Urls, out)))?;
                }
            }
            match (page.rooms.last(), page.next.flatten()) {
                (Some(last), Some(_)) => list.after = Some(last.room.to_string().into()),
                _ => return Ok(()),
            }
        }
    }
}
