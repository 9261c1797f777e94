//! Asks replicas what they have loaded.

use std::net::SocketAddr;
use std::time::Duration;

use boxgate_crds::live::ReplicaStatus;
use futures_util::future::join_all;

use crate::replica::{Replica, Report, Silence};

/// Also the longest that a frozen replica can keep the controller from the next change.
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BODY_BYTES: usize = 64 * 1024;

pub struct Prober(reqwest::Client);

impl Prober {
    pub fn new() -> Self {
        let client = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            // An address may pass to another Pod between two probes.
            .pool_max_idle_per_host(0)
            // Admin ports speak plain HTTP, and the image may have no roots to load.
            .tls_certs_only([]);
        Self(client.build().expect("these settings need nothing from the system"))
    }

    pub async fn ask(&self, replicas: impl Iterator<Item = Replica>) -> Vec<Report> {
        join_all(replicas.map(|replica| async move {
            let status = match replica.admin {
                Some(address) => self.status(address).await.ok_or(Silence::NoAnswer),
                None => Err(Silence::NoAddress),
            };
            Report { pod: replica.pod, terminating: replica.terminating, status }
        }))
        .await
    }

    async fn status(&self, address: SocketAddr) -> Option<ReplicaStatus> {
        let response = self.0.get(format!("http://{address}/status")).send().await.ok()?;
        let mut response = response.error_for_status().ok()?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok()? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                return None;
            }
        }
        serde_json::from_slice(&body).ok()
    }
}
