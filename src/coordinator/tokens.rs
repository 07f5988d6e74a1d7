//! The tokens that the operator has given out. Each is a client of its own.
//!
//! A token is a name, a secret and terms. Only the secret's hash is kept, in memory as on disk.
//! A secret is long and random, so one round of SHA-256 protects it, and the time that looking a
//! hash up takes says nothing about any secret.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Client, Grant, Rates};
use crate::config::Settings;
use crate::config::limits::TOKEN_RANDOM_BYTES;
use crate::protocol::{Name, Scope, Timestamp};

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

/// The terms of a token's rule, as they are stored. Its subject is the token's name. Format 2 had
/// only the hash and the budgets, so such a token may do everything, for ever.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TokenTerms {
    sha256: String,
    #[serde(flatten)]
    pub budgets: Budgets,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// A restore sets this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
}

impl TokenTerms {
    /// Makes a new secret, and returns it with terms that allow it everything.
    pub fn generate() -> Result<(String, Self), getrandom::Error> {
        let mut random = [0; TOKEN_RANDOM_BYTES];
        getrandom::fill(&mut random)?;
        let secret = format!("{SECRET_PREFIX}{}", hex::encode(random));
        let terms = Self {
            sha256: hex::encode(Sha256::digest(&secret)),
            ..Self::default()
        };
        Ok((secret, terms))
    }
}

#[derive(Debug)]
pub struct Token {
    pub terms: TokenTerms,
    pub grant: Arc<Grant>,
    hash: Hash,
    /// The client is made when it is first needed, since its budgets depend on the settings.
    client: OnceLock<Arc<Client>>,
}

impl Token {
    fn parse(name: Name, terms: &str) -> Option<Self> {
        let terms: TokenTerms = serde_json::from_str(terms).ok()?;
        let budgets = terms.budgets;
        if [budgets.reads, budgets.writes, budgets.rooms].contains(&Some(0)) {
            return None;
        }
        let grant = Grant {
            name,
            scope: terms.scope.clone().map(Arc::new),
            expires_at: terms.expires_at,
            is_suspended: terms.suspended,
            successor: OnceLock::new(),
        };
        Some(Self {
            grant: Arc::new(grant),
            hash: hex::decode(&terms.sha256).ok()?.try_into().ok()?,
            client: OnceLock::new(),
            terms,
        })
    }

    pub fn client(&self, settings: &Settings) -> &Arc<Client> {
        self.client.get_or_init(|| {
            let budgets = self.terms.budgets;
            let rates = Rates::of(
                budgets.reads.unwrap_or(settings.rate_read),
                budgets.writes.unwrap_or(settings.rate_write),
                budgets.rooms.unwrap_or(settings.rate_rooms_per_day),
            );
            let waiters_max = budgets.waiters.unwrap_or(settings.max_waiters_per_ip);
            Arc::new(Client::of_token(self.grant.clone(), rates, waiters_max))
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
        let token = terms.and_then(|terms| Token::parse(name, terms));
        if let Some(old) = self.by_name.remove(&name) {
            self.by_hash.remove(&old.hash);
            let changed = token.as_ref().filter(|new| new.hash == old.hash);
            old.grant.end(changed.map(|new| &new.grant));
        }
        if terms.is_none() {
            return Some(());
        }
        let token = Arc::new(token?);
        self.by_hash.insert(token.hash, token.clone());
        self.by_name.insert(name, token);
        Some(())
    }

    pub fn find(&self, secret: &[u8]) -> Option<&Token> {
        let hash: Hash = Sha256::digest(secret).into();
        self.by_hash.get(&hash).map(Arc::as_ref)
    }

    pub fn named(&self, name: &Name) -> Option<&Token> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// Yields every token, in the order of their names.
    pub fn list(&self) -> impl ExactSizeIterator<Item = &Token> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Yields the name and client of each token that has been used since the start.
    pub fn clients(&self) -> impl Iterator<Item = (Name, &Client)> {
        self.list()
            .filter_map(|token| Some((token.grant.name, &**token.client.get()?)))
    }
}
