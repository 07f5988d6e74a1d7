//! A trial is one run of one server: start it, load it, measure it, stop it.

mod cluster;
pub mod filled;
mod flood;
mod large_notes;
mod leases;
mod rate;
pub mod scopes;
mod search;
mod signed;
pub mod size;
pub mod spread;
mod streams;
pub mod tail;
mod take;
mod team;
mod wake;
mod writes;

use std::fmt;

use anyhow::Result;

use self::filled::Store;
use self::scopes::TokenWork;
use self::size::Scale;
use self::spread::SpreadStep;
use self::tail::Beside;
use crate::load::work::Work;
use crate::results::{Sample, Unit};
use crate::rig::{Rig, Storage, Tool};

pub type Samples = Vec<(Metric, Sample)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    Default,
    Epoll,
    TwoCores,
    /// The program that `--baseline` names, with the default settings.
    Baseline,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Trial {
    Chat(Work, Variant),
    Signed(Storage),
    BaselineSigned,
    Wake,
    BaselineWake,
    Tail(Beside, Storage),
    RedisTail,
    Cluster,
    Size(Scale),
    Spread(Store),
    Nginx { work: Work, sendfile: bool },
    Redis(Work),
    Verify,
    Nchan,
    Search,
    Grep,
    Streams,
    NchanStreams,
    Leases { expiring: bool },
    Flood,
    TeamJob,
    Board { takes: bool },
    LargeNotes,
    RedisLargeNotes,
    Token(TokenWork),
}

impl Trial {
    /// Gives at least the `wanted` metrics.
    pub fn run(self, rig: &mut Rig, wanted: &[Metric]) -> Result<Samples> {
        rig.settle_disk()?;
        let name = self.to_string();
        let rate = |sample| vec![(Metric::Rate, sample)];
        match self {
            Self::Chat(work, variant) => rate::chat(rig, work, variant, &name),
            Self::Signed(storage) => signed::writes(rig, storage, false, &name),
            Self::BaselineSigned => signed::writes(rig, Storage::Disk, true, &name),
            Self::Wake | Self::BaselineWake => wake::chat(rig, self == Self::BaselineWake, &name),
            Self::Tail(beside, storage) => Ok(vec![(
                Metric::P99,
                tail::chat(rig, beside, storage, &name)?,
            )]),
            Self::RedisTail => Ok(vec![(Metric::P99, tail::redis(rig)?)]),
            Self::Cluster => cluster::tour(rig, wanted, &name),
            Self::Size(scale) => size::tour(rig, scale, wanted, &name),
            Self::Spread(store) => spread::tour(rig, store, wanted, &name),
            Self::Nginx { work, sendfile } => rate::nginx(rig, work, sendfile).map(rate),
            Self::Redis(work) => writes::redis(rig, work).map(rate),
            Self::Verify => signed::bare_verification(rig).map(rate),
            Self::Flood => {
                let removal = flood::remove(rig, &name)?;
                Ok(vec![
                    (Metric::RemovalTime, removal.milliseconds),
                    (Metric::LongestWait, removal.longest_wait_milliseconds),
                ])
            }
            Self::Nchan => wake::nchan(rig),
            Self::Search => Ok(vec![(Metric::SearchTime, search::chat(rig, &name)?)]),
            Self::Grep => Ok(vec![(Metric::SearchTime, search::grep(rig)?)]),
            Self::Streams => streams::chat(rig, &name),
            Self::NchanStreams => streams::nchan(rig),
            Self::Token(work) => scopes::reads(rig, work, &name).map(rate),
            Self::Leases { expiring } => leases::reads(rig, expiring, &name).map(rate),
            Self::TeamJob => team::run(rig),
            Self::Board { takes } => take::rate(rig, takes, &name).map(rate),
            Self::LargeNotes => large_notes::chat(rig, &name),
            Self::RedisLargeNotes => large_notes::redis(rig),
        }
    }

