//! The refusals that keep a web page from acting as the person who has it open.

use super::{Kind, Refusal};

impl Refusal {
    pub fn prefetch() -> Self {
        let rest = " the browser fetched this write ahead of time, and nothing was stored. Open the \
                    URL again to send it.";
        Self::new(Kind::Prefetch, rest)
    }

    pub fn foreign_host() -> Self {
        let rest = " a team's server answers only to its address, localhost, or the name in \
                    CHAT_PUBLIC_URL, so that no web page can read it. Use one of those or a token, \
                    or have the operator set CHAT_PUBLIC_URL or CHAT_AUDIENCE=public.";
        Self::new(Kind::ForeignHost, rest)
    }

    pub fn cross_site() -> Self {
        let rest = " a page of another site sent this, and nothing was stored. Send it with a token, \
                    or have the operator add the page's origin to CHAT_CORS_ORIGINS.";
        Self::new(Kind::CrossSite, rest)
    }
}
