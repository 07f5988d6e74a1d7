//! A copy on the wire: for each file a line of JSON and then its bytes, and a last line at the end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Channel;
use crate::config::limits::PEER_LINE_BYTES_MAX;
use crate::storage::disk::{CATALOG_FILE, CATALOG_LOG_FILE, DataDirectory, Disk};
use crate::storage::member::is_data_file;

#[derive(Serialize, Deserialize)]
enum CopyLine {
    File {
        path: String,
        bytes: u64,
    },
    /// The copy is whole. Without this line, it is not.
    End,
    Failed(String),
}

/// The way to a host that has proved itself.
pub struct CopySender(BufWriter<Box<dyn Channel>>);

impl CopySender {
    pub(super) fn new(channel: Box<dyn Channel>) -> Self {
        Self(BufWriter::new(channel))
    }

    /// Sends up to `bytes_max` of a file. One that is missing is left out, for the receiver to judge.
    pub fn send_file(&mut self, root: &Path, path: &str, bytes_max: u64) -> Result<()> {
        let file = match File::open(root.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let bytes = file.metadata()?.len().min(bytes_max);
        let path = path.to_owned();
        self.send_line(&CopyLine::File { path, bytes })?;
        let sent = io::copy(&mut file.take(bytes), &mut self.0)?;
        ensure!(sent == bytes, "a file shrank while it was being sent");
        Ok(())
    }

    /// Ends the copy. An `error` must not have come from the middle of `send_file`.
    pub fn finish(mut self, error: Option<String>) -> Result<()> {
        self.send_line(&error.map_or(CopyLine::End, CopyLine::Failed))?;
        Ok(self.0.flush()?)
    }

    fn send_line(&mut self, line: &CopyLine) -> Result<()> {
        serde_json::to_writer(&mut self.0, line)?;
        Ok(self.0.write_all(b"\n")?)
    }
}

pub(super) fn receive(channel: Box<dyn Channel>, copy: &DataDirectory) -> Result<()> {
    // A new directory comes with an empty catalog, which the other host's replaces.
    copy.remove(CATALOG_FILE)?;
    copy.remove(CATALOG_LOG_FILE)?;
    let mut input = BufReader::new(channel);
    loop {
        let mut line = Vec::new();
        let mut limited = input.by_ref().take(PEER_LINE_BYTES_MAX);
        limited.read_until(b'\n', &mut line)?;
        let (path, bytes) = match serde_json::from_slice(&line).context("the copy broke off")? {
            CopyLine::File { path, bytes } => (path, bytes),
            CopyLine::End => return Ok(()),
            CopyLine::Failed(cause) => bail!("{cause}"),
        };
        ensure!(
            is_data_file(&path),
            "the copy holds a file that is not data"
        );
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(copy.root().join(path))?;
        let received = io::copy(&mut input.by_ref().take(bytes), &mut file)?;
        ensure!(received == bytes, "the copy broke off");
    }
}
