//! Decides whether a request may reach its route, given the token that it carries.

use super::documents::Document;
use super::route::Route;
use super::table::Endpoint;
use super::{Backend, Credential, Exchange, cors};
use crate::http::{Cache, Response};
use crate::protocol::Refusal;

impl<B: Backend> Exchange<'_, B> {
    pub(super) fn check_access(&self, route: &Route<'_>) -> Result<(), Refusal> {
        let is_private = self.settings().require_token;
        match self.visitor.credential {
            // The token can be removed while its request waits for its turn.
            Credential::Valid => self.check_not_revoked(),
            Credential::WrongPrefix => Err(self.refuse_guess()),
            _ if self.is_open_to_all(route) => Ok(()),
            Credential::Absent | Credential::WrongBearer if !is_private => {
                super::admission::browsers::check_host(self.request, self.settings())
            }
            Credential::WrongBearer => Err(self.refuse_guess()),
            Credential::Absent => Err(Refusal::no_token()),
        }
    }

    pub(super) fn check_not_revoked(&self) -> Result<(), Refusal> {
        if self.visitor.client.is_revoked() {
            return Err(Refusal::wrong_token());
        }
        Ok(())
    }

    /// No cache may keep what needed a token, or what was asked for under one.
    pub(super) fn keep_private(&self, response: &mut Response) {
        if self.settings().require_token || self.visitor.credential == Credential::Valid {
            response.cache = Cache::NoStore;
            response.indexable = false;
        }
    }

    fn is_open_to_all(&self, route: &Route<'_>) -> bool {
        match route {
            Route::Fixed(Endpoint::Healthz | Endpoint::Readyz | Endpoint::Primaryz) => true,
            Route::Document(Document::Robots) => true,
            // A request matches these two only if it has the stats token.
            Route::Fixed(Endpoint::Stats | Endpoint::Metrics) => true,
            // A browser sends no `Authorization` until its preflight has been answered.
            _ => cors::preflight(self.request, self.settings()).is_some(),
        }
    }

    /// A wrong token costs its address one read. A right one is never held back by that, so one
    /// agent with a stale token cannot lock out the others at its address.
    fn refuse_guess(&self) -> Refusal {
        let rate = self.shared().rates.read;
        match self.visitor.client.reads.spend(rate, self.now().steady) {
            Ok(_) => Refusal::wrong_token(),
            Err(wait) => Refusal::too_many_guesses(wait),
        }
    }
}
