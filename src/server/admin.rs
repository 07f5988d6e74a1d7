//! The operator's commands, over a Unix socket in the data directory: one line of JSON each way.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use serde::{Deserialize, Serialize};

use super::coordinator_thread::CoordinatorJob;
use super::hub::{Hub, send};
use super::{checkpoint_thread, spawn};
use crate::config::limits::{CHECKPOINT_RETRY_INTERVAL, PAGE_BYTES_MAX};
use crate::coordinator::{Ban, BanTarget};
use crate::protocol::refusal::Kind;
use crate::protocol::{Name, NoteId, REDACTED_TEXT, Record, Seq, Timestamp};
use crate::shard::{self, Call, Cursor, EraseNote, Format, PurgeRoom, Redact, SetRule};
use crate::storage::catalog::Scrub;
use crate::storage::disk::{ASIDE_DIRECTORY, SOCKET_FILE};
use crate::storage::journal::RuleKind;

const COMMAND_BYTES_MAX: u64 = 4096;

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Redact {
        room: Name,
        seq: Seq,
    },
    Purge {
        room: Name,
    },
    DeleteNote(NoteId),
    Top {
        count: usize,
    },
    Ban {
        target: BanTarget,
        duration: Option<Duration>,
    },
    Unban {
        target: BanTarget,
    },
    Bans,
    /// Checkpoints, and then deletes no file until the client sends another line or hangs up.
    Hold,
}

/// What to print, or why it failed.
pub type Verdict = Result<String, String>;

/// A socket's path may be about a hundred bytes long, so it is reached through the open directory.
pub fn at_socket<T>(root: &Path, action: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let directory = fs::File::open(root)?;
    action(&format!(
        "/proc/self/fd/{}/{SOCKET_FILE}",
        directory.as_raw_fd()
    ))
}

struct Admin {
    hub: &'static Hub,

    /// Backups share this. An erasure takes it whole, since it must delete the files that they keep.
    files: RwLock<()>,
}

pub(super) fn start(hub: &'static Hub) -> io::Result<()> {
    // The first attempt is made here, so that the socket is there once the server says that it serves.
    let first_attempt = bind(hub);
    let admin = Arc::new(Admin {
        hub,
        files: RwLock::default(),
    });
    spawn("admin".into(), move || {
        let listener = first_attempt.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot make the admin socket; serving without it until that works");
            bind_when_possible(hub)
        });
        for stream in listener.incoming() {
            let admin = admin.clone();
            if stream
                .and_then(|stream| {
                    spawn("admin-command".into(), move || _ = admin.converse(&stream))
                })
                .is_err()
            {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    })
}

fn bind(hub: &Hub) -> io::Result<UnixListener> {
    at_socket(hub.directory.root(), |path| {
        // The directory's lock is ours, so any socket here is a dead server's.
        let _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        Ok(listener)
    })
}

/// A full XFS has no room for even a socket's inode.
fn bind_when_possible(hub: &Hub) -> UnixListener {
    loop {
        std::thread::sleep(CHECKPOINT_RETRY_INTERVAL);
        if let Ok(listener) = bind(hub) {
            tracing::info!("made the admin socket");
            return listener;
        }
    }
}

/// An unlisted name is a secret.
fn loggable(room: &Name) -> &str {
    if room.is_listed() {
        room.as_str()
    } else {
        "(unlisted)"
    }
}

impl Admin {
    fn converse(&self, mut stream: &UnixStream) -> io::Result<()> {
        let mut lines = BufReader::new(stream.take(COMMAND_BYTES_MAX)).lines();
        let line = lines.next().transpose()?.unwrap_or_default();
        let mut say = |outcome: anyhow::Result<String>| {
            let verdict: Verdict = outcome.map_err(|error| format!("{error:#}"));
            writeln!(stream, "{}", serde_json::json!(verdict))
        };
        match serde_json::from_str(&line) {
            Ok(Command::Hold) => self.hold_for_backup(say, || _ = lines.next()),
            Ok(command) => say(self.perform(command)),
            Err(error) => say(Err(anyhow!(
                "the server does not know this command; is it an older version? ({error})"
            ))),
        }
    }

