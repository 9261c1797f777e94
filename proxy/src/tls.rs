//! TLS toward other services: one provider, and the system's roots.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

/// Loaded on first use. A machine without roots can still reach everything over plain HTTP.
static CLIENT: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has suites for the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
});

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the one crypto library here"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The Redis client takes the process's default provider.
pub(crate) fn install_provider() {
    // It fails only when it has been done before.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

pub(crate) fn client_config() -> ClientConfig {
    CLIENT.clone()
}

pub(crate) fn connector(alpn: &[&str]) -> TlsConnector {
    let mut config = client_config();
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    TlsConnector::from(Arc::new(config))
}

/// A client for calls off the request path. It follows no redirects.
pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder()
        .tls_backend_preconfigured(client_config())
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .user_agent(crate::USER_AGENT)
        .build()
        .expect("the TLS configuration is of the version that reqwest uses")
}
