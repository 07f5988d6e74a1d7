//! Picks the I/O driver, and starts one thread with a monoio runtime for each core.
//!
//! monoio does not fall back when it cannot build an io_uring, and the last core's may fail where
//! the first one's did not. So every core's runtime is built before any is given work, and if one
//! fails, all of them start again on epoll.

use std::io;
use std::pin::Pin;

use anyhow::Context;
use crossbeam_channel::{Sender, bounded};
use io_uring::{IoUring, Probe, opcode};
use monoio::time::TimeDriver;
use monoio::{IoUringDriver, LegacyDriver, Runtime, RuntimeBuilder};
use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::config::IoDriver;
use crate::config::limits::IO_URING_ENTRIES;

/// How the cores wait for their sockets, and why that way was chosen.
pub struct Driver {
    /// This is `None` for epoll.
    task_work: Option<TaskWork>,
    pub reason: String,
}

/// When the kernel finishes an io_uring's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TaskWork {
    /// It does so only when the core asks for completions. This needs Linux 6.1.
    Deferred,
    /// It does so at the core's next system call, with no interrupt. This needs Linux 5.19.
    Cooperative,
    /// It interrupts the core.
    Plain,
}

/// A core's thread, whose runtime is built and waits for its work. It ends if this is dropped.
pub struct CoreThread(Sender<Work>);

/// A core's future cannot cross threads, so a function that makes it does.
type Work = Box<dyn FnOnce() -> Pin<Box<dyn Future<Output = ()>>> + Send>;

impl Driver {
    /// Chooses a driver, and starts the threads of `cores` cores on it.
    pub fn start(wanted: IoDriver, cores: usize) -> anyhow::Result<(Self, Vec<CoreThread>)> {
        let probe = || TaskWork::best(wanted);
        choose(wanted, probe, |task_work| {
            (0..cores)
                .map(|core| CoreThread::start(core, cores, task_work))
                .collect()
        })
    }

    pub fn name(&self) -> &'static str {
        match self.task_work {
            Some(_) => IoDriver::IoUring.name(),
            None => IoDriver::Epoll.name(),
        }
    }

    /// epoll needs non-blocking sockets, and on older kernels io_uring returns `EAGAIN` from them.
    pub fn wants_nonblocking(&self) -> bool {
        self.task_work.is_none()
    }
}

fn choose<Threads>(
    wanted: IoDriver,
    probe: impl FnOnce() -> io::Result<TaskWork>,
    start: impl Fn(Option<TaskWork>) -> io::Result<Threads>,
) -> anyhow::Result<(Driver, Threads)> {
    let start_epoll = |reason: String| {
        let threads = start(None).context("cannot start a core")?;
        let task_work = None;
        Ok((Driver { task_work, reason }, threads))
    };
    if wanted == IoDriver::Epoll {
        return start_epoll("CHAT_IO_DRIVER asks for it".into());
    }
    let started = probe().and_then(|task_work| Ok((task_work, start(Some(task_work))?)));
    match started {
        Ok((task_work, threads)) => {
            let reason = format!("the kernel allows it ({task_work:?} task work)").to_lowercase();
            let task_work = Some(task_work);
            Ok((Driver { task_work, reason }, threads))
        }
        Err(error) if wanted == IoDriver::Auto => {
            start_epoll(format!("io_uring is unavailable: {}", explain(&error)))
        }
        Err(error) => anyhow::bail!(
            "CHAT_IO_DRIVER is io_uring, which is unavailable here; set it to auto: {}",
            explain(&error)
        ),
    }
}

fn explain(error: &io::Error) -> String {
    if Errno::from_io_error(error) == Some(Errno::NOMEM) {
        return format!("{error}; its queues may count against RLIMIT_MEMLOCK (ulimit -l)");
    }
    error.to_string()
}

impl TaskWork {
    /// Finds the best kind that the kernel has, by making the smallest io_uring of each.
    fn best(wanted: IoDriver) -> io::Result<Self> {
        let plain: IoUring = IoUring::new(2)?;
        // Without fast poll, each idle socket would hold a kernel thread.
        if !plain.params().is_feature_fast_poll() {
            return Err(io::Error::other("the kernel is older than 5.7"));
        }
        // Before 5.15 a full completion queue makes a submission fail with EBUSY, on which monoio
        // can spin. That release is known by the `mkdirat` operation, which came with it.
        let mut operations = Probe::new();
        plain.submitter().register_probe(&mut operations)?;
        if wanted == IoDriver::Auto && !operations.is_supported(opcode::MkDirAt::CODE) {
            return Err(io::Error::other("the kernel is older than 5.15"));
        }
        for task_work in [Self::Deferred, Self::Cooperative] {
            if task_work.builder().build(2).is_ok() {
                return Ok(task_work);
            }
        }
        Ok(Self::Plain)
    }

