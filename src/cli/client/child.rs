//! Runs the user's command, passes signals on to it, and stops it when it must not go on.
//!
//! The command stays in our process group, so it can read from the terminal, and whatever ends the
//! whole job ends it too. To stop the command by itself, we look its processes up in `/proc`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{
    Pid, Signal, getpid, kill_process, set_child_subreaper, set_parent_process_death_signal,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::config::limits::{CLIENT_CHILD_CHECK_PERIOD, CLIENT_STOP_GRACE_MAX};

/// SIGHUP is left out, since a handler would undo `nohup`.
const PASSED_ON: [i32; 2] = [SIGINT, SIGTERM];

/// How a command ended.
pub struct Ending {
    pub status: ExitStatus,
    /// The signal that asked us to end while it ran.
    pub interruption: Option<i32>,
}

impl Ending {
    /// The command's exit status, as a shell would give it.
    pub fn code(&self) -> u8 {
        let of_signal = self.status.signal().map(code_of_signal);
        of_signal.unwrap_or_else(|| self.status.code().unwrap_or(1) as u8)
    }
}

pub fn code_of_signal(signal: i32) -> u8 {
    128 + signal as u8
}

/// An order to stop a command, which has `grace` to end by itself.
pub struct Stop {
    pub cause: anyhow::Error,
    pub grace: Duration,
}

/// Returns the command that these words name. No shell reads them.
pub fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        // If we are killed, nobody renews the lease or passes a signal on.
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
    }
    command
}

/// Runs one command at a time. Between commands, a signal ends this process as usual.
pub struct Supervisor {
    signals: SignalsInfo<WithRawSiginfo>,
    is_idle: Arc<AtomicBool>,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let is_idle = Arc::new(AtomicBool::new(true));
        for signal in PASSED_ON {
            signal_hook::flag::register_conditional_default(signal, is_idle.clone())?;
        }
        let signals = SignalsInfo::new(PASSED_ON)?;
        Ok(Self { signals, is_idle })
    }

    /// Runs the command to its end, or until `check` fails. Without `input` it gets our standard input.
    pub fn run(
        &mut self,
        mut command: Command,
        input: Option<Vec<u8>>,
        check: impl FnMut() -> Result<(), Stop>,
    ) -> anyhow::Result<Ending> {
        self.is_idle.store(false, Ordering::SeqCst);
        let ending = start(&mut command, input).and_then(|child| self.watch(child, check));
        self.is_idle.store(true, Ordering::SeqCst);
        ending
    }

    fn watch(
        &mut self,
        mut child: Child,
        mut check: impl FnMut() -> Result<(), Stop>,
    ) -> anyhow::Result<Ending> {
        let mut interruption = None;
        loop {
            // A command that a signal has ended is seen first, so that the signal is not missed.
            let status = child.try_wait()?;
            for signal in self.signals.pending() {
                interruption = Some(signal.si_signo);
                // The kernel sends a terminal's Ctrl-C to the whole group. Many programs take a
                // second one as an order to skip their cleaning up (sigaction(2), si_code).
                let is_from_a_process = signal.si_code <= 0;
                if is_from_a_process {
                    signal_all(Signal::from_named_raw(signal.si_signo).expect("it has a name"))?;
                }
            }
            if let Some(status) = status {
                if interruption.is_some() {
                    end_all_within(CLIENT_STOP_GRACE_MAX)?;
                }
                return Ok(Ending {
                    status,
                    interruption,
                });
            }
            if let Err(Stop { cause, grace }) = check() {
                signal_all(Signal::TERM)?;
                end_all_within(grace)?;
                child.wait()?;
                return Err(cause.context("the command was stopped"));
            }
            sleep(CLIENT_CHILD_CHECK_PERIOD);
        }
    }
}

fn start(command: &mut Command, input: Option<Vec<u8>>) -> anyhow::Result<Child> {
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let mut child = command.spawn().with_context(|| {
        let program = command.get_program();
        format!("cannot run {program:?} (no shell reads it; for one, write sh -c '…')")
    })?;
    if let (Some(input), Some(mut stdin)) = (input, child.stdin.take()) {
        // A command need not read its input, and must not keep us from its lease by that.
        thread::spawn(move || stdin.write_all(&input));
    }
    Ok(child)
}

fn signal_all(signal: Signal) -> io::Result<()> {
    // A process whose parent ends first then becomes our child, and can still be found.
    set_child_subreaper(Some(getpid()))?;
    for pid in descendants()? {
        // It may have ended by now, or belong to another user, as under `sudo`.
        let _ = kill_process(pid, signal);
    }
    Ok(())
}

/// Waits for the command's processes to end, and kills those that are left after `grace`.
fn end_all_within(grace: Duration) -> io::Result<()> {
    let deadline = Instant::now() + grace;
    while Instant::now() < deadline && !descendants()?.is_empty() {
        sleep(CLIENT_CHILD_CHECK_PERIOD);
    }
    // A process can start another between our look and its death, so this looks twice.
    signal_all(Signal::KILL)?;
    signal_all(Signal::KILL)
}

/// The living processes below this one, each before its children.
fn descendants() -> io::Result<Vec<Pid>> {
    let mut others = Vec::new();
    for entry in std::fs::read_dir("/proc")? {
        let name = entry?.file_name();
        let pid = name.to_str().and_then(|name| name.parse().ok());
        if let Some(pid) = pid.and_then(Pid::from_raw) {
            others.extend(parent_if_alive(pid).map(|parent| (pid, parent)));
        }
    }
    let mut family = vec![getpid()];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        let children = others.extract_if(.., |(_, parent)| *parent == member);
        family.extend(children.map(|(pid, _)| pid));
        next += 1;
    }
    Ok(family.split_off(1))
}

/// The file starts `pid (name) state parent`, and a name may hold anything (proc_pid_stat(5)).
fn parent_if_alive(pid: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Pid::from_raw(fields.next()?.parse().ok()?)
}
