//! Why a request brought no 200.

use std::fmt;
use std::time::Duration;

use crate::protocol::Refusal;

/// No text in a failure holds the client's token.
#[derive(Debug)]
pub enum Failure {
    /// The client sent nothing, for the reason in these words.
    NotSent(String),
    /// The instance, or something in front of it, said no. Nothing was stored.
    Refused {
        status: u16,
        text: String,
        retry_after: Option<Duration>,
    },
    /// No word came from the instance.
    Lost {
        cause: String,
        /// Whether a write's body left this machine.
        may_be_stored: bool,
        /// Whether it was a broken connection or a proxy's 502, as during a restart.
        is_passing: bool,
    },
}

impl Failure {
    pub fn may_be_stored(&self) -> bool {
        matches!(
            self,
            Self::Lost {
                may_be_stored: true,
                ..
            }
        )
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::NotSent(refusal.into_body())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSent(text) | Self::Refused { text, .. } => f.write_str(text),
            Self::Lost {
                cause,
                may_be_stored: true,
                ..
            } => writeln!(
                f,
                "{cause}\nthe write may have been stored. Read before you repeat it."
            ),
            Self::Lost { cause, .. } => writeln!(
                f,
                "{cause}\nnothing was written. Check that the server is up, and that TECHNOCORE_URL is right."
            ),
        }
    }
}

impl std::error::Error for Failure {}
