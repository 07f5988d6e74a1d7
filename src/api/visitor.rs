//! Who sent a request. The connection finds that out before the request runs, since a client's
//! shares of memory, time and connections apply to every request, whatever its route.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::Service;
use crate::coordinator::Client;
use crate::http::Request;
use crate::protocol::{Did, Timestamp};

pub struct Visitor {
    /// This is the peer's address, or the one that a trusted proxy passed on.
    pub address: IpAddr,
    pub client: Arc<Client>,
    /// A handler sets this when the request has spent from a bucket, and the connection clears it.
    pub has_paid: Cell<bool>,
}

impl Visitor {
    pub fn new(address: IpAddr, client: Arc<Client>) -> Self {
        Self {
            address,
            client,
            has_paid: Cell::new(false),
        }
    }

    /// Returns whether a ban covers this visitor, or the key that it signs with.
    pub fn is_banned(
        &self,
        service: &Service,
        core: usize,
        did: Option<&Did>,
        now: Timestamp,
    ) -> bool {
        service
            .shared
            .rules
            .read(core, |rules| rules.bans.cover(self.address, did, now))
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
