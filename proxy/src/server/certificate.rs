//! The certificate that the proxy serves, reloaded when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::settings::watch::{FileWatch, Problem};

pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    config: ArcSwap<ServerConfig>,
    /// Made before the first read, and taken by `keep_current`.
    watch: Mutex<Option<FileWatch>>,
    pub problem: Problem,
}

impl Certificate {
    pub fn load(chain: PathBuf, key: PathBuf) -> Result<Self, String> {
        let watch = Mutex::new(Some(FileWatch::new(vec![chain.clone(), key.clone()])));
        let config = ArcSwap::from_pointee(read_config(&chain, &key)?);
        Ok(Self { chain, key, config, watch, problem: Problem::default() })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.load_full().into()
    }

    pub async fn keep_current(&self) {
        let Some(mut watch) = self.watch.lock().take() else {
            return;
        };
        loop {
            watch.changed(self.problem.get().is_some()).await;
            let reloaded = read_config(&self.chain, &self.key).map(|config| {
                self.config.store(Arc::new(config));
                tracing::info!("TLS certificate reloaded");
            });
            self.problem.set(
                reloaded
                    .err()
                    .map(|fault| format!("{fault}; the last good certificate stays in use")),
            );
        }
    }
}

/// A PEM file's bytes, without the byte order mark that some editors add.
pub fn read_pem(path: &Path) -> std::io::Result<Vec<u8>> {
    let bytes = std::fs::read(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn read_config(chain: &Path, key: &Path) -> Result<ServerConfig, String> {
    let read = |name, path: &Path| {
        read_pem(path)
            .map_err(|error| format!("{name} ({}) cannot be read: {error}", path.display()))
    };
    let (chain, key) = match (read("TLS_CERT_FILE", chain), read("TLS_KEY_FILE", key)) {
        (Ok(chain), Ok(key)) => (chain, key),
        (chain, key) => {
            return Err([chain.err(), key.err()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("; "));
        }
    };
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok();
    let chain =
        chain.filter(|chain| !chain.is_empty()).ok_or("TLS_CERT_FILE holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(&key)
        .map_err(|_| "TLS_KEY_FILE holds no unencrypted PEM private key")?;
    let mut config = ServerConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            format!("TLS_CERT_FILE and TLS_KEY_FILE cannot be used together: {error}")
        })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
