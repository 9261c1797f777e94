//! Connects to the proxy under test.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::options::Options;
use crate::wire::{Socket, Wire};

#[derive(Clone)]
pub struct Proxy {
    port: u16,
    tls: Option<TlsConnector>,
}

impl Proxy {
    pub fn plain(port: u16) -> Self {
        Self { port, tls: None }
    }

    pub fn from_options(options: &mut Options) -> io::Result<Self> {
        Self::speaking("http/1.1", options)
    }

    /// `protocol` is the one that a TLS handshake offers.
    pub fn speaking(protocol: &str, options: &mut Options) -> io::Result<Self> {
        let certificate: Option<String> = options.optional("tls")?;
        Ok(Self {
            port: options.required("port")?,
            tls: certificate.map(|path| connector(&path, protocol)).transpose()?,
        })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub async fn wire(&self) -> io::Result<Wire> {
        self.connect().await.map(Wire::new)
    }

    pub async fn connect(&self) -> io::Result<Box<dyn Socket>> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(stream));
        };
        let name = ServerName::try_from("proxy.localhost").map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}

/// Offers one version, cipher and key exchange and never resumes, so every proxy does the same work.
#[allow(deprecated, reason = "the key exchange is pinned to one that every peer has")]
fn connector(certificate: &str, protocol: &str) -> io::Result<TlsConnector> {
    let provider = CryptoProvider {
        cipher_suites: vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![ring::kx_group::X25519],
        ..ring::default_provider()
    };
    let mut roots = RootCertStore::empty();
    let certificate = CertificateDer::from_pem_file(certificate).map_err(io::Error::other)?;
    roots.add(certificate).map_err(io::Error::other)?;
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
}
