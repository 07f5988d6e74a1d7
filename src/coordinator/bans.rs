//! The addresses, keys and tokens whose writes the operator refuses.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::str::FromStr;

use ahash::AHashMap;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::TOKEN_MARK;
use crate::protocol::{Did, Name, Timestamp};

/// A network, a DID or a token, in its one normal spelling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
        let token = Name::parse(text.strip_prefix(TOKEN_MARK).unwrap_or(text).as_bytes());
        let normal = normal.or_else(|| token.map(|name| format!("{TOKEN_MARK}{name}")));
        normal
            .map(Self)
            .ok_or("give an IP address, a CIDR range, a did:key or a token's name")
    }
}

impl BanTarget {
    pub fn token_name(&self) -> Option<Name> {
        Name::parse(self.0.strip_prefix(TOKEN_MARK)?.as_bytes())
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

impl BanTarget {
    pub fn network(&self) -> Option<IpNet> {
        self.0.parse().ok()
    }
}

impl std::fmt::Display for BanTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ban {
    pub target: BanTarget,
    pub until: Option<Timestamp>,
}

/// The terms of a ban's rule. Its subject is the target.
#[derive(Serialize, Deserialize)]
struct BanTerms {
    until: Option<Timestamp>,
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

    /// The terms under which the ban is stored as a rule.
    pub fn terms(&self) -> String {
        serde_json::json!(BanTerms { until: self.until }).to_string()
    }
}

/// A check costs one lookup for each prefix length in use, however many bans there are.
#[derive(Clone, Debug, Default)]
pub struct Bans {
    networks: AHashMap<IpNet, Ban>,
    /// Every length that a banned network has had in this run.
    prefix_lengths: BTreeSet<u8>,
    /// These are the bans of keys and of tokens, by their targets.
    keys: AHashMap<String, Ban>,
}

impl Bans {
    /// Makes, replaces or lifts a ban. Returns `None` if the rule cannot be parsed.
    pub(super) fn set(&mut self, subject: &str, terms: Option<&str>) -> Option<()> {
        let target: BanTarget = subject.parse().ok()?;
        let network = target.network();
        let Some(terms) = terms else {
            match network {
                Some(network) => self.networks.remove(&network),
                None => self.keys.remove(&target.0),
            };
            return Some(());
        };
        let BanTerms { until } = serde_json::from_str(terms).ok()?;
        let ban = Ban { target, until };
        if let Some(network) = network {
            self.prefix_lengths.insert(network.prefix_len());
            self.networks.insert(network, ban);
        } else {
            self.keys.insert(ban.target.0.clone(), ban);
        }
        Some(())
    }

    /// Every ban in the order of its target, those that have ended included.
    pub fn list(&self) -> Vec<&Ban> {
        let mut bans: Vec<_> = self.networks.values().chain(self.keys.values()).collect();
        bans.sort_unstable_by_key(|ban| &ban.target.0);
        bans
    }

    /// A token is a client of its own, so no ban of an address covers it.
    pub fn cover_token(&self, name: &Name, did: Option<&str>, now: Timestamp) -> bool {
        if self.keys.is_empty() {
            return false;
        }
        let holds = |target: &str| self.keys.get(target).is_some_and(|ban| ban.holds_at(now));
        holds(&format!("{TOKEN_MARK}{name}")) || did.is_some_and(holds)
    }

    pub fn cover(&self, address: IpAddr, did: Option<&str>, now: Timestamp) -> bool {
        let holds = |ban: Option<&Ban>| ban.is_some_and(|ban| ban.holds_at(now));
        for length in &self.prefix_lengths {
            if let Ok(network) = IpNet::new(address.to_canonical(), *length)
                && holds(self.networks.get(&network.trunc()))
            {
                return true;
            }
        }
        did.is_some_and(|did| holds(self.keys.get(did)))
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
        let mut bans = Bans::default();
        bans.set("192.0.2.77/24", Some(r#"{"until":null}"#))
            .unwrap();
        bans.set("2001:db8::1", Some(r#"{"until":10}"#)).unwrap();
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