    fn builder(self) -> io_uring::Builder {
        let mut builder = IoUring::builder();
        match self {
            Self::Deferred => builder.setup_single_issuer().setup_defer_taskrun(),
            Self::Cooperative => builder.setup_coop_taskrun(),
            Self::Plain => &mut builder,
        };
        builder
    }
}

enum CoreRuntime {
    IoUring(Runtime<TimeDriver<IoUringDriver>>),
    Epoll(Runtime<TimeDriver<LegacyDriver>>),
}

impl CoreRuntime {
    fn build(task_work: Option<TaskWork>) -> io::Result<Self> {
        let Some(task_work) = task_work else {
            let builder = RuntimeBuilder::<LegacyDriver>::new();
            return Ok(Self::Epoll(builder.enable_timer().build()?));
        };
        let builder = RuntimeBuilder::<IoUringDriver>::new()
            .uring_builder(task_work.builder())
            .with_entries(IO_URING_ENTRIES);
        Ok(Self::IoUring(builder.enable_timer().build()?))
    }

    fn run(self, work: Work) {
        match self {
            Self::IoUring(mut runtime) => runtime.block_on(work()),
            Self::Epoll(mut runtime) => runtime.block_on(work()),
        }
    }
}

impl CoreThread {
    /// Returns once the thread has built its runtime.
    fn start(core: usize, cores: usize, task_work: Option<TaskWork>) -> io::Result<Self> {
        let (report, reported) = bounded(1);
        let (give_work, given_work) = bounded(1);
        super::spawn(format!("core-{core}"), move || {
            if let Err(error) = pin(core, cores) {
                tracing::warn!(%error, core, "cannot pin a core to its CPU");
            }
            let runtime = match CoreRuntime::build(task_work) {
                Ok(runtime) => runtime,
                Err(error) => {
                    let _ = report.send(Err(error));
                    return;
                }
            };
            let _ = report.send(Ok(()));
            if let Ok(work) = given_work.recv() {
                runtime.run(work);
            }
        })?;
        reported
            .recv()
            .expect("the thread reports before it ends")?;
        Ok(Self(give_work))
    }

    /// Has the thread run the future that `work` makes, for as long as the process lives.
    pub fn run<F: Future<Output = ()> + 'static>(self, work: impl FnOnce() -> F + Send + 'static) {
        let sent = self.0.send(Box::new(move || Box::pin(work())));
        assert!(sent.is_ok(), "a core's thread waits for its work");
    }
}

/// Pins the calling thread to one of the process's CPUs, if the cores use all of those. With fewer
/// cores, every such server on the host would pick the same CPUs, so the scheduler places them.
///
/// A core starts no thread, so none inherits the pin.
fn pin(core: usize, cores: usize) -> io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<usize> = (0..CpuSet::MAX_CPU)
        .filter(|cpu| allowed.is_set(*cpu))
        .collect();
    if cores < cpus.len() {
        return Ok(());
    }
    let mut own = CpuSet::new();
    own.set(cpus[core % cpus.len()]);
    Ok(sched_setaffinity(None, &own)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The probe succeeds, and then the cores' own queues do not fit.
    fn choose_short_of_memory(wanted: IoDriver) -> anyhow::Result<Driver> {
        let start = |task_work: Option<TaskWork>| match task_work {
            Some(_) => Err(Errno::NOMEM.into()),
            None => Ok(()),
        };
        let (driver, ()) = choose(wanted, || Ok(TaskWork::Deferred), start)?;
        Ok(driver)
    }

    #[test]
    fn auto_takes_epoll_when_a_cores_queues_do_not_fit_and_names_the_limit() {
        let driver = choose_short_of_memory(IoDriver::Auto).unwrap();
        assert_eq!(driver.name(), "epoll");
        assert!(
            driver.reason.contains("RLIMIT_MEMLOCK"),
            "{}",
            driver.reason
        );
    }

    #[test]
    fn a_named_driver_never_falls_back() {
        let error = choose_short_of_memory(IoDriver::IoUring).err().unwrap();
        assert!(error.to_string().contains("RLIMIT_MEMLOCK"), "{error}");
    }
}
