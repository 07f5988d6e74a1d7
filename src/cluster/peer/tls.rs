//! TLS on the peer port. One certificate serves a host both as a server and as a client.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::config::Certificates;

pub(super) struct Tls {
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.with_context(|| format!("cannot read {}", path.display()))
}

impl Tls {
    pub fn new(certificates: &Certificates) -> Result<Option<Self>> {
        let (Some(authority), Some((certificate, key))) =
            (&certificates.authority, &certificates.identity)
        else {
            return Ok(None);
        };
        let mut roots = RootCertStore::empty();
        for root in read_certificates(authority)? {
            roots.add(root)?;
        }
        let roots = Arc::new(roots);
        let chain = read_certificates(certificate)?;
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read {}", key.display()))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        Ok(Some(Self {
            server: Arc::new(server),
            client: Arc::new(client),
        }))
    }

    pub fn accept(&self, socket: TcpStream) -> Result<StreamOwned<ServerConnection, TcpStream>> {
        let connection = ServerConnection::new(self.server.clone())?;
        Ok(StreamOwned::new(connection, socket))
    }

    /// The other host's certificate must name the host part of `address`.
    pub fn connect(
        &self,
        socket: TcpStream,
        address: &str,
    ) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let (host, _port) = address
            .rsplit_once(':')
            .context("the address has no port")?;
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
        let connection = ClientConnection::new(self.client.clone(), name)?;
        Ok(StreamOwned::new(connection, socket))
    }
}
