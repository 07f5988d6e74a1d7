//! `/metrics`, in Prometheus's text format.
//!
//! Histograms are observed as things happen, each core into its own copy. Everything else is read at the scrape.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashMap;
use prometheus::local::LocalHistogram;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts,
    Registry, TEXT_FORMAT, TextEncoder, core::Collector, exponential_buckets,
};

use crate::api::routes::Endpoint;
use crate::api::{Backend, Exchange, Handled, Survey};
use crate::config::limits::{BUFFER_BUDGET_BYTES, CLIENTS_MAX};
use crate::http::Response;
use crate::protocol::Now;
use crate::shard::Gauges;

const SECONDS_BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0,
];

pub struct Metrics {
    requests: IntCounterVec,
    request_seconds: HistogramVec,
    turn_seconds: Histogram,
    pub commit_seconds: Histogram,
    pub commit_entries: Histogram,
    pub checkpoint_seconds: Histogram,
    pub checkpoint_failures: IntCounter,
    pub read_failures: IntCounter,
    pub reaped: IntCounterVec,
    pub trims: IntCounter,
    pub trimmed_bytes: IntCounter,
    /// The Unix time at which nothing was last left unsaved, or a checkpoint began that then succeeded.
    pub checkpointed_at: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new().expect("the names and buckets are valid")
    }
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let timed =
            |name: &str, help: &str| HistogramOpts::new(name, help).buckets(SECONDS_BUCKETS.into());
        let batch = HistogramOpts::new(
            "chat_commit_batch_entries",
            "Journal entries in one commit.",
        );
        let labels = ["route", "status"];
        Ok(Self {
            requests: IntCounterVec::new(
                Opts::new("chat_requests_total", "Requests answered."),
                &labels,
            )?,
            request_seconds: HistogramVec::new(
                timed(
                    "chat_request_duration_seconds",
                    "From a complete request to its reply, waits included.",
                ),
                &labels,
            )?,
            turn_seconds: Histogram::with_opts(timed(
                "chat_turn_duration_seconds",
                "How long one connection kept its core from the others.",
            ))?,
            commit_seconds: Histogram::with_opts(timed(
                "chat_commit_duration_seconds",
                "One journal write and sync.",
            ))?,
            commit_entries: Histogram::with_opts(batch.buckets(exponential_buckets(1.0, 4.0, 7)?))?,
            checkpoint_seconds: Histogram::with_opts(timed(
                "chat_checkpoint_duration_seconds",
                "One checkpoint.",
            ))?,
            checkpoint_failures: IntCounter::new(
                "chat_checkpoint_failures_total",
                "Checkpoints that failed.",
            )?,
            read_failures: IntCounter::new(
                "chat_read_failures_total",
                "Requests refused for unreadable data.",
            )?,
            reaped: IntCounterVec::new(
                Opts::new("chat_reaped_total", "What was deleted for its age."),
                &["kind"],
            )?,
            trims: IntCounter::new(
                "chat_trims_total",
                "Times that a room dropped its oldest messages.",
            )?,
            trimmed_bytes: IntCounter::new(
                "chat_trimmed_bytes_total",
                "The size of those messages.",
            )?,
            checkpointed_at: Gauge::new(
                "chat_checkpoint_timestamp_seconds",
                "Writes before this are checkpointed.",
            )?,
        })
    }

    fn collectors(&self) -> Vec<Box<dyn Collector>> {
        vec![
            Box::new(self.requests.clone()),
            Box::new(self.request_seconds.clone()),
            Box::new(self.turn_seconds.clone()),
            Box::new(self.commit_seconds.clone()),
            Box::new(self.commit_entries.clone()),
            Box::new(self.checkpoint_seconds.clone()),
            Box::new(self.checkpoint_failures.clone()),
            Box::new(self.read_failures.clone()),
            Box::new(self.reaped.clone()),
            Box::new(self.trims.clone()),
            Box::new(self.trimmed_bytes.clone()),
            Box::new(self.checkpointed_at.clone()),
        ]
    }
}

/// One core's requests and turns since the last scrape.
#[derive(Default)]
pub struct LocalRequests {
    by_route_and_status: AHashMap<(u8, u16), (LocalHistogram, IntCounter)>,
    turns: Option<LocalHistogram>,
}

impl LocalRequests {
    pub fn observe(
        &mut self,
        metrics: &Metrics,
        endpoint: Endpoint,
        status: u16,
        duration: Duration,
    ) {
        let (histogram, _) = self
            .by_route_and_status
            .entry((endpoint as u8, status))
            .or_insert_with(|| {
                let labels = [endpoint.template(), &status.to_string()];
                (
                    metrics.request_seconds.with_label_values(&labels).local(),
                    metrics.requests.with_label_values(&labels),
                )
            });
        histogram.observe(duration.as_secs_f64());
    }

    pub fn observe_turn(&mut self, metrics: &Metrics, duration: Duration) {
        let turns = self
            .turns
            .get_or_insert_with(|| metrics.turn_seconds.local());
        turns.observe(duration.as_secs_f64());
    }

