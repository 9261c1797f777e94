//! Closes open streams whose access has ended. Streams with the same grant share one check.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::HeaderValue;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Revocation;
use crate::app::Worker;
use crate::clock::Moment;
use crate::control_plane::wire::{Access, Claim};
use crate::crypto;
use crate::preview::policy::{Basis, Grant};
use crate::telemetry::metrics::METRICS;

/// A JWT this close to its end might expire on its way to the API.
const EXPIRY_MARGIN: Duration = Duration::from_secs(1);

/// Each stream holds a clone of its entry's `Arc`, so the count tells when the last has gone.
#[derive(Default)]
pub struct Rechecks(Mutex<HashMap<Grant, Arc<CancellationToken>>>);

/// Cancelled when access ends. The grant is rechecked for as long as this is held.
pub(super) fn signal(
    worker: &'static Worker,
    grant: &Grant,
    visitor: &HeaderValue,
) -> Arc<CancellationToken> {
    let mut watched = worker.app.rechecks.0.lock();
    match watched.get(grant) {
        Some(revoked) => revoked.clone(),
        None if worker.app.settings.stream_recheck.is_zero() => Arc::default(),
        None => {
            tokio::spawn(keep_checking(worker, grant.clone(), visitor.clone()));
            watched.entry(grant.clone()).or_default().clone()
        }
    }
}

/// Also counts as an open stream.
pub(super) fn watch(worker: &'static Worker, grant: &Grant, visitor: &HeaderValue) -> Revocation {
    let open = METRICS.open_stream();
    let revoked = signal(worker, grant, visitor);
    Box::pin(async move {
        let _open = open;
        revoked.cancelled().await;
        METRICS.streams_revoked.inc();
    })
}

async fn keep_checking(worker: &'static Worker, grant: Grant, visitor: HeaderValue) {
    let watched = &worker.app.rechecks.0;
    loop {
        tokio::time::sleep(worker.app.settings.stream_recheck).await;
        {
            let mut watched = watched.lock();
            if watched.get(&grant).is_none_or(|revoked| Arc::strong_count(revoked) == 1) {
                watched.remove(&grant);
                return;
            }
        }
        if Box::pin(is_refused(worker, &grant, &visitor)).await {
            let target = grant.target();
            tracing::info!(box_id = %target.box_id, port = target.port, "closing streams whose access has ended");
            if let Some(revoked) = watched.lock().remove(&grant) {
                revoked.cancel();
            }
            return;
        }
    }
}

/// Only a definite "no" counts. An API that is down closes nothing.
async fn is_refused(worker: &'static Worker, grant: &Grant, visitor: &HeaderValue) -> bool {
    let claim = match grant.basis() {
        Basis::Session(session)
            if session.is_disowned(&worker.app.live.load().keyring, Moment::now()) =>
        {
            return true;
        }
        Basis::Session(session) => session.user.clone().map_or(Claim::Nobody, Claim::User),
        Basis::Token(token) => Claim::Token(token.clone()),
        Basis::Public | Basis::PlatformBearer(_) | Basis::FallbackBearer(_) => Claim::Nobody,
    };
    match worker.api.access(*grant.target(), claim).await {
        Ok(Access::Open(tunnel)) if tunnel == *grant.tunnel() => {}
        Ok(_) => return true,
        Err(_) => return false,
    }
    let (Basis::PlatformBearer(bearer) | Basis::FallbackBearer(bearer)) = grant.basis() else {
        return false;
    };
    let has_expired =
        || jwt_expiry(bearer).is_some_and(|expiry| expiry <= Moment::now().plus(EXPIRY_MARGIN));
    let ask = || worker.api.accepts_bearer(grant.target().box_id, bearer.clone(), visitor.clone());
    !has_expired() && ask().await == Ok(false) && !has_expired()
}

/// Read without verifying: the API verified this very token when the stream opened.
fn jwt_expiry(bearer: &HeaderValue) -> Option<Moment> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let payload = bearer.to_str().ok()?.split('.').nth(1)?;
    let claims: Claims =
        serde_json::from_slice(&crypto::decode(payload.trim_end_matches('='))?).ok()?;
    Some(Moment(0).plus(Duration::try_from_secs_f64(claims.exp).ok()?))
}
