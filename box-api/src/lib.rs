//! Read-only lookups that agents sign with their SSH keys.
//!
//! A request moves one way: route, caller, arguments, scope, backend. Only the scope rule can
//! make a `Lookup`, and a backend accepts nothing else.

mod audit;
mod auth;
mod backend;
mod body;
mod error;
mod live;
mod nonces;
mod ops;
mod pairs;
mod queue;
mod routes;
mod scope;
mod service;
mod settings;
mod throwaway;

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use http::{Request, Response};

#[cfg(fuzzing)]
pub use auth::message::check_canonical;
use routes::Route;
use service::Service;
pub use settings::Settings;
pub use throwaway::ThrowawayKey;

/// The running service. It is off, and touches neither Redis nor the disk, until it has signers.
#[derive(Clone)]
pub struct BoxApi(Arc<Service>);

impl BoxApi {
    /// Must be called inside the runtime that will serve the requests. `http` must not follow
    /// redirects.
    pub fn start(settings: Settings, redis: Option<redis::Client>, http: reqwest::Client) -> Self {
        Self(Service::start(settings, redis, http))
    }

    /// Puts the live file's `boxApi` section in force, over the environment.
    pub fn apply(&self, live: Option<&boxgate_crds::live::BoxApi>) {
        self.0.apply(live);
    }

    /// Faults of configuration that last until an operator mends them.
    pub fn problems(&self) -> Vec<String> {
        self.0.problems()
    }

    /// Whether this path on a non-preview host belongs to box-api now.
    pub fn serves(&self, path: &str) -> bool {
        Route::of(path).is_some() && self.0.live.rules().is_some()
    }

    pub async fn handle(&self, request: Request<Body>, client: IpAddr) -> Response<Body> {
        routes::respond(&self.0, request, client).await
    }
}