    pub fn flush(&self) {
        if let Some(turns) = &self.turns {
            turns.flush();
        }
        for (histogram, counter) in self.by_route_and_status.values() {
            counter.inc_by(histogram.get_sample_count());
            histogram.flush();
        }
    }
}

pub(in crate::api) async fn serve(exchange: &Exchange<'_, impl Backend>) -> Handled {
    let survey = exchange.backend.survey().await;
    let text = render_metrics(exchange, &survey).expect("the names are valid and distinct");
    Ok(Response::ok(TEXT_FORMAT, text).into())
}

fn register_cluster_gauges(
    exchange: &Exchange<'_, impl Backend>,
    registry: &Registry,
) -> prometheus::Result<()> {
    let standing = &exchange.shared().standing;
    let overview = standing.overview();
    for (name, help, value) in [
        (
            "chat_cluster_primary",
            "1 while this host is the primary.",
            exchange.is_authoritative().into(),
        ),
        (
            "chat_cluster_lag_records",
            "Records that the log had a second ago and this host lacks.",
            overview.head.saturating_sub(standing.applied()),
        ),
        (
            "chat_cluster_copies",
            "Live hosts that have the data and follow the log.",
            overview.copies,
        ),
        (
            "chat_cluster_log_bytes",
            "The size of the records that etcd keeps.",
            overview.log_bytes,
        ),
        (
            "chat_cluster_trim_age_seconds",
            "How long this host, as the primary, has been unable to trim and compact etcd.",
            standing.trim_age(Now::since_boot()).as_secs(),
        ),
    ] {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value as f64);
        registry.register(Box::new(gauge))?;
    }
    Ok(())
}

fn render_metrics(
    exchange: &Exchange<'_, impl Backend>,
    survey: &Survey,
) -> prometheus::Result<String> {
    let service = exchange.backend.service();
    let settings = exchange.settings();
    let shared = exchange.shared();
    let registry = Registry::new();
    let caps = &shared.caps;
    for collector in service.metrics.collectors() {
        registry.register(collector)?;
    }
    let sum = |figure: fn(&Gauges) -> u64| survey.shards.iter().map(figure).sum::<u64>();

    for (name, help, value) in [
        (
            "chat_cache_hits_total",
            "Shard calls that needed no load from disk.",
            sum(|shard| shard.cache_hits),
        ),
        (
            "chat_log_lines_dropped_total",
            "Lines that a slow log reader missed.",
            survey.dropped_log_lines as u64,
        ),
        (
            "chat_cache_misses_total",
            "Loads from disk.",
            sum(|shard| shard.cache_misses),
        ),
    ] {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        registry.register(Box::new(counter))?;
    }
    for (name, help, value) in [
        (
            "chat_ready",
            "1 while writes can be stored.",
            service.check_ready().is_ok().into(),
        ),
        (
            "chat_connections",
            "Open connections.",
            survey.connections as u64,
        ),
        (
            "chat_waiters",
            "Long polls being held.",
            caps.waiters.used(),
        ),
        (
            "chat_room_waiters",
            "Rooms waited on, counted once a poll.",
            sum(|shard| shard.waiters as u64),
        ),
        (
            "chat_checkpoint_lag_bytes",
            "Journal bytes that no checkpoint has saved.",
            survey.lag_bytes,
        ),
        (
            "chat_disk_free_bytes",
            "Free space on the data directory's volume.",
            survey.free_disk_bytes,
        ),
    ] {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value as f64);
        registry.register(Box::new(gauge))?;
    }

    if settings.cluster.is_some() {
        register_cluster_gauges(exchange, &registry)?;
    }

    let used = GaugeVec::new(
        Opts::new("chat_cap_used", "How much of a cap is in use."),
        &["cap"],
    )?;
    let limit = GaugeVec::new(Opts::new("chat_cap_limit", "The cap."), &["cap"])?;
    let room_bytes = caps.room_bytes.load(Relaxed).max(0) as u64;
    for (cap, in_use, max) in [
        ("rooms", caps.rooms.used(), caps.rooms.max),
        ("room_bytes", room_bytes, settings.max_total_room_bytes),
        ("notes", caps.notes.used(), caps.notes.max),
        (
            "notes_per_namespace",
            service.largest_namespace.load(Relaxed),
            settings.max_notes_per_ns,
        ),
        ("waiters", caps.waiters.used(), caps.waiters.max),
        (
            "connections",
            survey.connections as u64,
            survey.connections_max as u64,
        ),
        ("clients", survey.clients as u64, CLIENTS_MAX as u64),
        (
            "cache_bytes",
            sum(|shard| shard.cache_bytes as u64),
            settings.cache_bytes,
        ),
        (
            "buffer_bytes",
            shared.budget.used_bytes() as u64,
            BUFFER_BUDGET_BYTES as u64,
        ),
    ] {
        used.with_label_values(&[cap]).set(in_use as f64);
        limit.with_label_values(&[cap]).set(max as f64);
    }
    for gauges in [used, limit] {
        registry.register(Box::new(gauges))?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
