//! The addresses and keys whose writes the operator refuses.

use std::net::IpAddr;
use std::str::FromStr;

use ahash::AHashMap;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::protocol::{Did, Timestamp};

/// A network or a DID, in its one normal spelling.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BanTarget(String);

impl FromStr for BanTarget {
    type Err = &'static str;

    /// A bare IPv6 address stands for its /64, which is one client.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = match text.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) => IpNet::new(address, if address.is_ipv4() { 32 } else { 64 }).ok(),
            Err(_) => text.parse().ok().map(unmapped),
        };
        let normal = network.map(|network| network.trunc().to_string());
        let normal = normal.or_else(|| Did::parse(text).map(|did| did.to_string()));
        normal
            .map(Self)
            .ok_or("give an IP address, a CIDR range or a did:key")
    }
}

/// Clients are known by their IPv4 address, even where a log shows it mapped into IPv6.
fn unmapped(network: IpNet) -> IpNet {
    let address = Some(network.addr().to_canonical()).filter(IpAddr::is_ipv4);
    let length = network.prefix_len().checked_sub(96);
    address
        .zip(length)
        .and_then(|(address, length)| IpNet::new(address, length).ok())
        .unwrap_or(network)
}

impl std::fmt::Display for BanTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ban {
    pub target: BanTarget,
    pub until: Option<Timestamp>,
}

impl std::fmt::Display for Ban {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.until {
            Some(until) => write!(f, "{} until {until}", self.target),
            None => write!(f, "{} until it is unbanned", self.target),
        }
    }
}

impl Ban {
    pub fn holds_at(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

/// Indexed so that a check costs one lookup for each prefix length in use, however many bans there are.
#[derive(Debug, Default)]
pub struct Bans {
    networks: AHashMap<IpNet, Ban>,
    prefix_lengths: Vec<u8>,
    keys: AHashMap<String, Ban>,
}

impl Bans {
    pub fn new(list: &[Ban]) -> Self {
        let mut bans = Self::default();
        for ban in list {
            match ban.target.0.parse::<IpNet>() {
                Ok(network) => bans.networks.insert(network, ban.clone()),
                Err(_) => bans.keys.insert(ban.target.0.clone(), ban.clone()),
            };
        }
        bans.prefix_lengths = bans.networks.keys().map(IpNet::prefix_len).collect();
        bans.prefix_lengths.sort_unstable();
        bans.prefix_lengths.dedup();
        bans
    }

    pub fn cover(&self, address: IpAddr, did: Option<&Did>, now: Timestamp) -> bool {
        let networks = self
            .prefix_lengths
            .iter()
            .filter_map(|length| IpNet::new(address.to_canonical(), *length).ok());
        let by_address = networks.filter_map(|network| self.networks.get(&network.trunc()));
        by_address
            .chain(did.and_then(|did| self.keys.get(did.as_str())))
            .any(|ban| ban.holds_at(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_range_is_its_ipv4_range() {
        assert_eq!(
            "::ffff:192.0.2.7/120"
                .parse::<BanTarget>()
                .unwrap()
                .to_string(),
            "192.0.2.0/24"
        );
    }

    #[test]
    fn a_ban_covers_its_network_until_it_ends() {
        let ban = |target: &str, until| Ban {
            target: target.parse().unwrap(),
            until,
        };
        let bans = Bans::new(&[
            ban("192.0.2.77/24", None),
            ban("2001:db8::1", Some(Timestamp(10))),
        ]);
        let covers =
            |address: &str, now| bans.cover(address.parse().unwrap(), None, Timestamp(now));
        assert!(
            covers("192.0.2.1", 99) && covers("::ffff:192.0.2.1", 99) && covers("2001:db8::2", 9)
        );
        assert!(
            !covers("192.0.3.1", 0) && !covers("2001:db8:0:1::1", 0) && !covers("2001:db8::1", 10)
        );
    }
}
