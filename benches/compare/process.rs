//! Child processes that are pinned, never outlive the benchmark, and are measured through `/proc`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_setaffinity};

/// `USER_HZ`, the unit of times in `/proc/<pid>/stat`.
const TICKS_PER_SECOND: f64 = 100.0;
const STOP_TIME_MAX: Duration = Duration::from_secs(30);

/// A running child. Dropping it stops it.
pub struct Process {
    child: Child,
    stop_signal: Signal,
}

impl Process {
    pub fn spawn(command: &mut Command, cpus: &[usize], stop_signal: Signal) -> Result<Self> {
        let cpus = cpu_set(cpus);
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(move || {
                set_parent_process_death_signal(Some(stop_signal))?;
                Ok(sched_setaffinity(None, &cpus)?)
            });
        }
        let child = command.stdin(Stdio::null()).spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, stop_signal })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.exit_status().is_none() {
            let _ = kill_process(Pid::from_child(&self.child), self.stop_signal);
        }
        let asked = Instant::now();
        while self.exit_status().is_none() && asked.elapsed() < STOP_TIME_MAX {
            sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Pins the calling thread, and so the programs that it starts afterwards.
pub fn pin_self(cpu: usize) -> Result<()> {
    Ok(sched_setaffinity(None, &cpu_set(&[cpu]))?)
}

/// Pins every thread of a running process.
pub fn pin_threads(pid: u32, cpus: &[usize]) -> Result<()> {
    for entry in fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = Pid::from_raw(entry?.file_name().to_string_lossy().parse()?);
        match sched_setaffinity(thread, &cpu_set(cpus)) {
            // The thread has just ended.
            Err(Errno::SRCH) => {}
            outcome => outcome.with_context(|| format!("cannot pin a thread of process {pid}"))?,
        }
    }
    Ok(())
}

fn cpu_set(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    for &cpu in cpus.iter() {
        set.set(cpu);
    }
    set
}

/// User and system time of all of a process's threads, and of the children that it has reaped.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))
        .with_context(|| format!("no process {pid}"))?;
    let ticks = stat_fields(&stat)
        .skip(11)
        .take(4)
        .map(str::parse::<f64>)
        .sum::<Result<f64, _>>()?;
    Ok(ticks / TICKS_PER_SECOND)
}

/// As `cpu_seconds`, with the live children too: nginx's worker, and Redis's log rewriter.
pub fn family_cpu_seconds(pid: u32) -> Result<f64> {
    Ok(cpu_seconds(pid)?
        + children(pid)?
            .into_iter()
            .flat_map(cpu_seconds)
            .sum::<f64>())
}

/// A line of `/proc/<pid>/status`, such as `VmRSS`, summed over a process and its children.
pub fn family_memory_kib(pid: u32, field: &str) -> Result<f64> {
    let read = |pid: u32| -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let value = status.lines().find_map(|line| {
            line.strip_prefix(field)?
                .strip_prefix(':')?
                .strip_suffix("kB")
        });
        Ok(value
            .with_context(|| format!("process {pid} has no {field}"))?
            .trim()
            .parse()?)
    };
    Ok(read(pid)? + children(pid)?.into_iter().flat_map(read).sum::<f64>())
}

pub fn holds_io_uring(pid: u32) -> Result<bool> {
    let mut targets = fs::read_dir(format!("/proc/{pid}/fd"))?
        .flatten()
        .flat_map(|fd| fs::read_link(fd.path()));
    Ok(targets.any(|target| target.as_os_str() == "anon_inode:[io_uring]"))
}

/// Scans every process, because `/proc/<pid>/task/<pid>/children` needs a kernel option.
fn children(parent: u32) -> Result<Vec<u32>> {
    let parent = parent.to_string();
    let is_child = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| stat_fields(&stat).nth(1) == Some(&parent))
    };
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids.filter(is_child).collect())
}

/// The fields after the command's name, which may itself hold spaces and brackets.
fn stat_fields(stat: &str) -> impl Iterator<Item = &str> {
    stat.rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
}
