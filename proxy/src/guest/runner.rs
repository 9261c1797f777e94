//! Opens a tunnel to a guest port through the box's runner.

use std::io;
use std::time::{Duration, Instant};

use axum::body::Body;
use http::header::{HOST, USER_AGENT};
use http::{Request, StatusCode};
use opentelemetry::context::FutureExt;
use serde::Deserialize;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::app::Worker;
use crate::control_plane::wire::Runner;
use crate::error::Error;
use crate::headers::PLATFORM_AUTHORIZATION;
use crate::limits::MAX_CACHE_ENTRIES;
use crate::net::endpoint::Endpoint;
use crate::net::link::{Link, Protocol};
use crate::net::socket::Socket;
use crate::preview::host::{BoxId, Target};
use crate::settings::api_key;
use crate::telemetry::metrics::{Hop, METRICS};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REFUSAL_BYTES: usize = 4096;
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A failed dial waits this long for a refresh, which then goes on without it.
const REFRESH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NotRunning,
    PortClosed,
    /// The runner is out of reach, or its answer makes no sense.
    Broken,
    /// The API did not say where the box runs.
    NoRunner(Error),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotRunning => Self::BoxStarting,
            Refusal::PortClosed => Self::PortClosed,
            Refusal::Broken => Self::RunnerUnreachable,
            Refusal::NoRunner(error) => error,
        }
    }
}

pub struct Runners {
    tls: TlsConnector,
    /// The boxes whose entry has just been refreshed. Dials that fail together share one refresh.
    refreshed: moka::future::Cache<BoxId, ()>,
}

impl Runners {
    pub fn new() -> Self {
        let refreshed = moka::future::Cache::builder()
            .max_capacity(MAX_CACHE_ENTRIES)
            .time_to_live(REFRESH_INTERVAL);
        Self { tls: crate::tls::connector(&[]), refreshed: refreshed.build() }
    }
}

/// Dials the box's runner and, if that fails because the box has moved, its new one.
pub(super) async fn dial(worker: &'static Worker, target: &Target) -> Result<Socket, Refusal> {
    let runner = Box::pin(runner_of(worker, &target.box_id)).await.map_err(Refusal::NoRunner)?;
    let refusal = match dial_through(worker, &runner, target).await {
        Ok(socket) => return Ok(socket),
        Err(refusal) => refusal,
    };
    match successor(worker, target.box_id, &runner).await {
        Some(runner) => dial_through(worker, &runner, target).await,
        None => Err(refusal),
    }
}

/// Whether the box's runner changes once the next refresh is allowed.
pub(super) async fn is_about_to_change(worker: &'static Worker, box_id: BoxId) -> bool {
    let Some(entry) = worker.app.caches.runners.get(box_id.as_str()).await else {
        return false;
    };
    tokio::time::sleep(REFRESH_INTERVAL).await;
    successor(worker, box_id, &entry.value).await.is_some()
}

async fn runner_of(worker: &Worker, box_id: &BoxId) -> Result<Runner, Error> {
    worker.app.caches.runners.get_or_load(box_id.as_str(), worker.api.runner(box_id)).await
}

async fn successor(worker: &'static Worker, box_id: BoxId, failed: &Runner) -> Option<Runner> {
    let cache = &worker.app.caches.runners;
    let refresh = worker.app.runners.refreshed.get_with(box_id, async move {
        if let Ok(runner) = worker.api.runner(&box_id).await {
            cache.put(box_id.as_str(), runner).await;
        }
    });
    let _ = timeout(REFRESH_PATIENCE, tokio::spawn(refresh.with_current_context())).await;
    cache.get(box_id.as_str()).await.map(|entry| entry.value).filter(|runner| runner != failed)
}

async fn dial_through(
    worker: &Worker,
    runner: &Runner,
    target: &Target,
) -> Result<Socket, Refusal> {
    let started = Instant::now();
    let dialled = Box::pin(ask_for_tunnel(runner, target, &worker.app.runners.tls)).await;
    METRICS.observe(Hop::Runner, started);
    dialled.unwrap_or_else(|error| {
        METRICS.fail_for(Hop::Runner, target, &error);
        Err(Refusal::Broken)
    })
}

async fn ask_for_tunnel(
    runner: &Runner,
    target: &Target,
    tls: &TlsConnector,
) -> io::Result<Result<Socket, Refusal>> {
    let endpoint = runner.proxy_url.parse().ok().as_ref().and_then(Endpoint::of);
    let endpoint =
        endpoint.ok_or_else(|| io::Error::other("its proxyUrl is not an http or https URL"))?;
    let key = api_key::bearer(&runner.api_key)
        .ok_or_else(|| io::Error::other("its apiKey cannot stand in a header"))?;
    // The target is in origin form, unlike that of a usual CONNECT.
    let request = Request::connect(format!(
        "/v1/boxes/{}/network/tunnel?port={}",
        target.box_id, target.port
    ))
    .header(HOST, &endpoint.authority)
    .header(USER_AGENT, crate::USER_AGENT)
    .header(PLATFORM_AUTHORIZATION, key)
    .body(Body::empty())
    .map_err(io::Error::other)?;

    let (socket, _) = endpoint.connect(tls).await?;
    let exchange = async {
        let mut link = Link::open(socket, Protocol::Http1).await.map_err(io::Error::other)?;
        let response =
            link.send(request).await.map_err(|error| io::Error::other(error.into_error()))?;
        let status = response.status();
        if status == StatusCode::OK {
            return link.into_socket().await.map(Ok);
        }
        // A 2xx of another kind has no body to read: hyper has taken it for a tunnel.
        let body = link.collect(response.into_body(), MAX_REFUSAL_BYTES).await.unwrap_or_default();
        read_refusal(status, &body)
            .map(Err)
            .ok_or_else(|| io::Error::other(format!("it answered {status}")))
    };
    timeout(ANSWER_TIMEOUT, exchange).await?
}

fn read_refusal(status: StatusCode, body: &[u8]) -> Option<Refusal> {
    #[derive(Deserialize)]
    struct Problem {
        code: String,
    }
    if serde_json::from_slice::<Problem>(body)
        .is_ok_and(|problem| problem.code == "box_not_running")
    {
        Some(Refusal::NotRunning)
    } else {
        (status == StatusCode::BAD_GATEWAY).then_some(Refusal::PortClosed)
    }
}
