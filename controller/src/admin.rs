//! The controller's probes and metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use boxgate_crds::resource::{PreviewProxyConfig, Status};
use futures_util::FutureExt;
use kube::runtime::reflector::Store;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::error::Error;
use crate::status::{READY, ROTATION_BLOCKED, holds};

type PerConfig = Family<[(&'static str, String); 1], Gauge>;

#[derive(Clone, Default)]
pub struct Metrics {
    reconciliations: Family<[(&'static str, &'static str); 1], Counter>,
    ready: PerConfig,
    rotation_blocked: PerConfig,
    replicas: PerConfig,
    up_to_date_replicas: PerConfig,
    signing_since: PerConfig,
}

impl Metrics {
    fn gauges(&self) -> [(&'static str, &'static str, &PerConfig); 5] {
        [
            ("ready", "Whether the resource is Ready", &self.ready),
            ("rotation_blocked", "Whether a replica holds up a rotation", &self.rotation_blocked),
            ("replicas", "Running replicas", &self.replicas),
            ("up_to_date_replicas", "Replicas that have the revision", &self.up_to_date_replicas),
            (
                "key_promotion_timestamp_seconds",
                "When the signing key began to sign",
                &self.signing_since,
            ),
        ]
    }

    pub fn count_reconciliation(&self, succeeded: bool) {
        self.reconciliations
            .get_or_create(&[("result", if succeeded { "ok" } else { "error" })])
            .inc();
    }

    pub fn record_status(&self, config: &str, status: &Status) {
        set(&self.ready, config, holds(status, READY));
        set(&self.rotation_blocked, config, holds(status, ROTATION_BLOCKED));
        set(&self.replicas, config, status.replicas);
        set(&self.up_to_date_replicas, config, status.up_to_date_replicas);
    }

    pub fn record_key(&self, config: &str, signing_since: i64) {
        set(&self.signing_since, config, signing_since);
    }

    pub fn forget(&self, config: &str) {
        for (_, _, gauge) in self.gauges() {
            gauge.remove(&[("config", config.to_owned())]);
        }
    }
}

fn set(gauge: &PerConfig, config: &str, value: impl Into<i64>) {
    gauge.get_or_create(&[("config", config.to_owned())]).set(value.into());
}

/// The controller is ready once it has listed its resources, which proves its access to them.
pub async fn start(
    address: SocketAddr,
    metrics: &Metrics,
    configs: Store<PreviewProxyConfig>,
) -> Result<(), Error> {
    let mut registry = Registry::with_prefix("boxgate_controller");
    registry.register("reconciliations", "Passes over a resource", metrics.reconciliations.clone());
    for (name, help, gauge) in metrics.gauges() {
        registry.register(name, help, gauge.clone());
    }
    let registry = Arc::new(registry);

    let scrape = || async move {
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a string cannot fail");
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let ready = || async move {
        match configs.wait_until_ready().now_or_never() {
            Some(Ok(())) => StatusCode::OK,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    };
    let routes = Router::new()
        .route("/livez", get(StatusCode::OK))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    let listener =
        TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
