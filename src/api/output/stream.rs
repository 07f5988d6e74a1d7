//! Bodies too large to hold at once, made a piece at a time as the client takes them.

use std::sync::Arc;
use std::time::Duration;

use super::Parts;
use crate::api::Backend;
use crate::api::notes::KeyStream;
use crate::api::rooms::EventStream;
use crate::config::limits::{
    EVENT_STREAM_LIFETIME, REPLY_TIMEOUT, STREAM_CHUNK_BYTES, STREAM_TIMEOUT,
};
use crate::protocol::{Line, Now, Refusal, Scope};
use crate::shard::{Export, ReadExportBytes};

pub enum Stream {
    Announcements(Announcements),
    Events(EventStream),
    Export(Export),
    Keys(KeyStream),
    Parts(Parts),
}

impl Stream {
    /// The bytes that are left, if that is known.
    pub fn size(&self) -> Option<u64> {
        if let Self::Parts(parts) = self {
            return Some(parts.size() as u64);
        }
        let Self::Export(Export { saved, unsaved, .. }) = self else {
            return None;
        };
        let saved_bytes = saved
            .as_ref()
            .map_or(0, |(_, offsets)| offsets.end - offsets.start);
        Some(saved_bytes + unsaved.iter().map(Line::exported_bytes).sum::<usize>() as u64)
    }

    /// Returns how much of the buffer budget the stream holds for itself.
    pub fn reserved_bytes(&self) -> usize {
        match self {
            Self::Export(export) | Self::Announcements(Announcements { export, .. }) => {
                export.reservation.bytes()
            }
            Self::Keys(keys) => keys.reservation.bytes(),
            Self::Events(_) | Self::Parts(_) => 0,
        }
    }

    /// Returns whether the body is whole wherever it ends, so that a stop need not wait for it.
    pub fn is_open_ended(&self) -> bool {
        matches!(self, Self::Events(_))
    }

    /// Returns how long the client may take over the whole body.
    pub fn timeout(&self) -> Duration {
        match self {
            Self::Announcements(_) | Self::Export(_) | Self::Keys(_) => STREAM_TIMEOUT,
            Self::Parts(_) => REPLY_TIMEOUT,
            Self::Events(_) => EVENT_STREAM_LIFETIME + REPLY_TIMEOUT,
        }
    }

    /// Appends the next piece to `out`, or returns false at the end.
    pub async fn next(
        &mut self,
        backend: &impl Backend,
        out: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        match self {
            Self::Events(events) => events.next(backend, out).await,
            // These are boxed, so that each of many event streams need not be as large as they are.
            Self::Keys(keys) => Box::pin(keys.next(backend, out)).await,
            Self::Export(export) => Box::pin(next_of_export(export, backend, out)).await,
            Self::Announcements(own) => Box::pin(own.next(backend, out)).await,
            Self::Parts(parts) => Ok(parts.next(out)),
        }
    }
}

/// An export of the events room, without the rooms that are out of a scope.
pub struct Announcements {
    export: Export,
    scope: Arc<Scope>,
    /// The start of a line whose end is in the export's next piece.
    unfinished: Vec<u8>,
}

impl Announcements {
    pub fn new(export: Export, scope: Arc<Scope>) -> Self {
        Self {
            export,
            scope,
            unfinished: Vec::new(),
        }
    }

    async fn next(&mut self, backend: &impl Backend, out: &mut Vec<u8>) -> Result<bool, Refusal> {
        let mut piece = std::mem::take(&mut self.unfinished);
        let goes_on = next_of_export(&mut self.export, backend, &mut piece).await?;
        for line in piece.split_inclusive(|byte| *byte == b'\n') {
            if !line.ends_with(b"\n") {
                self.unfinished = line.to_vec();
            } else if self.scope.reads_announcement(line) {
                out.extend_from_slice(line);
            }
        }
        Ok(goes_on)
    }
}

async fn next_of_export(
    export: &mut Export,
    backend: &impl Backend,
    out: &mut Vec<u8>,
) -> Result<bool, Refusal> {
    let start = out.len();
    if let Some((file, left)) = export.saved.take() {
        let offsets = left.start..left.end.min(left.start + STREAM_CHUNK_BYTES as u64);
        // A small export has no reservation, so it must not keep its file open while a client dawdles.
        if offsets.end < left.end {
            export.saved = Some((file.clone(), offsets.end..left.end));
        }
        let read = ReadExportBytes { file, offsets };
        out.extend(backend.call(backend.core(), read, Now::read()).await?);
    } else if export.unsaved.is_empty() {
        return Ok(false);
    } else {
        while out.len() - start < STREAM_CHUNK_BYTES
            && let Some(line) = export.unsaved.pop_front()
        {
            out.extend_from_slice(line.json());
            out.push(b'\n');
        }
    }
    // The rest of the snapshot may hold what the operator has just erased.
    if export.is_cut() {
        out.truncate(start);
        return Err(Refusal::cannot_read());
    }
    Ok(true)
}
