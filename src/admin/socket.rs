//! The admin socket: making it, and one conversation on it.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;

use super::Admin;
use super::command::{AdminReply, BackupRequest};
use crate::config::limits::{ADMIN_COMMAND_BYTES_MAX, ADMIN_RETRY_INTERVAL};
use crate::server::{Hub, spawn};
use crate::storage::disk::SOCKET_FILE;

/// A socket's path may be about a hundred bytes long, so it is reached through the open directory.
pub fn at_socket<T>(root: &Path, action: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let directory = fs::File::open(root)?;
    let path = format!("/proc/self/fd/{}/{SOCKET_FILE}", directory.as_raw_fd());
    action(&path)
}

/// Opens the socket of a server that is starting, and takes commands on it from then on.
pub fn start(hub: &'static Hub) -> io::Result<()> {
    let admin = Arc::new(Admin {
        hub,
        token_changes: Default::default(),
        rewrites: Default::default(),
    });
    // The first try is made here, so that the socket is there once the server says that it serves.
    let first_try = at_socket(hub.directory.root(), bind);
    spawn("admin".into(), move || {
        let listener = first_try.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot make the admin socket; serving without it until that works");
            bind_when_possible(hub.directory.root())
        });
        loop {
            if let Err(error) = accept(&listener, admin.clone()) {
                tracing::warn!(%error, "cannot take an admin command");
                std::thread::sleep(ADMIN_RETRY_INTERVAL);
            }
        }
    })
}

fn bind(path: &str) -> io::Result<UnixListener> {
    // This process holds the directory's lock, so any socket here is a dead server's.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// A full XFS has no room for even a socket's inode.
fn bind_when_possible(root: &Path) -> UnixListener {
    loop {
        std::thread::sleep(ADMIN_RETRY_INTERVAL);
        if let Ok(listener) = at_socket(root, bind) {
            tracing::info!("made the admin socket");
            return listener;
        }
    }
}

fn accept(listener: &UnixListener, admin: Arc<Admin>) -> io::Result<()> {
    let (stream, _) = listener.accept()?;
    // An error here means that the operator has hung up, so there is nobody to tell.
    spawn("admin-command".into(), move || _ = admin.converse(&stream))
}

/// The way to the operator's terminal.
#[derive(Clone, Copy)]
pub(super) struct AdminOutput<'a>(&'a UnixStream);

impl AdminOutput<'_> {
    pub fn send(mut self, reply: &AdminReply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }

    pub fn conclude(self, outcome: anyhow::Result<String>) -> io::Result<()> {
        match outcome {
            Ok(last_line) => self.send(&AdminReply::Ok(last_line)),
            Err(error) => self.send(&AdminReply::Err(format!("{error:#}"))),
        }
    }
}

impl Admin {
    fn converse(&self, stream: &UnixStream) -> io::Result<()> {
        let output = AdminOutput(stream);
        let mut input = BufReader::new(stream.take(ADMIN_COMMAND_BYTES_MAX));
        let mut line = String::new();
        input.read_line(&mut line)?;
        if let Ok(request) = serde_json::from_str::<BackupRequest>(&line) {
            return self.hold_for_backup(request, input, output);
        }
        let outcome = match serde_json::from_str(&line) {
            Ok(command) => self.perform(command, output),
            Err(error) => Err(anyhow!(
                "the server does not know this command; is it an older version? ({error})"
            )),
        };
        output.conclude(outcome)
    }
}
