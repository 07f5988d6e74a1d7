//! Why a request brought no 200.

use std::fmt;

use crate::protocol::Refusal;
use crate::protocol::refusal::Problem;

/// No text in a failure holds the client's token.
#[derive(Debug)]
pub enum Failure {
    /// The client sent nothing, for the reason in these words.
    NotSent(String),
    /// The instance, or something in front of it, said no. Nothing was stored.
    Refused(Box<Problem>),
    /// The reply was a 200, but not one of an instance.
    Foreign,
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
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Refused(problem) => Some(problem),
            _ => None,
        }
    }

    /// The key's last nonce, if that is why a signed write was refused.
    pub fn last_nonce(&self) -> Option<u64> {
        self.problem()?.facts.last_nonce.as_ref()?.parse().ok()
    }

    /// Whether the same request may succeed later.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Lost { .. } => true,
            Self::Refused(problem) => matches!(problem.status, 429 | 503),
            Self::NotSent(_) | Self::Foreign => false,
        }
    }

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
            Self::NotSent(text) => f.write_str(text),
            Self::Refused(problem) => f.write_str(&problem.detail),
            Self::Foreign => {
                f.write_str("the reply is not one of technocore-chat. Check TECHNOCORE_URL\n")
            }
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
