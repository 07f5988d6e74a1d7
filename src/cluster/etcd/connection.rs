//! One thread's way to etcd: which member it calls, how long it waits, and with which certificates.

use std::fs;
use std::future::poll_fn;
use std::path::Path;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use etcd_client::{Certificate, Client, ConnectOptions, Error, Identity, TlsOptions};
use tokio::time::{Instant, sleep_until};

use crate::config::limits::{ETCD_HEDGE_DELAY, ETCD_RETRY_PAUSE, ETCD_TIMEOUT};
use crate::config::{Certificates, ClusterSettings};

pub(super) struct EtcdConnection {
    pub runtime: tokio::runtime::Runtime,
    /// How long a call may take in all.
    pub timeout: Duration,
    endpoints: Vec<String>,
    certificates: Certificates,
    /// The index of the endpoint that the next call begins with, and its client if it has answered.
    current: usize,
    client: Option<Client>,
}

impl EtcdConnection {
    /// This checks that the certificates can be read, but connects only at the first call.
    pub fn new(settings: &ClusterSettings) -> Result<Self> {
        connect_options(&settings.etcd_certificates)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        Ok(Self {
            runtime: runtime.enable_all().build()?,
            timeout: ETCD_TIMEOUT,
            endpoints: settings.etcd.clone(),
            certificates: settings.etcd_certificates.clone(),
            current: 0,
            client: None,
        })
    }

    /// Sends `request`, which must do no harm if it lands twice. After an error its fate is unknown.
    ///
    /// A silent member may be dead or merely slow. So the request is hedged: each `ETCD_HEDGE_DELAY`
    /// it goes to one more member, and the first answer counts. To give up on the earlier copies
    /// would mean that no call ever ends well while etcd is slower than that delay.
    pub fn call<T>(
        &mut self,
        request: impl AsyncFnOnce(&mut Client) -> Result<T, Error> + Clone,
    ) -> Result<T> {
        let outcome = self.runtime.block_on(async {
            let deadline = Instant::now() + self.timeout;
            let mut attempts = Vec::new();
            loop {
                let member = self.current;
                self.current = (member + 1) % self.endpoints.len();
                let endpoint = &self.endpoints[member];
                let client = self.client.take();
                let attempt = attempt(endpoint, &self.certificates, client, request.clone());
                attempts.push((member, Box::pin(attempt)));

                let hedge_at = deadline.min(Instant::now() + ETCD_HEDGE_DELAY);
                match first_to_end(&mut attempts, hedge_at).await {
                    Some((member, Ok((client, reply)))) => {
                        self.current = member;
                        self.client = Some(client);
                        return Ok(reply);
                    }
                    Some((_, Err(error))) if attempts.is_empty() => return Err(error),
                    Some((_, Err(_))) => tokio::time::sleep(ETCD_RETRY_PAUSE).await,
                    None => {}
                }
                if Instant::now() >= deadline {
                    return Err(anyhow!("etcd at {endpoint}: no answer in time"));
                }
            }
        });
        if outcome.is_err() {
            std::thread::sleep(ETCD_RETRY_PAUSE);
        }
        outcome
    }
}

/// Sends a request to one member. Returns its reply, and the client for the next request.
async fn attempt<T>(
    endpoint: &str,
    certificates: &Certificates,
    client: Option<Client>,
    request: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
) -> Result<(Client, T)> {
    let outcome = async {
        let mut client = match client {
            Some(client) => client,
            // The files are read for each connection, since certificates are renewed.
            None => Client::connect([endpoint], Some(connect_options(certificates)?)).await?,
        };
        let reply = request(&mut client).await.map_err(describe)?;
        anyhow::Ok((client, reply))
    };
    outcome.await.with_context(|| format!("etcd at {endpoint}"))
}

/// Takes out the first attempt that ends before `deadline`, and returns its member and its outcome.
async fn first_to_end<F: Future>(
    attempts: &mut Vec<(usize, Pin<Box<F>>)>,
    deadline: Instant,
) -> Option<(usize, F::Output)> {
    let mut timer = pin!(sleep_until(deadline));
    poll_fn(|context| {
        for index in 0..attempts.len() {
            if let Poll::Ready(outcome) = attempts[index].1.as_mut().poll(context) {
                let (member, _) = attempts.remove(index);
                return Poll::Ready(Some((member, outcome)));
            }
        }
        timer.as_mut().poll(context).map(|()| None)
    })
    .await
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
