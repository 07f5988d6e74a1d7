//! `admin`: sends one command to the running server, over the socket in its data directory.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Subcommand;
use jiff::SpanRelativeTo;

use crate::coordinator::BanTarget;
use crate::protocol::{Name, Namespace, NoteId, Seq};
use crate::server::admin::{Command, Verdict, at_socket};

#[derive(Subcommand)]
pub enum Act {
    /// Replace one message's text, and erase the old text from disk
    Redact {
        #[arg(value_parser = name)]
        room: Name,
        seq: Seq,
    },
    /// Erase every message of a room; its seq goes on
    Purge {
        #[arg(value_parser = name)]
        room: Name,
    },
    /// Erase a note
    DeleteNote {
        #[arg(value_parser = namespace)]
        ns: Namespace,
        #[arg(value_parser = name)]
        key: Name,
    },
    /// Show the busiest clients
    Top {
        /// How many to show
        #[arg(long, default_value_t = 20)]
        count: usize,
    },
    /// Refuse writes from an address, a CIDR range or a DID
    Ban {
        target: BanTarget,
        /// How long, such as 90s, 1h or 7d; until `unban` if left out
        #[arg(long = "for", value_parser = duration)]
        duration: Option<Duration>,
    },
    /// Lift a ban
    Unban { target: BanTarget },
    /// List the bans in force
    Bans,
}

fn name(text: &str) -> Result<Name, &'static str> {
    Name::parse(text.as_bytes())
        .ok_or("a name is 1 to 48 of a-z 0-9 _ -, with no /r/ or /kv/ before it")
}

fn namespace(text: &str) -> Result<Namespace, &'static str> {
    Namespace::parse(text.as_bytes())
        .ok_or("a namespace is a did:key or 1 to 48 of a-z 0-9 _ -, with no /kv/ before it")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = span.ok().and_then(|signed| Duration::try_from(signed).ok());
    let century = Duration::from_secs(100 * 365 * 86_400);
    duration
        .filter(|duration| !duration.is_zero() && *duration <= century)
        .ok_or("give a time such as 90s, 1h or 7d")
}

pub fn run(root: &Path, act: Act) -> anyhow::Result<()> {
    let command = match act {
        Act::Redact { room, seq } => Command::Redact { room, seq },
        Act::Purge { room } => Command::Purge { room },
        Act::DeleteNote { ns, key } => Command::DeleteNote(NoteId { ns: ns.into(), key }),
        Act::Top { count } => Command::Top { count },
        Act::Ban { target, duration } => Command::Ban { target, duration },
        Act::Unban { target } => Command::Unban { target },
        Act::Bans => Command::Bans,
    };
    let no_server = || {
        format!(
            "no server is running on {}; start it, or set CHAT_ROOT",
            root.display()
        )
    };
    let text = Session::connect(root)?
        .with_context(no_server)?
        .exchange(&command)?;
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// While this lives, the server deletes no ring file.
pub struct Hold {
    session: Session,
    /// How much of the catalog's log a backup must copy.
    pub log_bytes: u64,
}

/// Has the running server, if there is one, checkpoint every write that it has answered.
pub fn hold(root: &Path) -> anyhow::Result<Option<Hold>> {
    let Some(mut session) = Session::connect(root)? else {
        return Ok(None);
    };
    let log_bytes = session.exchange(&Command::Hold)?.parse().map_err(|_| {
        anyhow!(
            "the running server is an older version; stop it, or back it up with its own binary"
        )
    })?;
    Ok(Some(Hold { session, log_bytes }))
}

impl Hold {
    /// Succeeds only if the same server has held until now. The first call lets the catalog
    /// change again, and the second ends the hold.
    pub fn confirm(&mut self) -> anyhow::Result<()> {
        self.session.exchange(&Command::Hold).map(drop)
    }
}

struct Session(BufReader<UnixStream>);

impl Session {
    fn connect(root: &Path) -> anyhow::Result<Option<Self>> {
        match at_socket(root, |path| UnixStream::connect(path)) {
            Ok(stream) => Ok(Some(Self(BufReader::new(stream)))),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(None)
            }
            Err(error) => {
                Err(error).with_context(|| format!("cannot reach the server on {}", root.display()))
            }
        }
    }

    /// Says that it is still waiting every few seconds: an erasure can take a while, and waits for any backup.
    fn exchange(&mut self, command: &Command) -> anyhow::Result<String> {
        let stopped = "the server stopped before it answered";
        writeln!(self.0.get_mut(), "{}", serde_json::to_string(command)?).context(stopped)?;
        self.0
            .get_ref()
            .set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut line = Vec::new();
        while let Err(error) = self.0.read_until(b'\n', &mut line) {
            match error.kind() {
                io::ErrorKind::WouldBlock => eprintln!("the server is still working on it"),
                _ => return Err(error).context(stopped),
            }
        }
        serde_json::from_slice::<Verdict>(&line)
            .context(stopped)?
            .map_err(|cause| anyhow!(cause))
    }
}
