//! An OIDC provider with no passwords: the authorization code flow with PKCE, behind one button.

use std::sync::Arc;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::tickets::Tickets;
use crate::{Oidc, Platform, Principal, secret};

pub const CLIENT_ID: &str = "boxgate-dev";
pub const AUDIENCE: &str = "boxlite";
/// Whom the page's button signs in.
pub const USER: &str = "developer";

const CODE_LIFETIME: Duration = Duration::from_mins(1);

struct Provider {
    platform: Platform,
    issuer: String,
    base_host: String,
    codes: Tickets<(Authorization, String)>,
}

#[derive(Deserialize)]
struct Authorization {
    response_type: String,
    client_id: String,
    redirect_uri: Url,
    state: Option<String>,
    code_challenge: String,
    code_challenge_method: String,
}

#[derive(Deserialize)]
struct Approval {
    user: Option<String>,
}

#[derive(Deserialize)]
struct Exchange {
    grant_type: String,
    code: String,
    redirect_uri: Url,
    code_verifier: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page {
    user: &'static str,
}

/// Serves the provider at `issuer`, an origin, and names it in the control plane's `/config`.
/// Codes are only ever sent to `/callback` on `base_host`.
pub fn router(platform: Platform, issuer: &str, base_host: &str) -> Router {
    platform.records().oidc =
        Oidc { issuer: issuer.into(), client_id: CLIENT_ID.into(), audience: AUDIENCE.into() };
    let provider = Provider {
        platform,
        issuer: issuer.into(),
        base_host: base_host.into(),
        codes: Tickets::new(CODE_LIFETIME),
    };
    Router::new()
        .route("/.well-known/openid-configuration", get(discovery))
        // Access tokens are opaque and there is no ID token, so nothing is signed.
        .route("/keys", get(async || Json(json!({ "keys": [] }))))
        .route("/authorize", get(page).post(approve))
        .route("/token", post(exchange))
        .with_state(Arc::new(provider))
}

async fn discovery(State(provider): State<Arc<Provider>>) -> Json<Value> {
    let issuer = &provider.issuer;
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

impl Provider {
    fn check(&self, request: &Authorization) -> Result<(), (StatusCode, &'static str)> {
        let callback = &request.redirect_uri;
        let fault = if request.client_id != CLIENT_ID {
            "unknown client_id"
        } else if callback.host_str() != Some(&self.base_host) || callback.path() != "/callback" {
            "redirect_uri is not the proxy's callback"
        } else if request.response_type != "code" {
            "response_type must be code"
        } else if request.code_challenge_method != "S256" {
            "code_challenge_method must be S256"
        } else {
            return Ok(());
        };
        Err((StatusCode::BAD_REQUEST, fault))
    }
}

async fn page(
    State(provider): State<Arc<Provider>>,
    Query(request): Query<Authorization>,
) -> axum::response::Result<Response> {
    provider.check(&request)?;
    Ok(crate::server::html(&Page { user: USER }))
}

async fn approve(
    State(provider): State<Arc<Provider>>,
    Query(request): Query<Authorization>,
    Form(approval): Form<Approval>,
) -> axum::response::Result<Redirect> {
    provider.check(&request)?;
    let (mut callback, state) = (request.redirect_uri.clone(), request.state.clone());
    let user = approval.user.unwrap_or_else(|| USER.into());
    let code = provider.codes.issue((request, user), Instant::now());
    (callback.query_pairs_mut())
        .append_pair("code", &code)
        .extend_pairs(state.map(|state| ("state", state)));
    Ok(Redirect::to(callback.as_str()))
}

/// The client is a public one: its proof is the PKCE verifier, and any secret is ignored.
async fn exchange(State(provider): State<Arc<Provider>>, Form(form): Form<Exchange>) -> Response {
    let approved = provider.codes.redeem(&form.code, Instant::now()).filter(|(request, _)| {
        form.grant_type == "authorization_code"
            && form.redirect_uri == request.redirect_uri
            && secret::hash(&form.code_verifier) == request.code_challenge
    });
    let Some((_, user)) = approved else {
        return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" })))
            .into_response();
    };
    let token = secret::random();
    provider.platform.records().bearers.insert(token.clone(), Principal::User(user));
    Json(json!({ "access_token": token, "token_type": "Bearer" })).into_response()
}
