//! One thread's way to etcd: which member it calls, how long it waits, and with which certificates.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use etcd_client::{Certificate, Client, ConnectOptions, Error, Identity, TlsOptions};

use crate::config::limits::{ETCD_RETRY_PAUSE, ETCD_TIMEOUT, ETCD_TIMEOUT_MAX};
use crate::config::{Certificates, ClusterSettings};
use crate::protocol::Now;

pub(super) struct EtcdConnection {
    pub runtime: tokio::runtime::Runtime,
    endpoints: Vec<String>,
    certificates: Certificates,
    /// The index of the endpoint that is in use, and its client once there is one.
    current: usize,
    client: Option<Client>,
    patience: Patience,
}

impl EtcdConnection {
    /// This checks that the certificates can be read, but connects only at the first call.
    pub fn new(settings: &ClusterSettings) -> Result<Self> {
        connect_options(&settings.etcd_certificates)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        Ok(Self {
            runtime: runtime.enable_all().build()?,
            endpoints: settings.etcd.clone(),
            certificates: settings.etcd_certificates.clone(),
            current: 0,
            client: None,
            patience: Patience::new(settings.etcd.len()),
        })
    }

    /// After an error or a timeout the request's fate is unknown, and the next goes to another member.
    pub fn call<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
    ) -> Result<T> {
        let endpoint = &self.endpoints[self.current];
        let attempt = async {
            let client = match &mut self.client {
                Some(client) => client,
                unconnected => {
                    // The files are read for each connection, since certificates are renewed.
                    let options = connect_options(&self.certificates)?;
                    unconnected.insert(Client::connect([endpoint], Some(options)).await?)
                }
            };
            request(client).await.map_err(describe)
        };
        let started = Now::steady();
        let in_time = async { tokio::time::timeout(self.patience.timeout, attempt).await };
        let error = match self.runtime.block_on(in_time) {
            Ok(Ok(reply)) => {
                self.patience.record_answer(Now::steady() - started);
                return Ok(reply);
            }
            Ok(Err(error)) => error,
            Err(_) => {
                self.patience.record_timeout();
                anyhow!("no answer in time")
            }
        };
        let error = error.context(format!("etcd at {endpoint}"));
        self.client = None;
        self.current = (self.current + 1) % self.endpoints.len();
        std::thread::sleep(ETCD_RETRY_PAUSE);
        Err(error)
    }
}

/// How long a call waits for its answer.
///
/// A short wait gets past a dead member quickly. But if etcd is merely slower than that wait, no
/// call would ever end well, and each retry would add to its load.
struct Patience {
    timeout: Duration,
    members: usize,
    /// The timeouts since the last answer, or since `timeout` was last raised.
    timeouts: usize,
}

impl Patience {
    fn new(members: usize) -> Self {
        Self {
            timeout: ETCD_TIMEOUT,
            members,
            timeouts: 0,
        }
    }

    fn record_answer(&mut self, took: Duration) {
        self.timeouts = 0;
        self.timeout = (2 * took).clamp(ETCD_TIMEOUT, ETCD_TIMEOUT_MAX);
    }

    fn record_timeout(&mut self) {
        self.timeouts += 1;
        if self.timeouts == self.members {
            self.timeouts = 0;
            self.timeout = (2 * self.timeout).min(ETCD_TIMEOUT_MAX);
        }
    }
}

/// A status prints as a dump of its fields, so this keeps only its message and its deepest cause.
fn describe(error: Error) -> anyhow::Error {
    let Error::GRpcStatus(status) = error else {
        return anyhow!(error);
    };
    let message = status.message();
    match anyhow::Chain::new(&status).skip(1).last() {
        Some(cause) => anyhow!("{message}: {cause}"),
        None => anyhow!("{message}"),
    }
}

fn connect_options(certificates: &Certificates) -> Result<ConnectOptions> {
    let read =
        |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    // A member that has no leader then refuses at once, and the next one is tried sooner.
    let options = ConnectOptions::new().with_require_leader(true);
    let Some(authority) = &certificates.authority else {
        return Ok(options);
    };
    let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)?));
    if let Some((certificate, key)) = &certificates.identity {
        tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
    }
    Ok(options.with_tls(tls))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_only_once_every_member_has_been_too_slow() {
        let mut patience = Patience::new(3);
        let mut waits = Vec::new();
        for _ in 0..10 {
            waits.push(patience.timeout.as_secs());
            patience.record_timeout();
        }
        assert_eq!(waits, [1, 1, 1, 2, 2, 2, 4, 4, 4, 4]);

        patience.record_answer(Duration::from_millis(1500));
        assert_eq!(patience.timeout, Duration::from_secs(3));
        patience.record_answer(Duration::from_millis(1));
        assert_eq!(patience.timeout, ETCD_TIMEOUT);
    }
}
