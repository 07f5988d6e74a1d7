//! Rate limits: each read or write spends a token from one of its client's two buckets.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::route::Route;
use super::{Backend, Exchange};
use crate::coordinator::{Client, Rate, Rates};
use crate::http::Cache;
use crate::protocol::Refusal;
use crate::protocol::refusal::refill_rate;

#[derive(Clone, Copy)]
pub(super) enum Bucket {
    Read,
    Write,
}

impl Bucket {
    fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// A token that has been spent, and what was left in its bucket.
pub(super) struct Spent {
    pub client: Arc<Client>,
    bucket: Bucket,
    left: u64,
    pub rate: Rate,
}

impl Spent {
    fn is_running_low(&self) -> bool {
        4 * self.left <= self.rate.tokens
    }

    /// Adds `budget` to an open JSON object, whenever a text reply would have the footer.
    pub fn write_json_field(&self, out: &mut Vec<u8>) {
        if self.is_running_low() {
            let left = self.left;
            let max = self.rate.tokens;
            let _ = write!(out, r#","budget":{{"left":{left},"max":{max}}}"#);
        }
    }

    /// Warns a client that has a quarter of its bucket left, or less.
    pub fn write_footer(&self, out: &mut Vec<u8>) {
        if !self.is_running_low() {
            return;
        }
        let left = self.left;
        let max = self.rate.tokens;
        let bucket = self.bucket.name();
        let rate = refill_rate(max, 60);
        let _ = writeln!(
            out,
            "# budget: {left} of {max} {bucket}s left this minute (refills at {rate})"
        );
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn spend(&self, bucket: Bucket) -> Result<Spent, Refusal> {
        let client = self.visitor.client.clone();
        let rates = self.rates();
        let counters = self.counters();
        let (tokens, rate, requests) = match bucket {
            Bucket::Read => (&client.reads, rates.read, &counters.reads),
            Bucket::Write => (&client.writes, rates.write, &counters.writes),
        };
        let now = self.now().steady;
        requests.fetch_add(1, Relaxed);
        match tokens.spend(rate, now) {
            Ok(left) => {
                self.visitor.has_paid.set(true);
                Ok(Spent {
                    client,
                    bucket,
                    left,
                    rate,
                })
            }
            Err(wait) => Err(Refusal::rate_limited(bucket.name(), rate.tokens, wait)),
        }
    }

    pub(super) fn rates(&self) -> &Rates {
        self.visitor.client.rates(&self.shared().rates)
    }

    /// Spends a write. One with a signature then waits behind the cheaper requests that are ready.
    pub(super) async fn spend_write(&self, route: &Route<'_>) -> Result<Spent, Refusal> {
        let has_token = self.visitor.credential == super::Credential::Valid;
        super::admission::browsers::check_write(self.request, has_token, self.settings())?;
        let spent = self.spend(Bucket::Write).await?;
        // A body is not parsed yet. A wrong guess changes only the order in which requests run.
        let looks_signed = || memchr::memmem::find(self.request.body, br#""sig""#).is_some();
        if route.is_signed() || (!self.request.body.is_empty() && looks_signed()) {
            Box::pin(self.backend.let_cheap_requests_pass()).await;
            self.read_clock();
        }
        Ok(spent)
    }

    /// Spends reads for work that is costly before any route runs. A client whose whole bucket is
    /// smaller pays that, so that no request is beyond it for ever.
    pub fn spend_reads(&self, count: u64) -> Result<(), Refusal> {
        let rate = self.rates().read;
        let bucket = &self.visitor.client.reads;
        match bucket.spend_many(count.min(rate.tokens), rate, self.now().steady) {
            Ok(_) => {
                self.visitor.has_paid.set(true);
                Ok(())
            }
            Err(wait) => {
                self.counters().rate_limited.fetch_add(1, Relaxed);
                Err(Refusal::rate_limited(
                    Bucket::Read.name(),
                    rate.tokens,
                    wait,
                ))
            }
        }
    }

    /// A proxy may keep a read for a moment if any client would be given the same. That rules out
    /// a long poll, and a reply that shows its client's budget.
    pub(super) fn shared_cache(&self, spent: &Spent, asked_to_wait: bool) -> Cache {
        if asked_to_wait || spent.is_running_low() {
            Cache::NoStore
        } else {
            Cache::Edge(self.settings().edge_cache_seconds)
        }
    }
}
