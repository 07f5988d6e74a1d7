//! `/watch`: many rooms in one request, for one read and one waiter slot.

use std::io::Write;
use std::sync::Arc;

use super::exchange::Handled;
use super::rooms::page;
use super::view::{WaitNote, push_all};
use super::{Backend, Exchange, params};
use crate::config::limits::{PAGE_BYTES_MAX, WATCH_ROOMS_MAX};
use crate::http::{JSON, Request, Response};
use crate::protocol::{BANNER, Name, Refusal, Seq};
use crate::shard::{self, Cursor, Format, Page, Read};

/// A room with no cursor gets one past any head, which its owner lowers.
fn parse_cursors(list: &str) -> Option<Vec<(Name, Seq)>> {
    let mut cursors: Vec<(Name, Seq)> = Vec::new();
    for item in list.split(',').map(str::trim) {
        let (room, seq) = item.split_once(':').unwrap_or((item, ""));
        let room = Name::parse(room.as_bytes())?;
        if cursors.len() == WATCH_ROOMS_MAX || cursors.iter().any(|(earlier, _)| *earlier == room) {
            return None;
        }
        cursors.push((room, params::number(Some(seq)).unwrap_or(Seq::MAX)));
    }
    Some(cursors)
}

fn bad_list() -> Refusal {
    let rule = format_args!(
        "list 1 to {WATCH_ROOMS_MAX} different room names, as in /watch?r=jobs:12,lobby:40"
    );
    Refusal::bad_field("r", rule)
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn watch(&self, request: &Request<'_>) -> Handled {
        let spent = self.spend_read().await?;
        let ([list, limit, format, wait], _) =
            params::pick(request.query, ["r", "limit", "format", "wait"]);
        let cursors = list
            .and_then(|list| parse_cursors(&list))
            .ok_or_else(bad_list)?;
        let limit = params::message_limit(&limit);
        let format = params::format(&format);
        let bytes_max = PAGE_BYTES_MAX / cursors.len();
        let read = |(room, seq)| Read {
            room,
            cursor: Cursor::After(seq),
            limit,
            bytes_max,
            format,
        };
        let mut reads: Vec<_> = cursors.into_iter().map(read).collect();

        let mut pages = self.read_fairly(&reads).await?;
        let mut note = WaitNote::None;
        let is_quiet = |pages: &[Arc<Page>]| pages.iter().all(|page| page.count == 0);
        if let Some(duration) =
            params::wait(&wait, self.settings()).filter(|wait| !wait.is_zero() && is_quiet(&pages))
        {
            for (read, page) in reads.iter_mut().zip(&pages) {
                read.cursor = page.position.cursor;
            }
            // The waits only say when to read again, so they ask for as little as they can.
            let alarms: Vec<_> = reads
                .iter()
                .map(|read| Read { limit: 1, ..*read })
                .collect();
            note = self.wait(&spent.client, &alarms, duration).await.note();
            pages = self.read_fairly(&reads).await?;
        }
        let note = if is_quiet(&pages) {
            note
        } else {
            WaitNote::None
        };

        let cursors: Vec<_> = pages
            .iter()
            .map(|page| format!("{}:{}", page.position.room, page.last_seq()))
            .collect();
        let next = format!("/watch?r={}", cursors.join(","));
        let mut out = Vec::new();
        if format == Format::Json {
            write_json(&pages, &next, &mut out);
            note.close_json(&mut out);
            return Ok(Response::ok(JSON, out));
        }
        write_text(&pages, &next, &mut out);
        note.write_footer(self.settings(), &mut out);
        spent.write_footer(&mut out);
        Ok(Response::text(out))
    }

    /// Each room gets an equal share of the reply, and then those that filled theirs divide what the others left.
    async fn read_fairly(&self, reads: &[Read]) -> Result<Vec<Arc<Page>>, Refusal> {
        let mut pages = self.read_all(reads.iter().copied()).await?;
        let is_cut =
            |page: &Page| page.count < reads[0].limit && page.last_seq() < page.position.head;
        let cut: Vec<_> = (0..pages.len())
            .filter(|index| is_cut(&pages[*index]))
            .collect();
        if (1..pages.len()).contains(&cut.len()) {
            let taken: usize = pages
                .iter()
                .filter(|page| !is_cut(page))
                .map(|page| page.records.len())
                .sum();
            let bytes_max = PAGE_BYTES_MAX.saturating_sub(taken) / cut.len();
            let longer = self
                .read_all(cut.iter().map(|index| Read {
                    bytes_max,
                    ..reads[*index]
                }))
                .await?;
            for (index, page) in cut.into_iter().zip(longer) {
                pages[index] = page;
            }
        }
        Ok(pages)
    }

    async fn read_all(&self, reads: impl Iterator<Item = Read>) -> Result<Vec<Arc<Page>>, Refusal> {
        let calls: Vec<_> = reads
            .map(|read| self.call_owner(&read.room, shard::Request::Read(read)))
            .collect();
        let mut pages = Vec::with_capacity(calls.len());
        for call in calls {
            pages.push(page(call.await)?);
        }
        Ok(pages)
    }
}

fn write_text(pages: &[Arc<Page>], next: &str, out: &mut Vec<u8>) {
    let messages: usize = pages.iter().map(|page| page.count).sum();
    let _ = writeln!(
        out,
        "# watch  rooms {}  messages {messages}\n{BANNER}\n",
        pages.len()
    );
    for page in pages {
        for line in page.records.split_inclusive(|byte| *byte == b'\n') {
            push_all(out, ["/r/", page.position.room.as_str(), " "]);
            out.extend_from_slice(line);
        }
    }
    push_all(
        out,
        [
            if messages == 0 {
                "(no new messages)\n"
            } else {
                ""
            },
            "\nnext: ",
            next,
            "\n",
        ],
    );
    for page in pages.iter() {
        page.write_paging_footers(out);
    }
}

fn write_json(pages: &[Arc<Page>], next: &str, out: &mut Vec<u8>) {
    for (index, page) in pages.iter().enumerate() {
        push_all(out, [if index == 0 { r#"{"rooms":["# } else { "," }]);
        page.open_json(out);
        out.push(b'}');
    }
    push_all(out, [r#"],"next":""#, next, "\""]);
}
