//! Cuts a stretch of journal into whole frames and the gaps between them.

use crate::config::limits::MESSAGE_ENTRY_BYTES_MIN;
use crate::protocol::Record;
use crate::storage::format::DataFormat;
use crate::storage::journal::frame::{Frame, HEADER_BYTES};
use crate::storage::journal::{Entry, Stretch};

pub struct Piece<'a> {
    pub position: u64,
    pub bytes: &'a [u8],
    /// A whole frame's payload. A gap has none.
    pub payload: Option<&'a [u8]>,
}

pub fn pieces(stream: &Stretch) -> impl Iterator<Item = Piece<'_>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let rest = &stream.bytes[offset..];
        if rest.is_empty() {
            return None;
        }
        let piece = first_piece(rest, stream.start + offset as u64);
        offset += piece.bytes.len();
        Some(piece)
    })
}

fn first_piece(bytes: &[u8], position: u64) -> Piece<'_> {
    let frame = Frame::decode(bytes, position);
    let size = match frame {
        Some(frame) => frame.size(),
        None => match Frame::search(bytes, position).next() {
            Some((next, _)) => (next - position) as usize,
            None => bytes.len(),
        },
    };
    Piece {
        position,
        bytes: &bytes[..size],
        payload: frame.map(|frame| frame.payload),
    }
}

impl<'a> Piece<'a> {
    /// Returns the entries, if this is a whole frame and a start would accept them all.
    pub fn entries(&self, format: DataFormat) -> Option<Vec<Entry<'a>>> {
        let entries = format.entries(self.payload?)?;
        entries.iter().all(is_plausible).then_some(entries)
    }

    /// Returns what still looks like an entry in a gap.
    ///
    /// No checksum vouches for these traces. They may close a room or spend a nonce, and none of
    /// their text is ever served.
    pub fn traces(&self, format: DataFormat) -> Vec<Entry<'a>> {
        let mut traces = Vec::new();
        let mut decoded = Vec::new();
        for offset in 0..self.bytes.len() {
            format.decode_first(&self.bytes[offset..], &mut decoded);
            traces.extend(decoded.drain(..).filter(is_guarded));
        }
        traces
    }
}

/// A message states its seq, its time and its nonce twice, so damage to one of them shows.
fn is_plausible(entry: &Entry<'_>) -> bool {
    let Entry::Message(message) = entry else {
        return true;
    };
    Record::parse(message.json).is_some_and(|record| {
        record.seq == message.seq
            && record.time() == message.at
            && record.nonce == message.signer.map(|signer| signer.nonce)
    })
}

/// Whether losing the entry without a trace would let someone in, or let a signed write repeat.
fn is_guarded(entry: &Entry<'_>) -> bool {
    match entry {
        Entry::Message(_) => is_plausible(entry),
        Entry::SetNote { id, .. } => id.policy().is_ownership(),
        Entry::RemoveRoom { .. }
        | Entry::Redact { .. }
        | Entry::RemoveMessages { .. }
        | Entry::DropBefore { .. }
        | Entry::ForgetName { .. }
        | Entry::DeleteNote { .. }
        | Entry::SpendNonce { .. }
        | Entry::ForgetNonce { .. }
        | Entry::SetRule { .. } => false,
    }
}

/// The most messages that a gap can have held. A frame that is cut short held more than is left.
pub fn messages_max(gap: &[u8], position: u64) -> u64 {
    let declared = declared_size(gap, position).unwrap_or(0);
    declared
        .max(gap.len() as u64)
        .div_ceil(MESSAGE_ENTRY_BYTES_MIN)
}

/// The size in the header at the start of `gap`, if that header still knows its own position.
fn declared_size(gap: &[u8], position: u64) -> Option<u64> {
    let (length, rest) = gap.get(8..)?.split_first_chunk()?;
    rest.starts_with(&position.to_le_bytes())
        .then(|| HEADER_BYTES as u64 + u64::from(u32::from_le_bytes(*length)))
}
