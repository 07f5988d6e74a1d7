//! The protocol's rules for a filtered read.

use technocore_chat::protocol::Record;
use technocore_chat::shard::{Cursor, PageKind, Read};

use super::rules::View;
use crate::operation::{Answer, Page, Terms};

impl View<'_> {
    pub(super) fn search(&self, read: &Read, terms: Terms) -> Answer {
        let state = self.state;
        let oldest = self.readable().next().map(|first| first.seq);
        let mut searched = oldest.unwrap_or(state.head + 1)..state.head + 1;
        match read.cursor {
            Cursor::Since(seq) | Cursor::After(seq) => searched.start = searched.start.max(seq + 1),
            Cursor::Before(seq) => searched.end = searched.end.min(seq),
            Cursor::None => {}
        }
        let mut messages: Vec<_> = self.readable().collect();
        messages.retain(|message| searched.contains(&message.seq));
        let is_backwards = matches!(read.cursor, Cursor::None | Cursor::Before(_));
        if is_backwards {
            messages.reverse();
        }

        let mut records = Vec::new();
        let mut bytes = 0;
        let mut first_unsearched = None;
        for message in messages {
            let json = self.shown(message);
            let is_match = is_match(&json, terms);
            if is_match {
                bytes += json.len() + 1;
            }
            let overflows = is_match && bytes > read.bytes_max && !records.is_empty();
            if overflows || records.len() == read.limit {
                first_unsearched = Some(message.seq);
                break;
            }
            if is_match {
                records.push(json);
            }
        }
        if is_backwards {
            records.reverse();
            searched.start = first_unsearched.map_or(searched.start, |seq| seq + 1);
        } else {
            searched.end = first_unsearched.unwrap_or(searched.end);
        }
        Answer::Matches {
            page: Page {
                kind: PageKind::Read,
                generation: state.generation,
                head: state.head,
                oldest,
                records: records.join(","),
            },
            searched: Some(searched).filter(|seqs| !seqs.is_empty()),
            has_more: first_unsearched.is_some(),
        }
    }
}

fn is_match(json: &str, terms: Terms) -> bool {
    let record = Record::parse(json.as_bytes()).expect("a stored record parses");
    let has_text = record
        .text
        .to_lowercase()
        .contains(&terms.text.to_lowercase());
    has_text && (terms.author.is_empty() || record.from == terms.author)
}
