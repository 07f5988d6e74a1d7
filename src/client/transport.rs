//! How requests reach an instance: through which proxy, and trusting which certificates.

use std::net::IpAddr;

use anyhow::{Context, bail, ensure};
use ipnet::IpNet;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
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
    let exempt_hosts = variable("no_proxy")?.or(variable("NO_PROXY")?);
    if is_exempt(
        instance.host().unwrap_or_default(),
        &exempt_hosts.unwrap_or_default(),
    ) {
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

/// Reads `NO_PROXY` as curl does: an entry is `*`, a domain with all that is under it, an address or
/// a network. ureq's own reading misses some of those, and would send a token to the proxy.
fn is_exempt(host: &str, no_proxy: &str) -> bool {
    let host = host
        .trim_matches(['[', ']'])
        .trim_end_matches('.')
        .to_ascii_lowercase();
    let address = host.parse::<IpAddr>().ok();
    // A proxy would reach its own loopback, not this machine's.
    if host == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    let covers = |entry: &str| {
        let bare = entry
            .trim_start_matches('*')
            .trim_matches(['.', '[', ']'])
            .to_ascii_lowercase();
        match (address, bare.parse::<IpNet>()) {
            _ if entry == "*" => true,
            (Some(address), Ok(network)) => network.contains(&address),
            (Some(address), Err(_)) => bare.parse() == Ok(address),
            (None, _) => host == bare || host.ends_with(&format!(".{bare}")),
        }
    };
    no_proxy.split([',', ' ']).any(covers)
}

/// Returns the system's authorities, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
fn root_certificates() -> anyhow::Result<RootCerts> {
    let found = rustls_native_certs::load_native_certs();
    if !found.certs.is_empty() {
        let certificates = found
            .certs
            .iter()
            .map(|der| Certificate::from_der(der).to_owned());
        return Ok(certificates.into());
    }
    if let Some(path) = variable("SSL_CERT_FILE")? {
        bail!("SSL_CERT_FILE, {path}, cannot be read, or holds no certificate in PEM");
    }
    // A bare container has no authorities of its own, so it gets Mozilla's.
    Ok(RootCerts::WebPki)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_curl_reads_it() {
        for (host, no_proxy, expected) in [
            ("chat.corp.example", "corp.example", true),
            ("Chat.Corp.Example.", "a.example, .corp.example", true),
            ("corp.example", "*.corp.example", true),
            ("notcorp.example", "corp.example", false),
            ("10.1.2.3", "a.example,10.0.0.0/8", true),
            ("11.1.2.3", "10.0.0.0/8,2.3", false),
            ("[fd00::7]", "fd00::/8", true),
            ("[fd00::7]", "[fd00:0::7]", true),
            ("chat.example", "*", true),
            ("chat.example", ", ,", false),
        ] {
            assert_eq!(
                is_exempt(host, no_proxy),
                expected,
                "{host} under {no_proxy}"
            );
        }
    }
}
