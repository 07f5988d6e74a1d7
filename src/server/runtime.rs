//! Picks the I/O driver, and starts one pinned monoio runtime a core.

use std::io;

use anyhow::Context;
use crossbeam_channel::Sender;
use monoio::time::TimeDriver;
use monoio::{IoUringDriver, LegacyDriver, Runtime, RuntimeBuilder};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::config::IoDriver;
use crate::config::limits::IO_URING_ENTRIES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ring {
    /// Completions are processed only when the core asks for them. Linux 6.1.
    Deferred,
    /// Completions do not interrupt the core. Linux 5.19.
    Cooperative,
    Plain,
}

#[derive(Clone, Debug)]
pub struct Driver {
    /// `None` is epoll.
    ring: Option<Ring>,
    pub reason: String,
}

impl Ring {
    fn build(self) -> io::Result<Runtime<TimeDriver<IoUringDriver>>> {
        let mut flags = io_uring::IoUring::builder();
        match self {
            Self::Deferred => flags.setup_single_issuer().setup_defer_taskrun(),
            Self::Cooperative => flags.setup_coop_taskrun(),
            Self::Plain => &mut flags,
        };
        RuntimeBuilder::<IoUringDriver>::new()
            .uring_builder(flags)
            .with_entries(IO_URING_ENTRIES)
            .enable_timer()
            .build()
    }

    /// Builds a real ring, since monoio does not fall back when that fails.
    fn best() -> io::Result<Self> {
        let tried = |ring: Self| ring.build().map(|_| ring);
        let ring = tried(Self::Deferred)
            .or_else(|_| tried(Self::Cooperative))
            .or_else(|_| tried(Self::Plain))?;
        // Without fast poll (Linux 5.7), each idle socket would hold a kernel thread.
        let has_fast_poll = io_uring::IoUring::new(2)?.params().is_feature_fast_poll();
        if has_fast_poll {
            Ok(ring)
        } else {
            Err(io::Error::other("the kernel is older than 5.7"))
        }
    }
}

impl Driver {
    pub fn choose(wanted: IoDriver) -> anyhow::Result<Self> {
        let (ring, reason) = match (wanted, (wanted != IoDriver::Epoll).then(Ring::best)) {
            (_, None) => (None, "CHAT_IO_DRIVER asks for it".into()),
            (_, Some(Ok(ring))) => (
                Some(ring),
                format!("the kernel allows it ({ring:?} task work)").to_lowercase(),
            ),
            (IoDriver::Auto, Some(Err(error))) => {
                (None, format!("io_uring is unavailable: {error}"))
            }
            (_, Some(Err(error))) => {
                return Err(error).context(
                    "CHAT_IO_DRIVER is io_uring, which is unavailable here; set it to auto",
                );
            }
        };
        Ok(Self { ring, reason })
    }

    pub fn name(&self) -> &'static str {
        if self.ring.is_some() {
            IoDriver::IoUring.name()
        } else {
            IoDriver::Epoll.name()
        }
    }

    /// epoll needs non-blocking sockets; older kernels would make io_uring return `EAGAIN` from them.
    pub fn wants_nonblocking(&self) -> bool {
        self.ring.is_none()
    }

    /// Reports on `started` whether the runtime could be built, and then runs `work` on it.
    pub fn run(
        &self,
        core: usize,
        started: &Sender<io::Result<()>>,
        work: impl Future<Output = ()>,
    ) {
        if let Err(error) = pin(core) {
            tracing::warn!(%error, core, "cannot pin a core to its CPU");
        }
        let work = async {
            let _ = started.send(Ok(()));
            work.await;
        };
        let ran = match self.ring {
            Some(ring) => ring.build().map(|mut runtime| runtime.block_on(work)),
            None => RuntimeBuilder::<LegacyDriver>::new()
                .enable_timer()
                .build()
                .map(|mut runtime| runtime.block_on(work)),
        };
        let _ = started.send(ran);
    }
}

/// To one of the process's own CPUs. A core starts no thread, so none inherits this.
fn pin(core: usize) -> io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU)
        .filter(|cpu| allowed.is_set(*cpu))
        .collect();
    let mut own = CpuSet::new();
    own.set(cpus[core % cpus.len()]);
    Ok(sched_setaffinity(None, &own)?)
}
