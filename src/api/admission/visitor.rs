//! Who sent a request. The connection finds that out before the request runs, since a client's
//! shares of memory, time and connections apply to every request, whatever its route.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use crate::api::Service;
use crate::coordinator::{Client, Grant, Lapse, TOKEN_MARK};
use crate::http::Request;
use crate::protocol::Timestamp;

/// What a request says about its sender, beyond its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential {
    Absent,
    Valid,
    /// The path has a prefix, and its token is none that the server knows.
    WrongPrefix,
    /// The bearer is unknown, though it may be meant for a proxy, or be the stats token.
    WrongBearer,
    /// The token is known, and has expired or is suspended.
    Lapsed(Lapse),
    /// The token is unknown here, but this host may lack its cluster's latest tokens.
    Unconfirmed,
}

pub struct Visitor {
    /// This is the peer's address, or the one that a trusted proxy passed on.
    pub address: IpAddr,
    /// This is the client of a valid token, or else that of the address.
    pub client: Arc<Client>,
    pub credential: Credential,
}

impl Visitor {
    pub fn new(address: IpAddr, client: Arc<Client>) -> Self {
        Self {
            address,
            client,
            credential: Credential::Absent,
        }
    }

    /// Returns whether a ban covers this visitor, or the key that it signs with.
    pub fn is_banned(
        &self,
        service: &Service,
        core: usize,
        did: Option<&str>,
        now: Timestamp,
    ) -> bool {
        service
            .shared
            .rules
            .read(core, |rules| match self.client.token_name() {
                Some(name) => rules.bans.cover_token(name, did, now),
                None => rules.bans.cover(self.address, did, now),
            })
    }
}

/// A visitor is shown as its token's name, or else as its address.
impl fmt::Display for Visitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.client.token_name() {
            Some(name) => write!(f, "{TOKEN_MARK}{name}"),
            None => self.address.fmt(f),
        }
    }
}

/// Looks up the token that a request carries, and returns its client if it is valid. A token in the
/// path wins over one in a header.
pub fn check_token(
    request: &Request<'_>,
    service: &Service,
    core: usize,
) -> (Credential, Option<Arc<Client>>) {
    let (secret, if_wrong) = match (request.prefix_token, request.bearer_token()) {
        (Some(secret), _) => (secret, Credential::WrongPrefix),
        (None, Some(secret)) => (secret.as_bytes(), Credential::WrongBearer),
        (None, None) => return (Credential::Absent, None),
    };
    let shared = &service.shared;
    let client = shared.rules.read(core, |rules| {
        let token = rules.tokens.find(secret)?;
        Some(token.client(&shared.settings).clone())
    });
    let Some(client) = client else {
        return (if_wrong, None);
    };
    match client.grant().and_then(Grant::lapse) {
        Some(lapse) => (Credential::Lapsed(lapse), None),
        None => (Credential::Valid, Some(client)),
    }
}

/// Takes the last item of the header's last line, which the nearest proxy wrote and a client cannot.
pub fn forwarded_address(request: &Request<'_>, header: &str) -> Option<IpAddr> {
    let line = request.headers(header).last()?;
    let item = line.rsplit(|byte| *byte == b',').next()?;
    let item = std::str::from_utf8(item).ok()?.trim();
    if let Ok(address) = item.parse() {
        return Some(address);
    }
    let with_port: SocketAddr = item.parse().ok()?;
    Some(with_port.ip())
}
