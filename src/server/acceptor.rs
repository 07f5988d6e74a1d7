//! The main thread: it accepts connections, deals them to the cores in turn, and waits for a signal.
//!
//! One listener serves a bound socket and an inherited one alike. It spreads connections evenly, which
//! `SO_REUSEPORT` does not, and stopping leaves unaccepted ones in its queue for the next process.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{SocketFlags, acceptfrom_with, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::connection;
use super::hub::Hub;
use super::runtime::Driver;
use crate::config::Settings;
use crate::config::limits::{
    ACCEPTS_IN_A_ROW_MAX, CORE_DESCRIPTORS, EXPORT_DESCRIPTORS_MAX, PROCESS_DESCRIPTORS,
};

pub struct Acceptor {
    listener: TcpListener,
    signals: UnixStream,
    flags: SocketFlags,
    pub connections_max: usize,
}

pub fn inherited_listener() -> anyhow::Result<Option<TcpListener>> {
    listenfd::ListenFd::from_env()
        .take_tcp_listener(0)
        .context("the inherited socket (LISTEN_FDS) is no TCP listener")
}

impl Acceptor {
    pub fn new(
        inherited: Option<TcpListener>,
        settings: &Settings,
        driver: &Driver,
    ) -> anyhow::Result<Self> {
        let listener = match inherited {
            Some(listener) => listener,
            None => bind(settings.listen)
                .with_context(|| format!("cannot listen on {} (CHAT_LISTEN)", settings.listen))?,
        };
        listener.set_nonblocking(true)?;
        // Accepted sockets inherit this.
        sockopt::set_tcp_nodelay(&listener, true)?;
        let (signals, raised) = UnixStream::pair()?;
        for signal in [SIGTERM, SIGINT] {
            signal_hook::low_level::pipe::register(signal, raised.try_clone()?)?;
        }
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, driver.wants_nonblocking());
        Ok(Self {
            listener,
            signals,
            flags,
            connections_max: fit_descriptor_limit(settings),
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Returns at a signal, and closes the listener.
    pub fn run(self, hub: &'static Hub) -> io::Result<()> {
        let mut cores = (0..hub.mailboxes.len()).cycle();
        loop {
            let mut waiting = [
                PollFd::new(&self.signals, PollFlags::IN),
                PollFd::new(&self.listener, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
            if !waiting[0].revents().is_empty() {
                return Ok(());
            }
            for _ in 0..ACCEPTS_IN_A_ROW_MAX {
                let (socket, peer) = match acceptfrom_with(&self.listener, self.flags) {
                    Ok(accepted) => accepted,
                    Err(Errno::AGAIN) => break,
                    Err(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => {
                        close_longest_idle(hub);
                        std::thread::sleep(Duration::from_millis(1));
                        continue;
                    }
                    Err(error @ (Errno::BADF | Errno::INVAL | Errno::NOTSOCK)) => {
                        return Err(error.into());
                    }
                    // accept(2) passes on the network errors of the connection that it was about to return.
                    Err(_) => continue,
                };
                let Some(peer) = peer.and_then(|peer| SocketAddr::try_from(peer).ok()) else {
                    continue;
                };
                // When every connection is in the middle of a request, none can go, and the newcomer does.
                if hub.connections() >= self.connections_max && !close_longest_idle(hub) {
                    continue;
                }
                hub.connections.fetch_add(1, Relaxed);
                hub.run_on(cores.next().unwrap_or(0), move |core| {
                    connection::start(core, socket.into(), peer.ip())
                });
            }
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // The standard library's backlog is 128; the kernel lowers this one to `net.core.somaxconn`.
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// Returns whether there was one to close.
fn close_longest_idle(hub: &'static Hub) -> bool {
    let candidates = hub.ask_cores(|core| core.connections.longest_idle());
    let longest = candidates
        .iter()
        .enumerate()
        .filter_map(|(core, idleness)| Some(((*idleness)?, core)))
        .min();
    longest
        .map(|(_, core)| hub.run_on(core, |core| core.connections.close_longest_idle()))
        .is_some()
}

/// Raises the descriptor limit as far as it may go, and returns how many connections fit under it.
fn fit_descriptor_limit(settings: &Settings) -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails, the limit that is in force is still what counts.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let kept = PROCESS_DESCRIPTORS + CORE_DESCRIPTORS * settings.cores as u64;
    let fitting = limit
        .saturating_sub(kept + EXPORT_DESCRIPTORS_MAX.min(limit / 8))
        .max(1);
    if fitting < settings.max_connections {
        tracing::warn!(
            limit,
            connections = fitting,
            "CHAT_MAX_CONNECTIONS is lowered to fit the descriptor limit"
        );
    }
    fitting.min(settings.max_connections) as usize
}
