//! Cuts a stretch of journal into whole frames, frames that can be mended, and gaps.

use std::borrow::Cow;

use super::mend;
use crate::protocol::Record;
use crate::storage::journal::frame::{self, Frame, HEADER_BYTES};
use crate::storage::journal::{Entry, Stream};

/// Less than any message's entry, whose record alone is longer.
const MESSAGE_BYTES_MIN: u64 = 64;

pub struct Piece<'a> {
    pub position: u64,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    /// Valid entries: borrowed from a whole frame, or owned if the frame had to be mended.
    Payload(Cow<'a, [u8]>),
    Gap(&'a [u8]),
}

impl Piece<'_> {
    pub fn is_whole(&self) -> bool {
        matches!(self.content, Content::Payload(Cow::Borrowed(_)))
    }
}

pub fn pieces(stream: &Stream) -> impl Iterator<Item = Piece<'_>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let position = stream.start + offset as u64;
        let (content, size) = first_piece(
            Some(&stream.bytes[offset..]).filter(|rest| !rest.is_empty())?,
            position,
        );
        offset += size;
        Some(Piece { position, content })
    })
}

fn first_piece(bytes: &[u8], position: u64) -> (Content<'_>, usize) {
    if let Some(frame) =
        Frame::decode(bytes, position).filter(|frame| entries(frame.payload).is_some())
    {
        return (Content::Payload(frame.payload.into()), frame.size());
    }
    let next = Frame::search(&bytes[1..], position + 1).next();
    let gap = &bytes[..next.map_or(bytes.len(), |(next, _)| (next - position) as usize)];
    // The length field may be the wrong byte, or the gap may hold more than one frame.
    let declared = declared_size(gap, position).and_then(|size| gap.get(..size as usize));
    match declared
        .into_iter()
        .chain([gap])
        .find_map(|frame| mended_payload(frame, position))
    {
        Some(payload) => (
            Content::Payload(payload.clone().into()),
            HEADER_BYTES + payload.len(),
        ),
        None => (Content::Gap(gap), gap.len()),
    }
}

fn mended_payload(damaged: &[u8], position: u64) -> Option<Vec<u8>> {
    let checksum = u32::from_le_bytes(*damaged.get(4..HEADER_BYTES)?.first_chunk()?);
    let mut mended = damaged.to_vec();
    mend::restore(&mut mended[8..], checksum).then_some(())?;
    // The header says where the frame lies and how long it is, which is known.
    let mut expected = mended.clone();
    frame::seal(&mut expected, position, 0);
    (mended[8..20] == expected[8..20] && entries(&mended[HEADER_BYTES..]).is_some())
        .then(|| mended.split_off(HEADER_BYTES))
}

/// The size in the header at the start of `gap`, if that header still knows its own position.
fn declared_size(gap: &[u8], position: u64) -> Option<u64> {
    let (length, rest) = gap.get(8..)?.split_first_chunk()?;
    rest.starts_with(&position.to_le_bytes())
        .then(|| HEADER_BYTES as u64 + u64::from(u32::from_le_bytes(*length)))
}

/// `None` unless all of `payload` is entries that a start would accept.
pub fn entries(mut payload: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while !payload.is_empty() {
        let entry;
        (entry, payload) = Entry::decode(payload).filter(|(entry, _)| is_plausible(entry))?;
        entries.push(entry);
    }
    Some(entries)
}

/// A message states its seq, its time and its nonce twice, so damage to one of them shows.
fn is_plausible(entry: &Entry<'_>) -> bool {
    let Entry::Message(message) = entry else {
        return true;
    };
    let stated = (
        message.seq,
        message.at,
        message.signer.map(|signer| signer.nonce),
    );
    Record::parse(message.json)
        .is_some_and(|record| (record.seq, record.time(), record.nonce) == stated)
}

/// What still looks like an entry in a gap. It shows what was written to, but no checksum vouches for it.
pub fn traces(gap: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    (0..gap.len())
        .filter_map(|offset| Some(Entry::decode(&gap[offset..])?.0))
        .filter(is_plausible)
}

/// The most messages that a gap can have held. A frame that is cut short held more than is left of it.
pub fn messages_max(gap: &[u8], position: u64) -> u64 {
    declared_size(gap, position)
        .unwrap_or(0)
        .max(gap.len() as u64)
        .div_ceil(MESSAGE_BYTES_MIN)
}
