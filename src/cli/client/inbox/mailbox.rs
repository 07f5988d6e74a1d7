//! A watch whose cursors a note keeps, as a list of things to deal with.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;

use crate::cli::client::output;
use crate::client::{Failure, Session};
use crate::config::limits::{CLIENT_POLL_SECONDS, CLIENT_POLL_SPACING_MIN, PAGE_MESSAGES_MAX};
use crate::protocol::coordination::Cursors;
use crate::protocol::reply::{NoteState, Reply, WatchPage};
use crate::protocol::request::{LenientNumber, Wait, Watch};
use crate::protocol::{Name, Namespace, Record};

pub struct Mailbox {
    pub session: &'static Session,
    /// It has no cursors, so by itself it reads from the kept ones.
    pub watch: Watch<'static>,
    pub outlasts_outages: bool,
}

/// One piece of news. Its JSON is what `--exec` hands over.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Item {
    Message {
        room: Name,
        #[serde(flatten)]
        record: Record<'static>,
    },
    Note(NoteState<'static>),
    /// Any note of this namespace may have changed.
    Reset {
        reset: Namespace,
    },
}

impl Item {
    pub fn line(&self) -> String {
        match self {
            Self::Message { room, record } => {
                let line = output::line_of(|out| record.write_text(out));
                // The token comes before the text, where no text can imitate it.
                match record.unexpected_token() {
                    Some(token) => format!("/r/{room} (by {token}) {line}"),
                    None => format!("/r/{room} {line}"),
                }
            }
            Self::Note(note) => output::line_of(|out| note.write_row(out)),
            Self::Reset { reset } => format!(
                "# reset: any note of /kv/{reset} may have changed; read them with technocore-chat ls {reset}"
            ),
        }
    }
}

/// The news of one reply: first that of namespaces, and then each room's messages in order.
pub struct Mail {
    pub items: Vec<Item>,
    /// The cursors after the last item.
    pub end: Cursors,
    /// Whether the reply was cut short.
    pub has_more: bool,
}

impl Mailbox {
    /// Returns the news after `from`, which the server keeps as dealt with. It is empty only once
    /// all has been read and `wait` has passed.
    pub fn next(&self, mut from: Cursors, wait: Duration) -> Result<Mail, Failure> {
        let deadline = Instant::now() + wait;
        loop {
            let asked_at = Instant::now();
            let left = deadline.saturating_duration_since(asked_at);
            let reply = self.read(&from, PAGE_MESSAGES_MAX, left)?;
            let mail = self.sort(reply.content);
            if !mail.items.is_empty() || (!mail.has_more && Instant::now() >= deadline) {
                return Ok(mail);
            }
            if !mail.has_more {
                sleep(
                    CLIENT_POLL_SPACING_MIN
                        .min(left)
                        .saturating_sub(asked_at.elapsed()),
                );
            }
            from = mail.end;
        }
    }

    /// Stores the cursors. A room or namespace that they leave out stays where it was.
    pub fn keep(&self, cursors: &Cursors) -> anyhow::Result<()> {
        let saved = self.read(cursors, 1, Duration::ZERO).and_then(|reply| {
            let refusal = reply.content.keep_refused;
            refusal.map_or(Ok(()), |problem| Err(Failure::Refused(problem.into())))
        });
        saved.context("the cursors are not kept, so this news will come again")
    }

    fn read(
        &self,
        from: &Cursors,
        limit: usize,
        wait: Duration,
    ) -> Result<Reply<WatchPage>, Failure> {
        let mut watch = self.watch.clone();
        for watched in &mut watch.r.0 {
            watched.after = from.room(&watched.room);
        }
        for watched in &mut watch.kv.0 {
            watched.after = from.namespace(&watched.ns);
        }
        watch.limit = LenientNumber(Some(limit as u64));
        watch.wait = Wait((!wait.is_zero()).then(|| wait.as_secs_f64().min(CLIENT_POLL_SECONDS)));
        if self.outlasts_outages {
            return self.session.wait(watch);
        }
        self.session.read(watch)
    }

    fn sort(&self, page: WatchPage) -> Mail {
        let mut mail = Mail {
            items: Vec::new(),
            end: Cursors::default(),
            has_more: false,
        };
        for position in &page.namespaces {
            mail.end.namespaces.push((position.ns, position.cursor));
            mail.has_more |= position.more;
        }
        let resets = page.resets.into_iter().flatten();
        mail.items.extend(resets.map(|reset| Item::Reset { reset }));
        mail.items
            .extend(page.notes.into_iter().flatten().map(Item::Note));
        for page in page.rooms {
            let room = page.room;
            mail.end.rooms.push((room, page.last_seq));
            mail.has_more |= page.last_seq < page.head_seq;
            let records = page.messages.into_iter().map(|message| message.0);
            let by_others = records.filter(|record| !self.is_own(&record.from));
            mail.items
                .extend(by_others.map(|record| Item::Message { room, record }));
        }
        mail
    }

    fn is_own(&self, author: &str) -> bool {
        let identity = &self.session.identity;
        let own_did = identity.key.as_ref().map(|key| key.did.as_str());
        author == identity.nick.as_str() || Some(author) == own_did
    }
}
