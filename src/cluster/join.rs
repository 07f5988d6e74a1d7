//! A member's start: checking the data directory against etcd, and fetching a copy if it needs one.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::etcd::Etcd;
use super::hosts::{HostReport, Roster};
use super::peer::PeerCredentials;
use crate::config::limits::JOIN_RETRY_INTERVAL;
use crate::config::{ClusterSettings, Settings};
use crate::storage::disk::{Contents, DataDirectory, INCOMING_DIRECTORY};
use crate::storage::member::{self, Membership, ProgressFile};
use crate::storage::{self, Report};

/// A finding can hold an unlisted name, so only their number is logged.
const QUIET: Report = Report {
    on_line: |_| Ok(()),
    on_progress: |line| tracing::info!("{line}"),
};

pub fn random_id() -> Result<String> {
    Ok(format!("{:016x}", getrandom::u64()?))
}

struct Joiner<'a> {
    settings: &'a Settings,
    cluster: &'a ClusterSettings,
    directory: DataDirectory,
    etcd: Etcd,
    /// What this host reports of itself, but for its progress.
    introduction: &'a HostReport,
}

enum JoinAttempt {
    Joined(Membership),
    /// This may pass by itself.
    MustWait(anyhow::Error),
}

/// Returns once the data directory holds a checkpoint from which the cluster's log goes on, and no
/// journal. It waits for etcd and for a peer as long as that takes, and fails on what cannot pass.
pub fn join(settings: &Settings, introduction: &HostReport) -> Result<Membership> {
    let cluster = settings.cluster.as_ref().expect("only a member joins");
    let directory = DataDirectory::open(&settings.root, Contents::Any)?;
    ensure!(
        Membership::read(&directory)?.is_some() || member::is_unused(&directory)?,
        "{} holds a single node's data; run `technocore-chat cluster init` to found a cluster on \
         it, or empty it to join one",
        settings.root.display()
    );
    let mut joiner = Joiner {
        settings,
        cluster,
        directory,
        etcd: Etcd::new(cluster)?,
        introduction,
    };
    loop {
        match joiner.attempt()? {
            JoinAttempt::Joined(membership) => return Ok(membership),
            JoinAttempt::MustWait(cause) => {
                tracing::warn!(cause = format!("{cause:#}"), "cannot join the cluster yet");
            }
        }
        std::thread::sleep(JOIN_RETRY_INTERVAL);
    }
}

impl Joiner<'_> {
    fn attempt(&mut self) -> Result<JoinAttempt> {
        let known = Membership::read(&self.directory)?;
        let (charter, roster) = match self.etcd.insist(Etcd::cluster) {
            Ok(Some(cluster)) => cluster,
            Ok(None) if known.as_ref().is_some_and(|known| known.has_copy) => bail!(
                "this host is a member of a cluster that etcd does not have; check CHAT_ETCD and \
                 CHAT_ETCD_PREFIX, or if etcd has lost its data, run `technocore-chat cluster init` \
                 on the host that was the primary"
            ),
            Ok(None) => {
                let cause = "etcd has no cluster; run `technocore-chat cluster init` on one host";
                return Ok(JoinAttempt::MustWait(anyhow!(cause)));
            }
            Err(error) => return Ok(JoinAttempt::MustWait(error)),
        };
        if let Some(loss) = &roster.loss {
            bail!("{loss}");
        }
        charter.check_format()?;
        // A missing token changes the defaults of other settings too, so it is named first.
        roster.check_protection(self.settings)?;
        charter.check(self.settings)?;
        let mut membership = match known {
            Some(known) if known.has_copy || known.cluster == charter.id => known,
            _ => Membership {
                cluster: charter.id.clone(),
                host: random_id()?,
                has_copy: false,
            },
        };
        ensure!(
            membership.cluster == charter.id,
            "this host is a member of cluster {}, and etcd has cluster {}; check CHAT_ETCD, or \
             empty CHAT_ROOT to join that one",
            membership.cluster,
            charter.id
        );
        member::clear_incoming(&self.directory)?;
        if membership.has_copy {
            // This comes before anything is discarded, since it may be the last copy of lost writes.
            let applied = member::progress(&self.directory)?.highest;
            let name = &self.introduction.name;
            let check = |etcd: &mut Etcd| etcd.check_history(&charter.id, name, applied);
            match self.etcd.insist(check) {
                Ok(None) => {}
                Ok(Some(loss)) => bail!("{loss}"),
                Err(error) => return Ok(JoinAttempt::MustWait(error)),
            }
            let saved = member::saved_ledger(&self.directory)?.log;
            if saved.index >= roster.start.index {
                ProgressFile::open(&self.directory)?.note_discard()?;
                member::discard_journals(&self.directory)?;
                return Ok(JoinAttempt::Joined(membership));
            }
        }

        let credentials = PeerCredentials::new(self.cluster, &charter.id)?.context(
            "this host needs a copy from another; set CHAT_CLUSTER_SECRET as it is set there",
        )?;
        membership.write(&self.directory)?;
        if let Err(error) = self.fetch_copy(&membership, &roster, &credentials) {
            member::clear_incoming(&self.directory)?;
            return Ok(JoinAttempt::MustWait(error));
        }
        member::install_copy(&self.directory, &mut membership)?;
        // A long copy may have been overtaken by a trim, so the checks are made again.
        self.attempt()
    }

    /// Leaves a checked copy in `INCOMING_DIRECTORY`.
    fn fetch_copy(
        &mut self,
        membership: &Membership,
        roster: &Roster,
        credentials: &PeerCredentials,
    ) -> Result<()> {
        // This keeps the log from being trimmed past the copy while that is on its way.
        let report = HostReport {
            is_joining: true,
            saved: roster.start,
            ..self.introduction.clone()
        };
        self.etcd
            .insist(|etcd| etcd.report(&membership.host, &report))?;

        let mut givers: Vec<_> = roster.followers().collect();
        // A standby that keeps up has more time to spare than the primary.
        givers.sort_by_key(|host| (!host.report.is_current, host.is_primary));
        let mut outcome = Err(anyhow!("no host that is alive gives copies"));
        for address in givers
            .iter()
            .filter_map(|host| host.report.peer_address.as_ref())
        {
            // A host that has just been wiped can still count as alive.
            if Some(address) == self.introduction.peer_address.as_ref() {
                continue;
            }
            tracing::info!(from = address, "fetching a copy");
            outcome = self
                .fetch_from(address, credentials)
                .with_context(|| format!("no copy from {address}"));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn fetch_from(&self, address: &str, credentials: &PeerCredentials) -> Result<()> {
        member::clear_incoming(&self.directory)?;
        let incoming = self.directory.root().join(INCOMING_DIRECTORY);
        let copy = DataDirectory::open(&incoming, Contents::New)?;
        credentials.fetch(address, &copy)?;
        copy.mark_finished()?;
        let findings = storage::verify(&copy, QUIET)?.findings;
        ensure!(findings == 0, "its data is damaged in {findings} places");
        Ok(())
    }
}
