//! The tokens that the operator has given out. Each is a client of its own.
//!
//! A token is a name, a secret and budgets. Only the secret's hash is kept, in memory as on disk.
//! A secret is long and random, so one round of SHA-256 protects it, and the time that looking a
//! hash up takes says nothing about any secret.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Client, Rates};
use crate::config::Settings;
use crate::config::limits::TOKEN_RANDOM_BYTES;
use crate::protocol::Name;

/// A secret starts with this, so that people and scanners can tell what they have found.
const SECRET_PREFIX: &str = "tct_";

/// A token's name follows this wherever it stands among addresses, as in `top` and in bans.
pub const TOKEN_MARK: &str = "token:";

type Hash = [u8; 32];

/// What a token may spend. A budget that is absent follows the server's setting.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Budgets {
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    pub rooms: Option<u64>,
    pub waiters: Option<u64>,
}

/// The terms of a token's rule. Its subject is the token's name.
#[derive(Serialize, Deserialize)]
struct TokenTerms {
    sha256: String,
    #[serde(flatten)]
    budgets: Budgets,
}

#[derive(Debug)]
pub struct Token {
    pub name: Name,
    pub budgets: Budgets,
    hash: Hash,
    /// The client is made when it is first needed, since its budgets depend on the settings.
    client: OnceLock<Arc<Client>>,
}

impl Token {
    /// Makes a new secret, and returns it with the terms under which its rule is stored.
    pub fn generate(budgets: Budgets) -> Result<(String, String), getrandom::Error> {
        let mut random = [0; TOKEN_RANDOM_BYTES];
        getrandom::fill(&mut random)?;
        let secret = format!("{SECRET_PREFIX}{}", hex::encode(random));
        let sha256 = hex::encode(Sha256::digest(&secret));
        let terms = serde_json::json!(TokenTerms { sha256, budgets });
        Ok((secret, terms.to_string()))
    }

    pub fn client(&self, settings: &Settings) -> &Arc<Client> {
        self.client.get_or_init(|| {
            let budgets = self.budgets;
            let rates = Rates::of(
                budgets.reads.unwrap_or(settings.rate_read),
                budgets.writes.unwrap_or(settings.rate_write),
                budgets.rooms.unwrap_or(settings.rate_rooms_per_day),
            );
            let waiters_max = budgets.waiters.unwrap_or(settings.max_waiters_per_ip);
            Arc::new(Client::of_token(self.name, rates, waiters_max))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tokens {
    by_hash: AHashMap<Hash, Arc<Token>>,
    by_name: BTreeMap<Name, Arc<Token>>,
}

impl Tokens {
    /// Adds, replaces or removes a token. Returns `None` if the rule cannot be parsed.
    pub(super) fn set(&mut self, subject: &str, terms: Option<&str>) -> Option<()> {
        let name = Name::parse(subject.as_bytes())?;
        if let Some(old) = self.by_name.remove(&name) {
            self.by_hash.remove(&old.hash);
            // A core that still reads the old rules may be about to make the client, so it is made
            // here if need be, and either way it is revoked.
            old.client.get_or_init(|| Arc::new(Client::new(0))).revoke();
        }
        let Some(terms) = terms else {
            return Some(());
        };
        let TokenTerms { sha256, budgets } = serde_json::from_str(terms).ok()?;
        if [budgets.reads, budgets.writes, budgets.rooms].contains(&Some(0)) {
            return None;
        }
        let token = Arc::new(Token {
            name,
            budgets,
            hash: hex::decode(sha256).ok()?.try_into().ok()?,
            client: OnceLock::new(),
        });
        self.by_hash.insert(token.hash, token.clone());
        self.by_name.insert(name, token);
        Some(())
    }

    pub fn find(&self, secret: &[u8]) -> Option<&Token> {
        let hash: Hash = Sha256::digest(secret).into();
        self.by_hash.get(&hash).map(Arc::as_ref)
    }

    pub fn has(&self, name: &Name) -> bool {
        self.by_name.contains_key(name)
    }

    /// Yields every token, in the order of their names.
    pub fn list(&self) -> impl ExactSizeIterator<Item = &Token> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Yields the name and client of each token that has been used since the start.
    pub fn clients(&self) -> impl Iterator<Item = (Name, &Client)> {
        self.list()
            .filter_map(|token| Some((token.name, &**token.client.get()?)))
    }
}
