//! The connection to etcd, and the keys that a cluster keeps there.
//!
//! Every call blocks, so each thread that needs etcd has an [`Etcd`] of its own. A slow trim then
//! holds up no append, and a slow append no renewal of the lease.

mod lease;
mod log;
mod roster;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use etcd_client::{
    Certificate, Client, ConnectOptions, Identity, KeyValue, TlsOptions, TxnOpResponse, TxnResponse,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::lease::{Candidate, Renewal};
pub use self::roster::Charter;
use crate::config::limits::{ETCD_COMMAND_TIMEOUT, ETCD_RETRY_PAUSE, ETCD_TIMEOUT};
use crate::config::{Certificates, ClusterSettings};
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
    runtime: tokio::runtime::Runtime,
    keys: Keys,
    endpoints: Vec<String>,
    options: ConnectOptions,
    /// The index of the endpoint that is in use, and its client once there is one.
    current: usize,
    client: Option<Client>,
}

impl Etcd {
    /// This reads the certificates, but connects only at the first call.
    pub fn new(settings: &ClusterSettings) -> Result<Self> {
        // A member that has no leader then refuses at once, and the next one is tried sooner.
        let mut options = ConnectOptions::new().with_require_leader(true);
        if let Some(tls) = tls_options(&settings.etcd_certificates)? {
            options = options.with_tls(tls);
        }
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        Ok(Self {
            runtime: runtime.enable_all().build()?,
            keys: Keys {
                prefix: settings.etcd_prefix.clone(),
            },
            endpoints: settings.etcd.clone(),
            options,
            current: 0,
            client: None,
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

    /// After an error or a timeout the request's fate is unknown, and the next goes to another member.
    fn call<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut Client) -> Result<T, etcd_client::Error>,
    ) -> Result<T> {
        let endpoint = &self.endpoints[self.current];
        let client = &mut self.client;
        let attempt = async {
            let client = match client {
                Some(client) => client,
                None => {
                    client.insert(Client::connect([endpoint], Some(self.options.clone())).await?)
                }
            };
            request(client).await
        };
        let in_time = async { tokio::time::timeout(ETCD_TIMEOUT, attempt).await };
        let error = match self.runtime.block_on(in_time) {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => describe(&status, status.message()),
            Ok(Err(error)) => anyhow!(error),
            Err(_) => anyhow!("no answer in time"),
        };
        let error = error.context(format!("etcd at {endpoint}"));
        self.client = None;
        self.current = (self.current + 1) % self.endpoints.len();
        std::thread::sleep(ETCD_RETRY_PAUSE);
        Err(error)
    }
}

/// A status prints as a dump of its fields, so this keeps only its message and its deepest cause.
fn describe(status: &(dyn std::error::Error + 'static), message: &str) -> anyhow::Error {
    match anyhow::Chain::new(status).skip(1).last() {
        Some(cause) => anyhow!("{message}: {cause}"),
        None => anyhow!("{message}"),
    }
}

fn tls_options(certificates: &Certificates) -> Result<Option<TlsOptions>> {
    let read =
        |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let Some(authority) = &certificates.authority else {
        return Ok(None);
    };
    let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)?));
    if let Some((certificate, key)) = &certificates.identity {
        tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
    }
    Ok(Some(tls))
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