    pub fn tools(self) -> &'static [Tool] {
        match self {
            Self::Chat(work, _) if work.is_write() => &[],
            Self::Chat(..) | Self::Size(_) | Self::Token(_) | Self::Leases { .. } => &[Tool::WRK],
            Self::Nginx { .. } => &[Tool::WRK, Tool::NGINX],
            Self::Redis(_) | Self::RedisTail | Self::RedisLargeNotes => &[Tool::REDIS],
            Self::Spread(Store::Redis) => &[Tool::REDIS],
            Self::Spread(Store::Chat) => &[],
            Self::Cluster => &[Tool::WRK, Tool::ETCD],
            Self::Nchan | Self::NchanStreams => &[Tool::NGINX, Tool::NCHAN],
            Self::Grep => &[Tool::GREP],
            Self::Search | Self::Streams | Self::Flood => &[],
            Self::TeamJob | Self::Board { .. } | Self::LargeNotes => &[],
            Self::Signed(_) | Self::BaselineSigned | Self::Verify => &[],
            Self::Wake | Self::BaselineWake | Self::Tail(..) => &[],
        }
    }

    pub fn is_peer(self) -> bool {
        matches!(
            self,
            Self::Nginx { .. }
                | Self::Redis(_)
                | Self::RedisTail
                | Self::Spread(Store::Redis)
                | Self::RedisLargeNotes
                | Self::Verify
                | Self::Nchan
                | Self::Grep
                | Self::NchanStreams
        )
    }

    /// Whether it runs technocore-chat with no setting or data of its own.
    pub fn has_default_settings(self) -> bool {
        matches!(
            self,
            Self::Chat(_, Variant::Default) | Self::Signed(Storage::Disk) | Self::Wake
        )
    }

    /// What a reader of this figure must know about how it was taken here.
    pub fn caveat(self, metric: Metric, rig: &Rig) -> Option<&'static str> {
        let is_debug = cfg!(debug_assertions);
        match (self, metric) {
            (Self::Verify, _) if is_debug => {
                Some("the bare rate is too low in a debug build; `cargo bench` judges it")
            }
            (Self::Tail(..) | Self::Redis(_) | Self::Spread(_), _)
            | (_, Metric::MixRate | Metric::EtcdPutRate)
                if is_debug =>
            {
                Some("the load came from a debug build")
            }
            (Self::Chat(_, Variant::TwoCores), _) if rig.server_cpus(2).len() < 2 => {
                Some("both cores shared one CPU, since the load has the only other")
            }
            (_, Metric::PeakMemory) if !rig.fill_memory_kib.contains_key(&rig.options.rooms) => {
                Some("leaves out the fill, so the cache may not have been full")
            }
            _ => None,
        }
    }
}

/// A name that also suits a file, for `$RUN`.
impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Chat(work, Variant::Default) => write!(out, "{work:?}"),
            Self::Chat(work, variant) => write!(out, "{work:?}-{variant:?}"),
            Self::Signed(storage) => write!(out, "Signed-{storage:?}"),
            Self::BaselineSigned => write!(out, "Signed-Baseline"),
            Self::Wake => write!(out, "Wake"),
            Self::BaselineWake => write!(out, "Wake-Baseline"),
            Self::Tail(beside, storage) => write!(out, "Tail-{beside:?}-{storage:?}"),
            Self::RedisTail => write!(out, "Redis-Tail"),
            Self::Cluster => write!(out, "Cluster"),
            Self::Spread(store) => write!(out, "Spread-{store:?}"),
            Self::Size(scale) => write!(out, "Size-{scale:?}"),
            Self::Nginx { work, sendfile } => write!(
                out,
                "nginx-{work:?}{}",
                if *sendfile { "-sendfile" } else { "" }
            ),
            Self::Redis(work) => write!(out, "Redis-{work:?}"),
            Self::Verify => write!(out, "verify_strict"),
            Self::Nchan => write!(out, "Nchan"),
            Self::Search => write!(out, "Search"),
            Self::Token(work) => write!(out, "Token-{work:?}"),
            Self::Flood => write!(out, "Flood"),
            Self::TeamJob => write!(out, "TeamJob"),
            Self::Board { takes: true } => write!(out, "Board-Takes"),
            Self::Board { takes: false } => write!(out, "Board-Writes"),
            Self::LargeNotes => write!(out, "LargeNotes"),
            Self::RedisLargeNotes => write!(out, "Redis-LargeNotes"),
            Self::Grep => write!(out, "grep"),
            Self::Streams => write!(out, "Streams"),
            Self::NchanStreams => write!(out, "Nchan-Streams"),
            Self::Leases { expiring: true } => write!(out, "Leases-Expiring"),
            Self::Leases { expiring: false } => write!(out, "Leases-Staying"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Rate,
    CpuPerRequest,
    /// The inverse of the rate.
    TimePerRequest,
    WakeTime,
    SearchTime,
    RemovalTime,
    LongestWait,
    MemoryPerWaiter,
    P99,
    /// The rate of one step, in a trial that has several.
    RateOf(Work),
    MixRate,
    SpreadRate(SpreadStep),
    /// The 99.9th percentile of the time that a reply took.
    SpreadTail(SpreadStep),
    PrimaryReadRate,
    StandbyReadRate,
    ClusterWriteRate,
    EtcdPutRate,
    RestartTime,
    PeakMemory,
    DiskSpace,
    LargeNotesMemory,
    RequestsPerTask,
    ReplyBytesPerTask,
}

impl Metric {
    pub fn unit(self) -> Unit {
        match self {
            Self::Rate
            | Self::RateOf(_)
            | Self::MixRate
            | Self::SpreadRate(_)
            | Self::PrimaryReadRate
            | Self::StandbyReadRate
            | Self::ClusterWriteRate
            | Self::EtcdPutRate => Unit::PerSecond,
            Self::CpuPerRequest | Self::TimePerRequest | Self::P99 => Unit::Microseconds,
            Self::WakeTime
            | Self::SearchTime
            | Self::RemovalTime
            | Self::LongestWait
            | Self::SpreadTail(_)
            | Self::RestartTime => Unit::Milliseconds,
            Self::MemoryPerWaiter => Unit::Kib,
            Self::PeakMemory | Self::DiskSpace | Self::LargeNotesMemory => Unit::Mib,
            Self::RequestsPerTask => Unit::Count,
            Self::ReplyBytesPerTask => Unit::Bytes,
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::RateOf(work) => write!(out, "{work:?}"),
            other => write!(out, "{other:?}"),
        }
    }
}
