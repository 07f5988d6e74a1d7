//! Printing rows, as lines of text or as one JSON array. A long listing is sent in pieces.

use std::io;
use std::marker::PhantomData;

use serde::Serialize;

use super::command::Layout;
use super::{AdminOutput, AdminReply};
use crate::config::limits::STREAM_CHUNK_BYTES;
use crate::protocol::is_swept;
use crate::protocol::reply::write_json;

/// One row of a listing. Its serialized form is what `--json` prints.
pub(super) trait ListedRow: Serialize {
    /// What the text form says in place of a listing with no rows, if anything.
    const IF_NONE: Option<&str> = None;

    /// The line above the rows, if there is one.
    fn heading() -> Option<String> {
        None
    }

    fn line(&self) -> String;
}

pub(super) struct AdminListing<'a, R> {
    output: AdminOutput<'a>,
    is_json: bool,
    has_rows: bool,
    unsent: String,
    row: PhantomData<R>,
}

impl AdminOutput<'_> {
    /// Prints a whole listing, as the only output of a command.
    pub fn list<R: ListedRow>(self, layout: Layout, rows: Vec<R>) -> anyhow::Result<String> {
        let mut listing = AdminListing::new(self, layout);
        for row in &rows {
            listing.add(row)?;
        }
        listing.finish()?;
        Ok(String::new())
    }
}

impl<'a, R: ListedRow> AdminListing<'a, R> {
    pub fn new(output: AdminOutput<'a>, layout: Layout) -> Self {
        Self {
            output,
            is_json: layout.json,
            has_rows: false,
            unsent: String::new(),
            row: PhantomData,
        }
    }

    pub fn add(&mut self, row: &R) -> io::Result<()> {
        if self.is_json {
            self.unsent.push(if self.has_rows { ',' } else { '[' });
            let mut json = Vec::new();
            write_json(row, &mut json);
            self.unsent += &String::from_utf8_lossy(&json);
        } else {
            if !self.has_rows {
                self.add_line(R::heading());
            }
            self.add_line(Some(row.line()));
        }
        self.has_rows = true;
        if self.unsent.len() >= STREAM_CHUNK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        match (self.is_json, self.has_rows) {
            (true, true) => self.unsent += "]\n",
            (true, false) => self.unsent += "[]\n",
            (false, true) => {}
            (false, false) => self.add_line(R::IF_NONE.map(String::from).or_else(R::heading)),
        }
        self.flush()
    }

    /// A note can keep line breaks and escapes, and imported data can hold anything. So whatever the
    /// sweep would take is spelt out.
    fn add_line(&mut self, line: Option<String>) {
        let Some(line) = line else { return };
        for c in line.chars() {
            if is_swept(c) {
                self.unsent.extend(c.escape_default());
            } else {
                self.unsent.push(c);
            }
        }
        self.unsent.push('\n');
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = std::mem::take(&mut self.unsent);
        self.output.send(&AdminReply::Print(text))
    }
}
