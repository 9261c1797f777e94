//! The admin port: probes, metrics, and the status that the controller reads.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use boxgate_crds::live::ReplicaStatus;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use super::listener::PAUSE_AFTER_FAILURE;
use crate::app::App;
use crate::limits::HEAD_TIMEOUT;
use crate::telemetry::metrics::METRICS;

/// Unlike `axum::serve`, this drops clients that send nothing.
pub async fn serve(app: &'static App, listener: TcpListener) {
    let service = TowerToHyperService::new(router(app));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
        } else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

fn router(app: &'static App) -> Router {
    Router::new()
        .route("/livez", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/status", get(status))
        .with_state(app)
}

/// Another service's outage would take every replica out at once, so none counts here.
async fn readiness(State(app): State<&'static App>) -> (StatusCode, &'static str) {
    if app.is_leaving() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if app.live.load().api_keys.is_none() {
        (StatusCode::SERVICE_UNAVAILABLE, "waiting for an API key in BOXGATE_CONFIG\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(app): State<&'static App>) -> impl IntoResponse {
    for (gauge, value) in [
        (&METRICS.connections, app.connections.len()),
        (&METRICS.connections_limit, app.connection_limit()),
        (&METRICS.config_problems, app.problems().len()),
    ] {
        gauge.set(value.try_into().unwrap_or(i64::MAX));
    }
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        METRICS.render(),
    )
}

async fn status(State(app): State<&'static App>) -> Json<ReplicaStatus> {
    let live = app.live.load();
    Json(ReplicaStatus {
        revision: live.revision.clone(),
        signing_key: live.keyring.signing_id().to_owned(),
        keys: live.keyring.ids().map(String::from).collect(),
        session_lifetime_sec: app.settings.site.session_lifetime.as_secs(),
        open_streams: METRICS.open_streams.get().unsigned_abs(),
        problems: app.problems(),
    })
}
