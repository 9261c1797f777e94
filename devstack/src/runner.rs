//! The runner: turns a `CONNECT` into a byte stream to a guest port.

use std::num::NonZeroU16;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::connect;
use axum::{Extension, Json, Router};
use http::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::json;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::{DialError, Platform, secret};

#[derive(Deserialize)]
struct Target {
    port: NonZeroU16,
}

pub fn router(platform: Platform) -> Router {
    Router::new().route("/v1/boxes/{box}/network/tunnel", connect(tunnel)).with_state(platform)
}

async fn tunnel(
    State(platform): State<Platform>,
    Path(box_id): Path<String>,
    target: Result<Query<Target>, QueryRejection>,
    request: Request,
) -> Response {
    if !has_runner_key(&platform, &request) {
        return unauthorized(request.uri().path());
    }
    let Ok(Query(Target { port })) = target else {
        return refusal(StatusCode::BAD_REQUEST, "the port must be 1 to 65535");
    };
    // Guests share this host's loopback, so a port that was never declared is someone else's.
    let machine = (platform.records().boxes.get(&box_id))
        .filter(|sandbox| sandbox.tunnels.contains_key(&port.get()))
        .map(|sandbox| sandbox.machine.clone());
    let Some(machine) = machine else {
        return refusal(StatusCode::BAD_GATEWAY, "this runner has no such box and port");
    };
    match machine.dial(port.get()).await {
        Ok(guest) => {
            let server = request.extensions().get::<CancellationToken>().cloned();
            tokio::spawn(
                server.unwrap_or_default().run_until_cancelled_owned(relay(request, guest)),
            );
            (Extension(ReasonPhrase::from_static(b"Connection Established")), ()).into_response()
        }
        Err(error @ DialError::NotRunning) => {
            let body = json!({ "error": error.to_string(), "code": "box_not_running" });
            (StatusCode::CONFLICT, Json(body)).into_response()
        }
        Err(error @ DialError::Unreachable(_)) => {
            refusal(StatusCode::BAD_GATEWAY, &error.to_string())
        }
    }
}

async fn relay(request: Request, mut guest: TcpStream) -> Option<(u64, u64)> {
    let mut proxy = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
    guest.set_nodelay(true).ok()?;
    copy_bidirectional(&mut proxy, &mut guest).await.ok()
}

fn has_runner_key(platform: &Platform, request: &Request) -> bool {
    let headers = request.headers();
    let names = ["x-boxlite-authorization", "authorization"];
    (names.into_iter().find(|name| headers.contains_key(*name)))
        .and_then(|name| secret::bearer(headers, name))
        .is_some_and(|key| secret::same(key, &platform.records().runner_key))
}

fn unauthorized(path: &str) -> Response {
    let body = json!({
        "statusCode": 401,
        "message": "the runner key is not valid",
        "code": "UNAUTHORIZED",
        "timestamp": jiff::Timestamp::now(),
        "path": path,
        "method": "CONNECT",
    });
    (StatusCode::UNAUTHORIZED, Json(body)).into_response()
}

fn refusal(status: StatusCode, error: &str) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}
