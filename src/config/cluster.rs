//! The settings of a host in a cluster, and their variables.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::environment::{MIB, is_alphanumeric_or, one_line};
use super::variables::{SettingError, Variables, Visibility};

/// What to do with a binary that cannot be a member. It follows "CHAT_ETCD must be".
const NO_FEATURE: &str = "unset, since this binary has no cluster support; \
    install protoc and build it with `cargo build --release --features cluster`";

/// PEM files. With none of them, a connection is not encrypted.
#[derive(Clone, Debug, Default)]
pub struct Certificates {
    /// The authority that the other side's certificate must come from.
    pub authority: Option<PathBuf>,
    /// This host's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterSettings {
    pub etcd: Vec<String>,
    /// Every key in etcd starts with this. It ends in a slash.
    pub etcd_prefix: String,
    pub etcd_certificates: Certificates,
    pub log_bytes: u64,
    pub peer_listen: Option<SocketAddr>,
    /// The host and port at which others reach `peer_listen`, if that is not the same.
    pub peer_address: Option<String>,
    pub peer_certificates: Certificates,
    pub stale_reads: bool,
    pub secret: Option<String>,
}

/// Returns `None` unless `CHAT_ETCD` is set. The other variables are checked and listed either way.
pub(super) fn read(v: &mut Variables) -> Result<Option<ClusterSettings>, SettingError> {
    v.visibility = Visibility::Withheld("describes the host, not the service");
    let etcd = v.text(
        "CHAT_ETCD",
        "URLs with commas between, such as http://10.0.0.1:2379,http://10.0.0.2:2379",
        "etcd's members; makes this host a member of a cluster",
        urls,
    )?;
    let prefix = v.parse("CHAT_ETCD_PREFIX", "one line", one_line)?;
    let prefix = prefix.as_deref().unwrap_or("technocore");
    let etcd_prefix = format!("{}/", prefix.trim_end_matches('/'));
    let meaning = "what this cluster's keys in etcd start with";
    v.describe("CHAT_ETCD_PREFIX", etcd_prefix.as_str(), meaning);
    let etcd_certificates = certificates(v, ["CHAT_ETCD_CA", "CHAT_ETCD_CERT", "CHAT_ETCD_KEY"])?;
    let log_bytes = v.integer(
        "CHAT_ETCD_LOG_BYTES",
        256 * MIB,
        MIB,
        "bytes of log that etcd keeps for a host that is behind",
    )?;
    let peer_listen = peer_listen(v)?;
    let peer_address = v.text(
        "CHAT_PEER_ADDRESS",
        "a host and a port, such as 10.0.0.1:8081",
        "where other hosts reach the peer port",
        host_and_port,
    )?;
    let peer_certificates = certificates(v, ["CHAT_PEER_CA", "CHAT_PEER_CERT", "CHAT_PEER_KEY"])?;
    let stale_reads = v.flag(
        "CHAT_STALE_READS",
        false,
        "whether rooms are still read while etcd has no quorum",
    )?;
    v.visibility = Visibility::Secret("a credential");
    let secret = v.text(
        "CHAT_CLUSTER_SECRET",
        "one line",
        "what a host must know to get a copy from the peer port",
        one_line,
    )?;

    let Some(etcd) = etcd else {
        return Ok(None);
    };
    let settings = ClusterSettings {
        etcd: etcd.split(',').map(str::to_owned).collect(),
        etcd_prefix,
        etcd_certificates,
        log_bytes,
        peer_listen,
        peer_address,
        peer_certificates,
        stale_reads,
        secret,
    };
    check(&settings)?;
    if settings.peer_listen.is_none() || settings.secret.is_none() {
        let warning = "this host gives no copies to other hosts until CHAT_PEER_LISTEN and \
                       CHAT_CLUSTER_SECRET are both set";
        v.warnings.push(warning.into());
    }
    Ok(Some(settings))
}

/// Refuses variables that do not go together.
fn check(settings: &ClusterSettings) -> Result<(), SettingError> {
    if !cfg!(feature = "cluster") {
        return Err(SettingError::new("CHAT_ETCD", NO_FEATURE));
    }
    let etcd = &settings.etcd_certificates;
    let has_scheme = |scheme| settings.etcd.iter().any(|url| url.starts_with(scheme));
    if etcd.authority.is_none() && (has_scheme("https://") || etcd.identity.is_some()) {
        return Err(SettingError::new(
            "CHAT_ETCD_CA",
            "set to use TLS with etcd",
        ));
    }
    if etcd.authority.is_some() && has_scheme("http://") {
        let expected = "https:// URLs when CHAT_ETCD_CA is set";
        return Err(SettingError::new("CHAT_ETCD", expected));
    }
    let peer = &settings.peer_certificates;
    if peer.authority.is_some() != peer.identity.is_some() {
        let expected = "set together with CHAT_PEER_CERT and CHAT_PEER_KEY";
        return Err(SettingError::new("CHAT_PEER_CA", expected));
    }
    let listens_everywhere = settings
        .peer_listen
        .is_some_and(|address| address.ip().is_unspecified());
    if listens_everywhere && settings.peer_address.is_none() {
        let expected =
            "set to this host's address and port, since CHAT_PEER_LISTEN names no address";
        return Err(SettingError::new("CHAT_PEER_ADDRESS", expected));
    }
    Ok(())
}

fn peer_listen(v: &mut Variables) -> Result<Option<SocketAddr>, SettingError> {
    let expected = "an address and a port, such as 10.0.0.1:8081";
    let resolve = |text: &str| text.to_socket_addrs().ok()?.next();
    let address = v.parse("CHAT_PEER_LISTEN", expected, resolve)?;
    let shown = address.map(|address| address.to_string());
    let meaning = "the peer port, where this host gives copies to others";
    v.describe("CHAT_PEER_LISTEN", shown, meaning);
    Ok(address)
}

fn certificates(
    v: &mut Variables,
    [authority, certificate, key]: [&'static str; 3],
) -> Result<Certificates, SettingError> {
    let mut path = |variable, meaning| {
        let text = v.text(variable, "a path", meaning, one_line)?;
        Ok(text.map(PathBuf::from))
    };
    let authority = path(authority, "PEM file of the authority to trust")?;
    let certificate_path = path(certificate, "PEM file of this host's certificate")?;
    let key_path = path(key, "PEM file of that certificate's key")?;
    match (&certificate_path, &key_path) {
        (Some(_), None) => Err(SettingError::new(key, "set, since its certificate is")),
        (None, Some(_)) => Err(SettingError::new(certificate, "set, since its key is")),
        _ => Ok(Certificates {
            authority,
            identity: certificate_path.zip(key_path),
        }),
    }
}

/// Accepts URLs, with or without a scheme, and returns them with one comma between each two.
fn urls(text: &str) -> Option<String> {
    let mut urls = Vec::new();
    for url in text.split([',', ' ']).filter(|url| !url.is_empty()) {
        let url = url.trim_end_matches('/');
        let after_scheme = url.strip_prefix("http://").or(url.strip_prefix("https://"));
        host_and_port(after_scheme.unwrap_or(url))?;
        urls.push(url);
    }
    (!urls.is_empty()).then(|| urls.join(","))
}

fn host_and_port(text: &str) -> Option<String> {
    let (host, port) = text.rsplit_once(':')?;
    port.parse::<u16>().ok()?;
    let is_host = !host.is_empty() && is_alphanumeric_or(host, b"-._:[]");
    is_host.then(|| text.to_owned())
}
