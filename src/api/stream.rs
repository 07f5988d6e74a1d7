//! Bodies too large to hold at once, made a piece at a time as the client takes them.

use super::Backend;
use super::keys::KeyStream;
use crate::config::limits::STREAM_CHUNK_BYTES;
use crate::protocol::{Line, Now, Refusal};
use crate::shard::{self, Export, Reply};
use crate::storage::{Load, Loaded};

pub enum Stream {
    Export(Export),
    Keys(KeyStream),
}

impl Stream {
    /// The bytes that are left, if that is known.
    pub fn size(&self) -> Option<u64> {
        let Self::Export(Export { saved, unsaved, .. }) = self else {
            return None;
        };
        let saved_bytes = saved
            .as_ref()
            .map_or(0, |(_, offsets)| offsets.end - offsets.start);
        Some(saved_bytes + unsaved.iter().map(Line::exported_bytes).sum::<usize>() as u64)
    }

    /// Appends the next piece to `out`, or returns false at the end.
    pub async fn next(
        &mut self,
        backend: &impl Backend,
        out: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        match self {
            Self::Keys(keys) => keys.next(backend, out).await,
            Self::Export(Export {
                saved: saved @ Some(_),
                ..
            }) => {
                let (file, left) = saved.take().expect("just matched");
                let offsets = left.start..left.end.min(left.start + STREAM_CHUNK_BYTES as u64);
                // A small export has no reservation, so it must not keep its file open while a client dawdles.
                *saved = (offsets.end < left.end).then(|| (file.clone(), offsets.end..left.end));
                let loaded = fetch(backend, Load::Bytes { file, offsets }).await?;
                let Loaded::Bytes(bytes) = loaded else {
                    unreachable!("asked for bytes")
                };
                match out.is_empty() {
                    true => *out = bytes,
                    false => out.extend(bytes),
                }
                Ok(true)
            }
            Self::Export(Export { unsaved, .. }) => {
                let start = out.len();
                while out.len() - start < STREAM_CHUNK_BYTES
                    && let Some(line) = unsaved.pop_front()
                {
                    out.extend_from_slice(line.json());
                    out.push(b'\n');
                }
                Ok(out.len() > start)
            }
        }
    }
}

pub(super) async fn fetch(backend: &impl Backend, load: Load) -> Result<Loaded, Refusal> {
    match backend
        .call(
            backend.core(),
            shard::Request::Fetch(load.into()),
            Now::read(),
        )
        .await?
    {
        Reply::Fetched(loaded) => Ok(*loaded),
        other => unreachable!("a fetch was answered with {other:?}"),
    }
}
