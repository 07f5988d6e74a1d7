//! The link thread. It keeps a standby connected to the primary's peer port, so that the log thread
//! never waits for a connection.

use std::sync::{Mutex, MutexGuard};

use crate::cluster::peer::{LinkToPrimary, PeerCredentials};
use crate::config::limits::LINK_LOOK_INTERVAL;
use crate::coordinator::Standing;
use crate::storage::journal::LogPosition;

/// Holds the link while there is one.
#[derive(Default)]
pub(super) struct SharedLink(Mutex<Option<LinkToPrimary>>);

impl SharedLink {
    /// A no is always safe, since the standby then asks etcd.
    pub fn vouches_for(&self, position: LogPosition) -> bool {
        let mut link = self.lock();
        match link.as_mut().map(|link| link.vouches_for(position)) {
            Some(Ok(vouches)) => vouches,
            Some(Err(_)) | None => {
                *link = None;
                false
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<LinkToPrimary>> {
        self.0.lock().expect("no holder panics")
    }
}

pub(super) fn run(link: &SharedLink, credentials: &PeerCredentials, standing: &Standing) {
    let mut last_called = None;
    let mut has_failed = false;
    while standing.is_standby() {
        let address = standing.overview().primary_peer_address;
        let needs_call = address != last_called || link.lock().is_none();
        if needs_call && let Some(address) = &address {
            let called = credentials.call_primary(address);
            if let Err(error) = &called
                && !has_failed
            {
                tracing::info!(
                    error = format!("{error:#}"),
                    "cannot reach the primary's peer port, so reads wait for etcd alone"
                );
            }
            has_failed = called.is_err();
            *link.lock() = called.ok();
        }
        last_called = address;
        std::thread::sleep(LINK_LOOK_INTERVAL);
    }
    *link.lock() = None;
}
