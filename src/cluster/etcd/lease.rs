//! A host's lease. While it runs, the host counts as alive, and a claim that it has made stands.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use etcd_client::{Error, PutOptions, ResponseHeader, Txn, TxnOp};
use serde::{Deserialize, Serialize};

use super::{ALIVE_PREFIX, Etcd, PRIMARY_KEY, found, from_json};
use crate::config::limits::{LEASE_TIME, RESIGNATION_TIMEOUT};
use crate::protocol::Now;

/// etcd refuses a key under this lease, whereas 0 would mean a key that never expires.
const NO_LEASE: i64 = -1;

/// The value of the `primary` key.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PrimaryClaim {
    pub host: String,
    /// Tells this process from the host's earlier ones, whose claims may not have expired yet.
    run: u64,
}

/// This process, as it appears in etcd.
#[derive(Debug)]
pub struct Candidate {
    pub(super) claim: PrimaryClaim,
    lease: AtomicI64,
    last_renewal: Mutex<Option<Renewal>>,
}

impl Candidate {
    pub fn new(host: String) -> Result<Self> {
        Ok(Self {
            claim: PrimaryClaim {
                host,
                run: getrandom::u64()?,
            },
            lease: NO_LEASE.into(),
            last_renewal: Mutex::default(),
        })
    }

    pub fn host(&self) -> &str {
        &self.claim.host
    }

    pub(super) fn lease(&self) -> i64 {
        self.lease.load(Relaxed)
    }
}

/// etcd's word that it has renewed a lease.
#[derive(Clone, Copy, Debug)]
struct Renewal {
    lease: i64,
    /// The Raft term of the member that said so.
    term: u64,
    /// When it was asked, on the boot clock.
    sent_at: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// This process is the primary, and no other can be until `LEASE_TIME` after this time.
    Primary {
        renewed_at: Duration,
    },
    /// The claim of this process still stands, but nothing says for how long.
    Doubtful,
    NotPrimary,
}

impl Etcd {
    /// Renews the lease, after taking a new one if it has run out.
    pub fn renew_lease(&mut self, us: &Candidate) -> Result<()> {
        loop {
            let lease = us.lease();
            let sent_at = Now::since_boot();
            if let Some(term) = self.keep_alive(lease)? {
                let renewal = Renewal {
                    lease,
                    term,
                    sent_at,
                };
                *us.last_renewal.lock().expect("no holder panics") = Some(renewal);
                return Ok(());
            }
            self.take_lease(us)?;
        }
    }

    /// Looks who is the primary, and shows this host as alive.
    ///
    /// etcd's leader grants a renewal without asking the other members, even when it has just been
    /// cut off from them. So a renewal counts only if a linearizable read then finds the same term.
    pub fn check_tenure(&mut self, us: &Candidate) -> Result<Tenure> {
        let renewal = *us.last_renewal.lock().expect("no holder panics");
        let alive_key = self.keys.of_host(ALIVE_PREFIX, us.host());
        let txn = Txn::new().and_then([
            TxnOp::get(self.keys.of(PRIMARY_KEY), None),
            TxnOp::get(alive_key.clone(), None),
        ]);
        let read = self.connection.call(async |client| client.txn(txn).await)?;
        let [primary, alive] = found(&read)?;
        // This is looked at each time, since a put under an earlier lease can land late.
        if alive.first().is_none_or(|pair| pair.lease() != us.lease()) {
            let leased = PutOptions::new().with_lease(us.lease());
            self.connection
                .call(async |client| client.put(alive_key, "", Some(leased)).await)?;
        }
        let Some(pair) = primary.first() else {
            return Ok(Tenure::NotPrimary);
        };
        if from_json::<PrimaryClaim>(pair)? != us.claim {
            return Ok(Tenure::NotPrimary);
        }
        let term = read.header().map(ResponseHeader::raft_term);
        Ok(match renewal {
            Some(renewal) if renewal.lease == pair.lease() && Some(renewal.term) == term => {
                Tenure::Primary {
                    renewed_at: renewal.sent_at,
                }
            }
            _ => Tenure::Doubtful,
        })
    }

    /// Ends the lease now, so that another host can take over without waiting for it.
    pub fn give_up_lease(mut self, us: &Candidate) -> Result<()> {
        self.connection.timeout = RESIGNATION_TIMEOUT;
        let deadline = Now::steady() + RESIGNATION_TIMEOUT / 2;
        loop {
            match self.revoke(us) {
                // A member that is down refuses at once, and the next one may not.
                Err(_) if Now::steady() < deadline => {}
                outcome => return outcome,
            }
        }
    }

    fn revoke(&mut self, us: &Candidate) -> Result<()> {
        self.connection
            .call(async |client| client.lease_revoke(us.lease()).await.map(drop))
    }

    /// Returns the Raft term in which the lease was renewed, or `None` if it has run out.
    fn keep_alive(&mut self, lease: i64) -> Result<Option<u64>> {
        self.connection.call(async |client| {
            // Opening the stream renews the lease once, but does not pass on the reply's term.
            let (mut keeper, mut replies) = match client.lease_keep_alive(lease).await {
                Err(Error::LeaseKeepAliveError(_)) => return Ok(None),
                opened => opened?,
            };
            keeper.keep_alive().await?;
            let Some(reply) = replies.message().await? else {
                return Err(Error::Internal("the lease's stream has ended".into()));
            };
            let term = reply.header().map(ResponseHeader::raft_term);
            Ok(term.filter(|_| reply.ttl() > 0))
        })
    }

    fn take_lease(&mut self, us: &Candidate) -> Result<()> {
        let seconds = LEASE_TIME.as_secs() as i64;
        let lease = self
            .connection
            .call(async |client| client.lease_grant(seconds, None).await)?;
        // etcd grants no lease that is shorter than one and a half of its election timeouts.
        if lease.ttl() > seconds {
            tracing::warn!(
                asked_seconds = seconds,
                granted_seconds = lease.ttl(),
                "etcd granted a longer lease than was asked, so a takeover takes that much longer; \
                 lower its ETCD_ELECTION_TIMEOUT"
            );
        }
        us.lease.store(lease.id(), Relaxed);
        Ok(())
    }
}
