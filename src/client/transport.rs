//! How requests reach an instance: through which proxy, and trusting which certificates.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Proxy, ProxyProtocol};

use super::environment::variable;
use crate::config::limits::CLIENT_CONNECT_TIME_MAX;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub fn agent_for(instance: &Uri) -> anyhow::Result<Agent> {
    let mut config = Agent::config_builder()
        .user_agent(USER_AGENT)
        .http_status_as_error(false)
        // Following a redirect would turn a POST into a GET, and report a read as a write.
        .max_redirects(0)
        .proxy(proxy_for(instance)?)
        .timeout_resolve(Some(CLIENT_CONNECT_TIME_MAX))
        .timeout_connect(Some(CLIENT_CONNECT_TIME_MAX));
    if is_https(instance) {
        let tls = TlsConfig::builder().root_certs(root_certificates()?);
        config = config.tls_config(tls.build());
    }
    Ok(config.build().into())
}

fn is_https(instance: &Uri) -> bool {
    instance.scheme_str() == Some("https")
}

/// Chooses the proxy for the instance's scheme, or else the one for all schemes. ureq's own choice
/// ignores the scheme, and connects directly when that choice is a SOCKS proxy.
fn proxy_for(instance: &Uri) -> anyhow::Result<Option<Proxy>> {
    // A proxy would reach its own loopback, not this machine's.
    let is_exempt = is_loopback(instance)
        || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(instance));
    if is_exempt {
        return Ok(None);
    }
    let names = if is_https(instance) {
        ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
    } else {
        ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
    };
    for name in names {
        let Some(url) = variable(name)? else {
            continue;
        };
        let proxy = Proxy::new(&url).with_context(|| format!("{name} must be a proxy's URL"))?;
        ensure!(
            matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https),
            "{name} names a SOCKS proxy, which this client cannot use. Set {} to an HTTP proxy, \
             or list the instance's host in NO_PROXY",
            names[1]
        );
        return Ok(Some(proxy));
    }
    Ok(None)
}

fn is_loopback(instance: &Uri) -> bool {
    let host = instance.host().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// Returns Mozilla's authorities, unless `SSL_CERT_FILE` names others, as it does for OpenSSL.
fn root_certificates() -> anyhow::Result<RootCerts> {
    let Some(path) = variable("SSL_CERT_FILE")? else {
        return Ok(RootCerts::WebPki);
    };
    let pem = std::fs::read(&path).with_context(|| format!("cannot read SSL_CERT_FILE, {path}"))?;
    let mut certificates = Vec::new();
    for item in parse_pem(&pem) {
        let item = item.with_context(|| format!("SSL_CERT_FILE, {path}, is not PEM"))?;
        if let PemItem::Certificate(certificate) = item {
            certificates.push(certificate);
        }
    }
    ensure!(
        !certificates.is_empty(),
        "SSL_CERT_FILE, {path}, holds no certificate"
    );
    Ok(certificates.into())
}
