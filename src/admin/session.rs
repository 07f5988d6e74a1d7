//! A connection to the running server, over the socket in its data directory.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, bail};
use serde::Serialize;

use super::command::{AdminCommand, AdminReply, BackupRequest};
use super::socket::at_socket;
use crate::config::limits::ADMIN_PATIENCE;

const STOPPED: &str = "the server stopped before it answered";

struct AdminSession(BufReader<UnixStream>);

impl AdminSession {
    /// Returns `None` if no server is running.
    fn connect(root: &Path) -> anyhow::Result<Option<Self>> {
        let stream = match at_socket(root, |path| UnixStream::connect(path)) {
            Ok(stream) => stream,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::ConnectionRefused => return Ok(None),
                _ => bail!("cannot reach the server on {}: {error}", root.display()),
            },
        };
        stream.set_read_timeout(Some(ADMIN_PATIENCE))?;
        Ok(Some(Self(BufReader::new(stream))))
    }

    /// Sends a request, prints the output that comes before its end, and returns its last line.
    fn exchange(&mut self, request: &impl Serialize) -> anyhow::Result<String> {
        let request = serde_json::to_string(request)?;
        writeln!(self.0.get_mut(), "{request}").context(STOPPED)?;
        loop {
            match self.receive()? {
                AdminReply::Print(text) => io::stdout().write_all(text.as_bytes())?,
                AdminReply::Remark(line) => eprintln!("{line}"),
                AdminReply::Ok(last_line) => return Ok(last_line),
                AdminReply::Err(cause) => bail!(cause),
            }
        }
    }

    /// Says now and then that it is still waiting, since an erasure can be slow and waits for backups.
    fn receive(&mut self) -> anyhow::Result<AdminReply> {
        let mut line = Vec::new();
        while let Err(error) = self.0.read_until(b'\n', &mut line) {
            match error.kind() {
                ErrorKind::WouldBlock => eprintln!("the server is still working on it"),
                _ => return Err(error).context(STOPPED),
            }
        }
        serde_json::from_slice(&line).context(STOPPED)
    }
}

/// Has the running server carry out a command, and prints its output.
pub fn run(root: &Path, command: &AdminCommand) -> anyhow::Result<()> {
    let Some(mut session) = AdminSession::connect(root)? else {
        bail!(
            "no server is running on {}; start it, or set CHAT_ROOT",
            root.display()
        );
    };
    let last_line = session.exchange(command)?;
    if !last_line.is_empty() {
        writeln!(io::stdout(), "{last_line}")?;
    }
    Ok(())
}

/// While this lives, the server deletes no ring.
pub struct Hold {
    session: AdminSession,
    /// How much of the catalog's log a backup must copy.
    pub log_bytes: u64,
}

/// Has the running server, if there is one, checkpoint every write that it has answered.
pub fn hold(root: &Path, may_be_stale: bool) -> anyhow::Result<Option<Hold>> {
    let Some(mut session) = AdminSession::connect(root)? else {
        return Ok(None);
    };
    let request = match may_be_stale {
        true => BackupRequest::HoldStale,
        false => BackupRequest::Hold,
    };
    let Ok(log_bytes) = session.exchange(&request)?.parse() else {
        bail!("the running server is an older version; stop it, or back it up with its own binary");
    };
    Ok(Some(Hold { session, log_bytes }))
}

impl Hold {
    /// Succeeds only if the same server has held until now. The first call lets the catalog
    /// change again, and the second ends the hold.
    pub fn confirm(&mut self) -> anyhow::Result<()> {
        self.session.exchange(&BackupRequest::Hold).map(drop)
    }
}
