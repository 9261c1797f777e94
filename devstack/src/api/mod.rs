//! The control plane: every call that a preview proxy makes, under `/api`.

mod access;
mod extract;
mod failure;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use http::StatusCode;
use serde_json::{Value, json};

use self::extract::{Fields, NoBody, ProxyKey};
use self::failure::Failure;
use crate::tickets::Tickets;
use crate::{Machine, Platform};

const HANDOFF_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Api {
    platform: Platform,
    handoffs: Arc<Tickets<String>>,
}

impl Api {
    fn machine(&self, box_id: &str) -> Result<Arc<dyn Machine>, Failure> {
        let records = self.platform.records();
        let sandbox = records.boxes.get(box_id).ok_or(Failure::NotFound("box"))?;
        Ok(sandbox.machine.clone())
    }
}

pub fn router(platform: Platform) -> Router {
    let routes = Router::new()
        .route("/config", get(config))
        .route("/preview/{box}/tunnels/{port}/access", post(access::tunnel))
        .route("/preview/{box}/tunnels/{port}/session", get(access::session))
        .route("/preview/{box}/access", get(access::bearer))
        .route("/preview/{box}/inbound", get(access::inbound))
        .route("/preview/{box}/ensure-ready", post(ensure_ready))
        .route("/preview/tunnel-handoff", post(handoff))
        .route("/runners/by-box/{box}", get(runner))
        .route("/box/{box}/last-activity", post(last_activity))
        .fallback(async || Failure::NotFound("route"))
        .with_state(Api { platform, handoffs: Arc::new(Tickets::new(HANDOFF_LIFETIME)) });
    Router::new().nest("/api", routes).layer(middleware::from_fn(failure::describe))
}

async fn config(State(api): State<Api>, _: NoBody) -> Json<Value> {
    Json(json!({ "oidc": api.platform.records().oidc }))
}

async fn handoff(
    _: ProxyKey,
    State(api): State<Api>,
    fields: Fields,
) -> Result<Json<Value>, Failure> {
    let fields = fields.only([("grant", 8192), ("ticket", 64)])?;
    match fields.map(|field| field.filter(|value| !value.is_empty())) {
        [Some(grant), None] => {
            Ok(Json(json!({ "ticket": api.handoffs.issue(grant, Instant::now()) })))
        }
        [None, Some(ticket)] => {
            let grant = api.handoffs.redeem(&ticket, Instant::now());
            Ok(Json(json!({ "grant": grant.ok_or(Failure::Forbidden("ticket"))? })))
        }
        _ => Err(Failure::Invalid("give either a grant or a ticket".into())),
    }
}

async fn ensure_ready(
    _: ProxyKey,
    State(api): State<Api>,
    Path(box_id): Path<String>,
    _: NoBody,
) -> Result<StatusCode, Failure> {
    let machine = api.machine(&box_id)?;
    machine.record_activity();
    machine.ensure_ready().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn runner(
    _: ProxyKey,
    State(api): State<Api>,
    Path(box_id): Path<String>,
    _: NoBody,
) -> Result<Json<Value>, Failure> {
    api.machine(&box_id)?;
    let records = api.platform.records();
    Ok(Json(json!({ "id": "local", "proxyUrl": records.runner_url, "apiKey": records.runner_key })))
}

async fn last_activity(
    _: ProxyKey,
    State(api): State<Api>,
    Path(box_id): Path<String>,
    _: NoBody,
) -> Result<StatusCode, Failure> {
    api.machine(&box_id)?.record_activity();
    Ok(StatusCode::CREATED)
}