    /// Answers with the length of the catalog's log. The backup then sends one line when it has
    /// copied the catalog, and another when it has copied the rooms.
    fn hold_for_backup(
        &self,
        mut say: impl FnMut(anyhow::Result<String>) -> io::Result<()>,
        mut await_line: impl FnMut(),
    ) -> io::Result<()> {
        let _files = self.files.read().expect("no holder panics");
        let hub = self.hub;
        let begun = checkpoint_thread::ask(hub, |worker| {
            checkpoint_thread::save_now(hub, worker)?;
            worker.checkpointer.begin_backup()
        });
        let backup = match begun.context("cannot checkpoint") {
            Ok(backup) => backup,
            Err(error) => return say(Err(error)),
        };
        tracing::info!(act = "backup", "admin");
        // If the backup has gone, each wait ends at once.
        let _ = say(Ok(backup.log_bytes.to_string()));
        await_line();
        let verdict = checkpoint_thread::ask(hub, move |worker| {
            worker.checkpointer.confirm_catalog_copied(backup)
        });
        let _ = say(verdict.map(|()| "held".into()).map_err(Into::into));
        await_line();
        checkpoint_thread::ask(hub, move |worker| worker.checkpointer.end_backup(backup));
        say(Ok("released".into()))
    }

    fn perform(&self, command: Command) -> anyhow::Result<String> {
        match command {
            Command::Redact { room, seq } => {
                let log = || tracing::info!(act = "redact", room = loggable(&room), seq, "admin");
                let found = self.erase(&room, Redact { room, seq }, Scrub::Files, log)?;
                ensure!(
                    found && self.is_redacted(room, seq)?,
                    "/r/{room} retains no message {seq}"
                );
                Ok(self.with_warning(format!("redacted message {seq} of /r/{room}")))
            }
            Command::Purge { room } => {
                let log = || tracing::info!(act = "purge", room = loggable(&room), "admin");
                ensure!(
                    self.erase(&room, PurgeRoom(room), Scrub::Files, log)?,
                    "there is no room /r/{room}"
                );
                Ok(self.with_warning(format!("purged /r/{room}")))
            }
            Command::DeleteNote(id) => {
                let log = || tracing::info!(act = "delete-note", "admin");
                ensure!(
                    self.erase(&id.home(), EraseNote(id), Scrub::Catalog, log)?,
                    "there is no note {id}"
                );
                Ok(self.with_warning(format!("deleted note {id}")))
            }
            Command::Top { count } => Ok(self.top(count)),
            Command::Ban { target, duration } => {
                let micros = duration
                    .map(|duration| i64::try_from(duration.as_micros()).unwrap_or(i64::MAX));
                let until =
                    micros.map(|micros| Timestamp(Timestamp::now().0.saturating_add(micros)));
                let ban = Ban {
                    target: target.clone(),
                    until,
                };
                self.replace_ban(&target, Some(ban.clone()))?;
                tracing::info!(act = "ban", %target, until = until.map(Timestamp::to_text), "admin");
                Ok(format!("banned {ban}"))
            }
            Command::Unban { target } => {
                ensure!(
                    self.replace_ban(&target, None)?,
                    "{target} is not banned; `admin bans` lists what is"
                );
                tracing::info!(act = "unban", %target, "admin");
                Ok(format!("unbanned {target}"))
            }
            Command::Bans => {
                let bans = self.hub.service.shared.rules.copy().bans;
                let lines: Vec<_> = bans
                    .list()
                    .into_iter()
                    .filter(|ban| ban.holds_at(Timestamp::now()))
                    .map(Ban::to_string)
                    .collect();
                Ok(if lines.is_empty() {
                    "no bans".into()
                } else {
                    lines.join("\n")
                })
            }
            Command::Hold => unreachable!("it needs the connection"),
        }
    }

