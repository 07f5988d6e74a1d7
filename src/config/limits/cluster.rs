//! The bounds on a cluster's log, its lease and its copies.

use std::time::Duration;

use super::{KIB, MIB};

/// Batches are joined into one record up to this size. etcd takes requests of up to 1.5 MiB.
pub const LOG_RECORD_BYTES_MAX: usize = 256 * KIB;
/// The most records that one read of the log brings.
pub const RECORDS_A_READ_MAX: u64 = 16;
/// The largest reply that etcd may send, which is above that many records.
pub const ETCD_REPLY_BYTES_MAX: usize = 24 * MIB;
/// After each such silence, a request goes to one more of etcd's members.
pub const ETCD_HEDGE_DELAY: Duration = Duration::from_secs(1);
/// A request that no member has answered in this time has an unknown fate.
pub const ETCD_TIMEOUT: Duration = Duration::from_secs(4);
/// A watch that has been quiet for this long is opened anew, in case its member has fallen silent.
pub const ETCD_WATCH_SILENCE_MAX: Duration = Duration::from_secs(2);
/// The pause after an error from etcd, so that a member that fails fast is not flooded.
pub const ETCD_RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long a command goes on trying etcd's members.
pub const ETCD_COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
/// The most that one transaction of a trim deletes.
pub const TRIM_RECORDS_MAX: u64 = 2000;
pub const TRIM_BYTES_MAX: u64 = 8 * MIB as u64;
/// Compactions lie a second apart for each this many records that the log holds.
pub const COMPACTED_RECORDS_A_SECOND: u64 = 20_000;
/// They also lie this many times as far apart as the last one has taken.
pub const COMPACTION_PAUSE_FACTOR: u32 = 20;

/// How long a host's lease lasts after a renewal, and how often it is renewed.
pub const LEASE_TIME: Duration = Duration::from_secs(3);
pub const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// The primary stops trusting its lease this much early, since its clock and etcd's can drift apart.
pub const LEASE_MARGIN: Duration = Duration::from_millis(100);
/// A standby reads the log at least this often, in case a notice of a change is lost.
pub const LOG_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// For this long after a read of the log, a standby may ask the primary in etcd's place.
pub const VOUCHING_TIME: Duration = Duration::from_millis(25);
/// It waits this long for the primary's answer, and then asks etcd after all.
pub const VOUCHING_TIMEOUT: Duration = Duration::from_millis(50);
/// How often a standby looks whether it must call the primary anew.
pub const LINK_LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A standby with a full disk leaves the others this long to take over, before it tries itself.
pub const AILING_CLAIM_DELAY: Duration = Duration::from_secs(2);
/// A read waits this long for etcd's word. A host that has not had it for as long refuses at once.
pub const BARRIER_WAIT_MAX: Duration = Duration::from_secs(3);
/// A host gives stale reads only once etcd has been silent for this long.
pub const STALE_READS_SILENCE_MIN: Duration = Duration::from_secs(2);
/// A numbered write whose fate is still unknown after this long has its connection closed.
pub const UNKNOWN_WRITE_WAIT_MAX: Duration = Duration::from_secs(10);
/// A stopping primary lets requests finish for this long before it gives up its lease.
pub const RESIGNATION_WAIT_MAX: Duration = Duration::from_millis(500);
/// How often it looks whether they have.
pub const RESIGNATION_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// It then waits this long for etcd to take the lease back.
pub const RESIGNATION_TIMEOUT: Duration = Duration::from_secs(2);
/// The primary gives way to a healthy standby once its own disk has failed for this long.
pub const AILING_PRIMARY_TIME_MAX: Duration = Duration::from_secs(3);
/// A disk counts as hung when writers have waited this long for one checkpoint.
pub const STUCK_CHECKPOINT_TIME: Duration = Duration::from_secs(10);
/// How often each host reports on itself, and the primary trims the log.
pub const HOST_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How long an erasure waits for the other hosts, before it names those that are not done.
pub const ERASURE_WAIT_MAX: Duration = Duration::from_secs(5);
/// No message takes fewer bytes of a ring than this.
pub const MESSAGE_BYTES_MIN: u64 = 64;

/// A connection to the peer port must prove that it knows the secret within this time.
pub const PEER_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// Connections to the peer port at once, from all addresses and from one. A standby that has proved
/// itself no longer counts.
pub const PEER_CONNECTIONS_MAX: usize = 32;
pub const PEER_CONNECTIONS_AN_ADDRESS_MAX: usize = 4;
/// A copy fails when no byte has moved for this long.
pub const PEER_STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest line that announces a file of a copy.
pub const PEER_LINE_BYTES_MAX: u64 = KIB as u64;
/// How long a host that cannot join yet waits before it tries again.
pub const JOIN_RETRY_INTERVAL: Duration = Duration::from_secs(1);
