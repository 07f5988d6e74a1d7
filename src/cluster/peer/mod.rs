//! The peer port, on which one host gives another a copy of its data, and the primary vouches for
//! its standbys.
//!
//! Each side sends a random challenge, and then proves with an HMAC over both that it knows the
//! cluster's secret, which itself is never sent. The caller's proof also says what it wants. With
//! certificates, all of this runs inside TLS, and both sides must show one.

mod files;
mod tls;
mod vouching;

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_lc_rs::hmac;

pub use self::files::CopySender;
use self::tls::Tls;
pub use self::vouching::{LinkToPrimary, LinkToStandby};
use crate::config::limits::{PEER_HANDSHAKE_TIMEOUT, PEER_STALL_TIMEOUT, VOUCHING_TIMEOUT};
use crate::config::{Certificates, ClusterSettings};
use crate::storage::disk::DataDirectory;

const CHALLENGE_BYTES: usize = 32;
const PROOF_BYTES: usize = 32;

/// Each side signs its own part, so that one's proof cannot be played back as the other's.
const TAKER: &str = "taker";
const STANDBY: &str = "standby";
const GIVER: &str = "giver";

trait Channel: Read + Write + Send {}

impl<T: Read + Write + Send> Channel for T {}

/// A caller that has proved itself.
pub enum Peer {
    Joiner(CopySender),
    Standby(LinkToStandby),
}

/// What a host needs at either end of the peer port.
#[derive(Clone)]
pub struct PeerCredentials {
    key: hmac::Key,
    cluster: String,
    /// The files are read for each connection, since certificates are renewed.
    certificates: Certificates,
}

impl PeerCredentials {
    /// Returns `None` if no secret is set.
    pub fn new(settings: &ClusterSettings, cluster: &str) -> Result<Option<Self>> {
        let Some(secret) = &settings.secret else {
            return Ok(None);
        };
        // A file that cannot be read stops the start, and not a copy much later.
        Tls::new(&settings.peer_certificates)?;
        Ok(Some(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            cluster: cluster.to_owned(),
            certificates: settings.peer_certificates.clone(),
        }))
    }

    /// Lets a caller prove itself. Until it has, it is sent nothing but random bytes.
    pub fn admit(&self, socket: TcpStream) -> Result<Peer> {
        socket.set_nodelay(true)?;
        let timeouts = socket.try_clone()?;
        set_timeouts(&timeouts, PEER_HANDSHAKE_TIMEOUT)?;
        let mut channel: Box<dyn Channel> = match Tls::new(&self.certificates)? {
            Some(tls) => Box::new(tls.accept(socket)?),
            None => Box::new(socket),
        };
        let theirs: [u8; CHALLENGE_BYTES] = read_array(&mut channel)?;
        let ours = send_challenge(&mut channel)?;
        let challenges = [theirs, ours].concat();
        let side = self.check_proof(&mut channel, &[TAKER, STANDBY], &challenges)?;
        self.prove(&mut channel, GIVER, &challenges)?;
        set_timeouts(&timeouts, PEER_STALL_TIMEOUT)?;
        Ok(match side {
            STANDBY => Peer::Standby(LinkToStandby(channel)),
            _ => Peer::Joiner(CopySender::new(channel)),
        })
    }

    /// Fills the new directory `copy` from the host whose peer port is at `address`.
    pub fn fetch(&self, address: &str, copy: &DataDirectory) -> Result<()> {
        files::receive(self.call(address, TAKER, PEER_STALL_TIMEOUT)?, copy)
    }

    pub fn call_primary(&self, address: &str) -> Result<LinkToPrimary> {
        let channel = self.call(address, STANDBY, VOUCHING_TIMEOUT)?;
        Ok(LinkToPrimary(channel))
    }

    /// Connects and proves who this host is. Each later read or write may take `timeout`.
    fn call(&self, address: &str, side: &str, timeout: Duration) -> Result<Box<dyn Channel>> {
        let resolved = address.to_socket_addrs()?.next().context("no such host")?;
        let socket = TcpStream::connect_timeout(&resolved, PEER_HANDSHAKE_TIMEOUT)?;
        socket.set_nodelay(true)?;
        let timeouts = socket.try_clone()?;
        set_timeouts(&timeouts, PEER_HANDSHAKE_TIMEOUT)?;
        let mut channel: Box<dyn Channel> = match Tls::new(&self.certificates)? {
            Some(tls) => Box::new(tls.connect(socket, address)?),
            None => Box::new(socket),
        };
        let mut handshake = || {
            let ours = send_challenge(&mut channel)?;
            let theirs: [u8; CHALLENGE_BYTES] = read_array(&mut channel)?;
            let challenges = [ours, theirs].concat();
            self.prove(&mut channel, side, &challenges)?;
            self.check_proof(&mut channel, &[GIVER], &challenges)
        };
        handshake().context(
            "refused; both hosts need the same CHAT_CLUSTER_SECRET, and certificates or none",
        )?;
        set_timeouts(&timeouts, timeout)?;
        Ok(channel)
    }

    fn statement(&self, side: &str, challenges: &[u8]) -> Vec<u8> {
        [side.as_bytes(), challenges, self.cluster.as_bytes()].concat()
    }

    fn prove(&self, channel: &mut impl Write, side: &str, challenges: &[u8]) -> Result<()> {
        let proof = hmac::sign(&self.key, &self.statement(side, challenges));
        send(channel, proof.as_ref())
    }

    /// Returns which of `sides` the other end has proved to be.
    fn check_proof(
        &self,
        channel: &mut impl Read,
        sides: &[&'static str],
        challenges: &[u8],
    ) -> Result<&'static str> {
        let proof: [u8; PROOF_BYTES] = read_array(channel)?;
        for side in sides {
            if hmac::verify(&self.key, &self.statement(side, challenges), &proof).is_ok() {
                return Ok(side);
            }
        }
        bail!("the other side does not know this cluster's secret")
    }
}

fn set_timeouts(socket: &TcpStream, timeout: Duration) -> std::io::Result<()> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

fn send_challenge(channel: &mut impl Write) -> Result<[u8; CHALLENGE_BYTES]> {
    let mut challenge = [0; CHALLENGE_BYTES];
    getrandom::fill(&mut challenge)?;
    send(channel, &challenge)?;
    Ok(challenge)
}

fn send(channel: &mut impl Write, bytes: &[u8]) -> Result<()> {
    channel.write_all(bytes)?;
    Ok(channel.flush()?)
}

fn read_array<const BYTES: usize>(channel: &mut impl Read) -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    channel.read_exact(&mut bytes)?;
    Ok(bytes)
}