    fn call<C: Call>(&self, home: &Name, call: C) -> anyhow::Result<C::Reply> {
        self.hub.call(home, call).map_err(|refusal| match refusal.kind() {
Kind::CannotRead => anyhow!(
                "its stored bytes cannot be read, so nothing was removed; stop the server, run `technocore-chat \
                 verify --repair`, and then run this again"
            ),
            _ => anyhow!("{}", refusal.body().trim_end()),
        })
    }

    fn with_warning(&self, done: String) -> String {
        match self.hub.directory.root().join(ASIDE_DIRECTORY).exists() {
            true => format!(
                "{done}\nwarning: the files that a repair left in {ASIDE_DIRECTORY}/ may still hold it"
            ),
            false => done,
        }
    }

    /// Returns whether there was anything to remove. The files are scrubbed either way, so that a command that was
    /// interrupted can be run again.
    fn erase(
        &self,
        home: &Name,
        call: impl Call<Reply = bool>,
        scrub: Scrub,
        log: impl FnOnce(),
    ) -> anyhow::Result<bool> {
        let _files = self.files.write().expect("no holder panics");
        let found = self.call(home, call)?;
        if found {
            log();
        }
        let incomplete =
            "its bytes may still be on disk; run the command again once the cause is mended";
        ensure!(
            checkpoint_thread::save_everything(self.hub).context(incomplete)?,
            "the disk is full, so {incomplete}"
        );
        checkpoint_thread::ask(self.hub, move |worker| worker.checkpointer.scrub(scrub))
            .context(incomplete)?;
        while self
            .hub
            .ask_cores(|core| core.shard.borrow().is_up_to_date())
            .contains(&false)
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(found)
    }

    /// A damaged file cannot be rewritten, and an imported room can have holes, so the outcome is read back.
    fn is_redacted(&self, room: Name, seq: Seq) -> anyhow::Result<bool> {
        let cursor = Cursor::Before(seq.saturating_add(1));
        let format = Format::Json;
        let read = shard::Read {
            room,
            cursor,
            limit: 1,
            bytes_max: PAGE_BYTES_MAX,
            format,
        };
        let page = self.call(&room, read)?;
        // Nothing is readable there if the message has since expired or left the ring.
        Ok(Record::parse(&page.records)
            .is_none_or(|record| record.seq == seq && record.text == REDACTED_TEXT))
    }

    fn top(&self, count: usize) -> String {
        let busiest = self.hub.ask(|responder| {
            send(
                &self.hub.coordinator,
                CoordinatorJob::Busiest(count, responder),
            )
        });
        let mut table = format!(
            "{:<28} {:>15} {:>10}",
            "client", "recent requests", "long polls"
        );
        for (client, requests, polls) in busiest {
            table += &format!("\n{:<28} {requests:>15} {polls:>10}", client.to_string());
        }
        table
    }

    /// Makes or lifts a ban. Returns whether the target was banned before.
    fn replace_ban(&self, target: &BanTarget, ban: Option<Ban>) -> anyhow::Result<bool> {
        let mut was_banned = false;
        for old in self.hub.service.shared.rules.copy().bans.list() {
            if old.holds_at(Timestamp::now()) {
                was_banned |= old.target == *target;
            } else {
                // Bans that have ended are cleared here, so that they do not pile up.
                self.set_ban(&old.target, None)?;
            }
        }
        if was_banned || ban.is_some() {
            self.set_ban(target, ban)?;
        }
        Ok(was_banned)
    }

    fn set_ban(&self, target: &BanTarget, ban: Option<Ban>) -> anyhow::Result<()> {
        let rule = SetRule {
            kind: RuleKind::Ban,
            subject: target.to_string(),
            terms: ban.as_ref().map(Ban::terms),
        };
        self.call(&Name::SERVER, rule)
    }
}
