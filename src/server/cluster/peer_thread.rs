//! The peer thread. It accepts on the peer port, and gives each caller a thread of its own.

use std::io;
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::thread::{Builder, Scope};

use anyhow::Result;

use crate::cluster::peer::{CopySender, LinkToStandby, Peer, PeerCredentials};
use crate::config::limits::{
    ADMIN_RETRY_INTERVAL, PEER_CONNECTIONS_AN_ADDRESS_MAX, PEER_CONNECTIONS_MAX,
};
use crate::protocol::Now;
use crate::server::hub::Hub;
use crate::storage::catalog::Catalog;
use crate::storage::disk::{CATALOG_FILE, CATALOG_LOG_FILE, SLAB_FILE};

struct PeerPort<'a> {
    credentials: &'a PeerCredentials,
    hub: &'static Hub,
    /// The address of each open connection.
    callers: Mutex<Vec<IpAddr>>,
}

/// One caller's place among the open connections, which it has until this is dropped.
struct PeerSlot<'a> {
    callers: &'a Mutex<Vec<IpAddr>>,
    address: IpAddr,
}

impl Drop for PeerSlot<'_> {
    fn drop(&mut self) {
        let mut callers = self.callers.lock().expect("no holder panics");
        let index = callers.iter().position(|address| *address == self.address);
        callers.swap_remove(index.expect("a place is listed"));
    }
}

pub(super) fn run(listener: &TcpListener, credentials: &PeerCredentials, hub: &'static Hub) {
    let port = PeerPort {
        credentials,
        hub,
        callers: Mutex::default(),
    };
    std::thread::scope(|scope| {
        loop {
            if let Err(error) = port.accept(listener, scope) {
                tracing::warn!(%error, "cannot accept on the peer port");
                std::thread::sleep(ADMIN_RETRY_INTERVAL);
            }
        }
    });
}

impl PeerPort<'_> {
    fn accept<'s>(&'s self, listener: &TcpListener, scope: &'s Scope<'s, '_>) -> io::Result<()> {
        let (socket, caller) = listener.accept()?;
        let Some(place) = self.take_place(caller.ip()) else {
            return Ok(());
        };
        let serve = move || self.serve(socket, place);
        let thread = Builder::new().name("peer-call".into());
        thread.spawn_scoped(scope, serve).map(drop)
    }

    fn take_place(&self, address: IpAddr) -> Option<PeerSlot<'_>> {
        let mut callers = self.callers.lock().expect("no holder panics");
        let from_there = callers.iter().filter(|other| **other == address).count();
        if callers.len() >= PEER_CONNECTIONS_MAX || from_there >= PEER_CONNECTIONS_AN_ADDRESS_MAX {
            return None;
        }
        callers.push(address);
        Some(PeerSlot {
            callers: &self.callers,
            address,
        })
    }

    fn serve(&self, socket: TcpStream, place: PeerSlot<'_>) {
        let to = place.address;
        // A caller that fails here logs why. This side does not, since strangers could fill the log.
        match self.credentials.admit(socket) {
            Ok(Peer::Joiner(sender)) => match self.give_copy(sender) {
                Ok(()) => tracing::info!(%to, "gave a copy"),
                Err(error) => {
                    tracing::warn!(%to, error = format!("{error:#}"), "cannot give a copy");
                }
            },
            Ok(Peer::Standby(link)) => {
                // A link stays open while it is used, and must not keep a joiner from its copy.
                drop(place);
                self.vouch(link);
            }
            Err(_) => {}
        }
    }

    /// Answers a standby until it hangs up or has long been silent. It then calls again.
    fn vouch(&self, mut link: LinkToStandby) {
        let standing = &self.hub.service.shared.standing;
        let vouches_for = |position| standing.vouches_for(position, Now::since_boot());
        while link.answer(vouches_for).is_ok() {}
    }

    fn give_copy(&self, mut sender: CopySender) -> Result<()> {
        let root = self.hub.directory.root();
        let (held, rooms) = match self.hub.hold_files(Catalog::rooms) {
            Ok(held) => held,
            Err(error) => {
                sender.finish(Some(format!("{error:#}")))?;
                return Err(error);
            }
        };
        sender.send_file(root, CATALOG_FILE, u64::MAX)?;
        sender.send_file(root, CATALOG_LOG_FILE, held.log_bytes())?;
        held.confirm_catalog_copied()?;
        // A ring is only appended to, so its recorded length gives the content that it had then.
        sender.send_file(root, SLAB_FILE, u64::MAX)?;
        for room in rooms.iter().filter(|room| room.ring.slot.is_none()) {
            sender.send_file(root, &room.ring.path(&room.name), room.ring.bytes)?;
        }
        sender.finish(None)
    }
}
