//! What a token allows, and for how long.
//!
//! A request keeps the grant under which it began. When the operator changes or removes the token,
//! the old grant records what became of it, so that a wait or a stream knows whether it may go on.

use std::sync::{Arc, OnceLock};

use crate::protocol::{Name, Refusal, Scope, Timestamp};

/// Why a token that the server knew does not work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    Removed,
    /// Only the requests that began under the wider scope are refused.
    Narrowed,
    Expired,
    Suspended,
}

impl From<Lapse> for Refusal {
    fn from(lapse: Lapse) -> Self {
        match lapse {
            Lapse::Removed => Self::wrong_token(),
            Lapse::Narrowed => Self::narrowed_token(),
            Lapse::Expired => Self::expired_token(),
            Lapse::Suspended => Self::suspended_token(),
        }
    }
}

#[derive(Debug)]
pub struct Grant {
    pub name: Name,
    /// A token with no scope may do everything.
    pub scope: Option<Arc<Scope>>,
    pub expires_at: Option<Timestamp>,
    pub(super) is_suspended: bool,
    /// Once the token has changed: a grant that allows no less, or why there is none.
    pub(super) successor: OnceLock<Result<Arc<Grant>, Lapse>>,
}

impl Grant {
    /// The latest grant that the holder of this one may go on under.
    pub fn current(&self) -> &Self {
        let mut grant = self;
        while let Some(Ok(successor)) = grant.successor.get() {
            grant = successor;
        }
        grant
    }

    /// This reads the clock, if the token has an expiry.
    pub fn lapse(&self) -> Option<Lapse> {
        let grant = self.current();
        if let Some(Err(lapse)) = grant.successor.get() {
            Some(*lapse)
        } else if grant.expires_at.is_some_and(|end| Timestamp::now() >= end) {
            Some(Lapse::Expired)
        } else {
            grant.is_suspended.then_some(Lapse::Suspended)
        }
    }

    /// Passes this grant's holders on to `next`, unless that allows less. With none, the token is gone.
    pub(super) fn end(&self, next: Option<&Arc<Self>>) {
        let successor = match next {
            None => Err(Lapse::Removed),
            Some(next) if next.includes(self) => Ok(next.clone()),
            Some(_) => Err(Lapse::Narrowed),
        };
        self.successor.get_or_init(|| successor);
    }

    fn includes(&self, other: &Self) -> bool {
        match (&self.scope, &other.scope) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(own), Some(other)) => own.includes(other),
        }
    }
}
