//! The keys that a cluster keeps in etcd, and the calls that read and change them.
//!
//! Every call blocks, so each thread that needs etcd has an [`Etcd`] of its own. A slow trim then
//! holds up no append, and a slow append no renewal of the lease.

mod connection;
mod history;
mod lease;
mod log;
mod roster;
mod trim;

use anyhow::{Context, Result, anyhow};
use etcd_client::{KeyValue, TxnOpResponse, TxnResponse};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::connection::EtcdConnection;
pub use self::lease::{Candidate, Tenure};
pub use self::roster::Charter;
pub use self::trim::Compaction;
use crate::config::ClusterSettings;
use crate::config::limits::{ETCD_COMMAND_TIMEOUT, RECORDS_A_READ_MAX};
use crate::protocol::Now;

/// The cluster's id, and the settings that its hosts must agree on.
const CHARTER_KEY: &str = "cluster";
/// This exists for as long as the primary's lease runs. Its creation's revision is the epoch.
const PRIMARY_KEY: &str = "primary";
const HEAD_KEY: &str = "head";
/// The position up to which the log has been trimmed.
const START_KEY: &str = "start";
/// Each is followed by a host's id. The second exists for as long as that host's lease runs.
const HOSTS_PREFIX: &str = "hosts/";
const ALIVE_PREFIX: &str = "alive/";

#[derive(Clone)]
struct Keys {
    prefix: String,
}

impl Keys {
    fn of(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn of_host(&self, prefix: &str, id: &str) -> String {
        format!("{}{prefix}{id}", self.prefix)
    }

    /// The index is padded, so that the keys sort as the records do.
    fn of_record(&self, index: u64) -> String {
        format!("{}log/{index:020}", self.prefix)
    }
}

pub struct Etcd {
    connection: EtcdConnection,
    keys: Keys,
    /// How many records the next read of the log asks for.
    records_a_read: u64,
}

impl Etcd {
    pub fn new(settings: &ClusterSettings) -> Result<Self> {
        Ok(Self {
            connection: EtcdConnection::new(settings)?,
            keys: Keys {
                prefix: settings.etcd_prefix.clone(),
            },
            records_a_read: RECORDS_A_READ_MAX,
        })
    }

    /// Repeats `call` over all of etcd's members until it succeeds, for as long as a command may wait.
    pub fn insist<T>(&mut self, mut call: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let deadline = Now::steady() + ETCD_COMMAND_TIMEOUT;
        loop {
            match call(self) {
                Err(_) if Now::steady() < deadline => {}
                outcome => return outcome,
            }
        }
    }
}

/// Values are JSON, so that `etcdctl` shows them. Equal values give equal bytes, as compares need.
fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these types always serialize")
}

fn from_json<T: DeserializeOwned>(pair: &KeyValue) -> Result<T> {
    let key = String::from_utf8_lossy(pair.key());
    serde_json::from_slice(pair.value())
        .with_context(|| format!("cannot understand etcd's key {key}"))
}

/// What each read of a transaction has found, in the order of the reads.
fn found<const READS: usize>(response: &TxnResponse) -> Result<[Vec<KeyValue>; READS]> {
    let mut reads = Vec::new();
    for operation in response.op_responses() {
        if let TxnOpResponse::Get(mut read) = operation {
            reads.push(read.take_kvs());
        }
    }
    reads
        .try_into()
        .map_err(|_| anyhow!("etcd left out a part of its answer"))
}
