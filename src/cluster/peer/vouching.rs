//! Vouching on the wire. A standby sends its position in the log, and the primary answers with one
//! byte, which is 1 if that is the whole log.

use anyhow::Result;

use super::{Channel, read_array, send};
use crate::storage::journal::LogPosition;

/// A position has three numbers, and postcard writes none in more than ten bytes.
const QUESTION_BYTES: usize = 30;

/// A standby's connection to the primary.
pub struct LinkToPrimary(pub(super) Box<dyn Channel>);

impl LinkToPrimary {
    /// After an error the link must be dropped, or a late answer would pass for the next one.
    pub fn vouches_for(&mut self, position: LogPosition) -> Result<bool> {
        let mut question = [0; QUESTION_BYTES];
        postcard::to_slice(&position, &mut question)?;
        send(&mut self.0, &question)?;
        Ok(read_array(&mut self.0)? == [1])
    }
}

/// The primary's end of that connection.
pub struct LinkToStandby(pub(super) Box<dyn Channel>);

impl LinkToStandby {
    /// Waits for the next question, and answers it.
    pub fn answer(&mut self, vouches_for: impl FnOnce(LogPosition) -> bool) -> Result<()> {
        let question: [u8; QUESTION_BYTES] = read_array(&mut self.0)?;
        let position = postcard::from_bytes(&question)?;
        send(&mut self.0, &[u8::from(vouches_for(position))])
    }
}
