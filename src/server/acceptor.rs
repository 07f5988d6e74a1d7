//! The main thread. It accepts connections, deals them to the cores in turn, and waits for a signal.
//!
//! There is one listener, whether the server bound it or inherited it. That spreads connections
//! evenly, which `SO_REUSEPORT` does not, and a stop leaves the connections that have not been
//! accepted in its queue for the next process.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Instant;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{SocketFlags, acceptfrom_with};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use socket2::SockRef;

use super::connection;
use super::hub::Hub;
use super::runtime::Driver;
use crate::config::Settings;
use crate::config::limits::{
    ACCEPT_RETRY_INTERVAL, ACCEPT_WAIT_MAX, ACCEPTS_IN_A_ROW_MAX, CORE_DESCRIPTORS,
    EXPORT_DESCRIPTORS_MAX, PROCESS_DESCRIPTORS, SOCKET_RECEIVE_BYTES, SOCKET_SEND_BYTES,
    SOCKET_UNSENT_BYTES_MAX,
};

pub struct Acceptor {
    listener: TcpListener,
    /// Its socket becomes readable when a signal has arrived.
    signals: SignalDelivery<UnixStream, SignalOnly>,
    flags: SocketFlags,
    pub connections_max: usize,
}

/// Takes the listener that a supervisor such as systemd has passed on, if there is one.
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
        set_inherited_options(&listener).context("cannot set the listener's options")?;
        let (reader, writer) = UnixStream::pair()?;
        let signals =
            SignalDelivery::with_pipe(reader, writer, SignalOnly, [SIGTERM, SIGINT, SIGHUP])?;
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

    /// Returns at SIGTERM or SIGINT, and closes the listener.
    pub fn run(mut self, hub: &'static Hub) -> io::Result<()> {
        let mut next_core = 0;
        loop {
            let mut waiting = [
                PollFd::new(self.signals.get_read(), PollFlags::IN),
                PollFd::new(&self.listener, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
            let is_signalled = !waiting[0].revents().is_empty();
            if is_signalled && self.is_told_to_stop() {
                return Ok(());
            }
            self.accept_some(hub, &mut next_core)?;
        }
    }

    fn is_told_to_stop(&mut self) -> bool {
        for signal in self.signals.pending() {
            if signal != SIGHUP {
                return true;
            }
            tracing::info!("SIGHUP is ignored; settings change at a restart");
        }
        false
    }

    /// Accepts what is waiting, but returns early enough that a signal is not kept waiting.
    fn accept_some(&self, hub: &'static Hub, next_core: &mut usize) -> io::Result<()> {
        for _ in 0..ACCEPTS_IN_A_ROW_MAX {
            let (socket, peer) = match acceptfrom_with(&self.listener, self.flags) {
                Ok(accepted) => accepted,
                Err(Errno::AGAIN) => break,
                Err(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => {
                    evict_one(hub);
                    sleep(ACCEPT_RETRY_INTERVAL);
                    continue;
                }
                Err(error @ (Errno::BADF | Errno::INVAL | Errno::NOTSOCK)) => {
                    return Err(error.into());
                }
                // accept(2) passes on a network error of the connection that it would have returned.
                Err(_) => continue,
            };
            let Some(peer) = peer.and_then(|peer| SocketAddr::try_from(peer).ok()) else {
                continue;
            };
            let has_waited = match self.find_place(hub) {
                Place::AtOnce => false,
                Place::AfterWaiting => true,
                Place::None => break,
            };
            hub.connections.fetch_add(1, Relaxed);
            hub.run_on(*next_core, move |core| {
                connection::start(core, socket.into(), peer.ip())
            });
            *next_core = (*next_core + 1) % hub.core_queues.len();
            if has_waited {
                break;
            }
        }
        Ok(())
    }

    /// Makes room for a newcomer under the cap. When every connection is in the middle of a
    /// request, one of them will soon finish or count as stalled, so the newcomer waits for that.
    fn find_place(&self, hub: &'static Hub) -> Place {
        let has_place = || hub.connections() < self.connections_max || evict_one(hub);
        if has_place() {
            return Place::AtOnce;
        }
        let started = Instant::now();
        while started.elapsed() < ACCEPT_WAIT_MAX {
            sleep(ACCEPT_RETRY_INTERVAL);
            if has_place() {
                return Place::AfterWaiting;
            }
        }
        Place::None
    }
}

/// Whether a newcomer got a place under the connection cap.
enum Place {
    AtOnce,
    AfterWaiting,
    None,
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // The standard library's backlog is 128. The kernel lowers this one to `net.core.somaxconn`.
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// Every accepted socket inherits these. Without the sizes, the kernel would keep megabytes for
/// each client that sends without end or does not read.
fn set_inherited_options(listener: &TcpListener) -> io::Result<()> {
    let socket = SockRef::from(listener);
    socket.set_tcp_nodelay(true)?;
    socket.set_recv_buffer_size(SOCKET_RECEIVE_BYTES)?;
    socket.set_send_buffer_size(SOCKET_SEND_BYTES)?;
    // Some sandboxes' network stacks lack this option, and the send buffer is a bound without it.
    if let Err(error) = socket.set_tcp_notsent_lowat(SOCKET_UNSENT_BYTES_MAX) {
        tracing::warn!(%error, "cannot set TCP_NOTSENT_LOWAT");
    }
    Ok(())
}

/// Closes the connection that ranks lowest on any core. Returns whether one could be closed.
fn evict_one(hub: &'static Hub) -> bool {
    let ranks = hub.ask_cores(|core| core.connections.lowest_rank(core.hub.connections_max));
    let lowest = ranks
        .into_iter()
        .enumerate()
        .filter_map(|(core, rank)| Some((rank?, core)))
        .min();
    let Some((rank, core)) = lowest else {
        return false;
    };
    if !rank.may_close() {
        return false;
    }
    hub.run_on(core, |core| {
        core.connections.evict_lowest(core.hub.connections_max)
    });
    true
}

/// Raises the descriptor limit as far as it may go, and returns how many connections fit under it.
fn fit_descriptor_limit(settings: &Settings) -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    // If this fails, the limit that is in force is still what counts.
    let _ = setrlimit(Resource::Nofile, raised);
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let for_threads = PROCESS_DESCRIPTORS + CORE_DESCRIPTORS * settings.cores as u64;
    let for_exports = EXPORT_DESCRIPTORS_MAX.min(limit / 8);
    let fitting = limit.saturating_sub(for_threads + for_exports).max(1);
    if fitting < settings.max_connections {
        tracing::warn!(
            limit,
            connections = fitting,
            "CHAT_MAX_CONNECTIONS is lowered to fit the descriptor limit"
        );
    }
    fitting.min(settings.max_connections) as usize
}
