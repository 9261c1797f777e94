//! The control plane, with one typed method per call. Each worker thread has its own.

mod batch;
mod checks;
mod key_trial;
mod sign_in;
mod transport;
pub mod wire;

use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;

use self::batch::Batcher;
use self::checks::{BearerCheck, TunnelCheck};
use self::transport::{Answer, Call, Transport};
use self::wire::{Access, Claim, Runner};
use crate::app::App;
use crate::error::Error;
use crate::preview::host::{BoxId, Target};
use crate::telemetry::metrics::{Hop, METRICS};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(150), Duration::from_millis(300)];

/// Why a call has no usable answer. The details have been logged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Unanswered,
    /// The API refused the proxy's own key, or there is none yet.
    OwnKey,
    Overloaded,
}

impl Fault {
    /// What the visitor is told, where `unanswered` is this call's usual failure.
    pub fn or(self, unanswered: Error) -> Error {
        match self {
            Self::Unanswered => unanswered,
            Self::OwnKey => Error::AccessUnknown,
            Self::Overloaded => Error::Overloaded,
        }
    }
}

pub struct ControlPlane {
    app: &'static App,
    transport: Transport,
    tunnel_checks: Batcher<TunnelCheck>,
    bearer_checks: Batcher<BearerCheck>,
}

impl ControlPlane {
    pub fn new(app: &'static App) -> Self {
        Self {
            app,
            transport: Transport::new(&app.settings.api),
            tunnel_checks: Batcher::new(),
            bearer_checks: Batcher::new(),
        }
    }

    pub fn sweep_idle(&self, capacity: usize) {
        self.transport.idle.sweep(capacity);
    }

    pub fn access(
        &'static self,
        target: Target,
        claim: Claim,
    ) -> impl Future<Output = Result<Access, Fault>> {
        self.tunnel_checks.ask(self, TunnelCheck { target, claim })
    }

    pub fn accepts_bearer(
        &'static self,
        box_id: BoxId,
        authorization: HeaderValue,
        visitor: HeaderValue,
    ) -> impl Future<Output = Result<bool, Fault>> {
        self.bearer_checks.ask(self, BearerCheck { box_id, authorization, visitor })
    }

    /// An unknown box counts as disabled.
    pub async fn inbound_enabled(&self, box_id: &BoxId) -> Result<bool, Fault> {
        let load = async {
            let call =
                self.transport.call(Method::GET, &["/preview/", box_id.as_str(), "/inbound"]);
            let answer = with_retries(|| self.send_as_proxy(&call)).await?;
            match answer.status {
                StatusCode::OK => Ok(wire::says_enabled(&answer.body)),
                status if wire::is_refusal(status) => Ok(false),
                _ => Err(unexpected(&call, &answer)),
            }
        };
        self.app.caches.inbound.get_or_load(box_id.as_str(), load).await
    }

    /// Always asks; `guest::runner` does the caching.
    pub async fn runner(&self, box_id: &BoxId) -> Result<Runner, Error> {
        let call = self.transport.call(Method::GET, &["/runners/by-box/", box_id.as_str()]);
        let answer = with_retries(|| self.send_as_proxy(&call))
            .await
            .map_err(|_| Error::RunnerUnreachable)?;
        if answer.status == StatusCode::NOT_FOUND {
            return Err(Error::NoSuchBox);
        }
        json(&call, &answer).map_err(|_| Error::RunnerUnreachable)
    }

    /// Asks for the box to be started. An error is final; anything less leaves hope.
    pub async fn ensure_ready(&self, box_id: &BoxId) -> Result<(), Error> {
        let mut call =
            self.transport.call(Method::POST, &["/preview/", box_id.as_str(), "/ensure-ready"]);
        call.timeout = self.app.settings.wake_timeout;
        call.blocks = true;
        match self.send_as_proxy(&call).await {
            Ok(answer) if answer.status.is_success() => Ok(()),
            Ok(answer) => wire::wake_refusal(answer.status).map_or_else(
                || {
                    unexpected(&call, &answer);
                    Ok(())
                },
                Err,
            ),
            Err(Fault::OwnKey) => Err(Error::RunnerUnreachable),
            Err(Fault::Unanswered | Fault::Overloaded) => Ok(()),
        }
    }

    pub async fn report_activity(&self, box_id: &BoxId) -> Result<(), Fault> {
        let call = self.transport.call(Method::POST, &["/box/", box_id.as_str(), "/last-activity"]);
        let answer = self.send_as_proxy(&call).await?;
        if answer.status.is_success() { Ok(()) } else { Err(unexpected(&call, &answer)) }
    }

    /// Sends with the proxy's key and, if the API refuses that, with the other one it has.
    async fn send_as_proxy(&self, call: &Call) -> Result<Answer, Fault> {
        let keys = self.app.live.load().api_keys.clone().ok_or(Fault::OwnKey)?;
        let key = keys.in_use();
        let answer = self.send(call, key).await?;
        if answer.status != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        if let Some(other) = keys.other_than(key) {
            let answer = Box::pin(self.send(call, other)).await?;
            if answer.status != StatusCode::UNAUTHORIZED {
                keys.prefer(other);
                return Ok(answer);
            }
        }
        METRICS.refuse_api_key();
        Err(Fault::OwnKey)
    }

    async fn send(&self, call: &Call, authorization: &HeaderValue) -> Result<Answer, Fault> {
        self.transport.send(call, authorization).await.map_err(|error| {
            METRICS.fail(Hop::Api, &format_args!("{} {}: {error}", call.method, call.uri));
            Fault::Unanswered
        })
    }
}

async fn with_retries<F: Future<Output = Result<Answer, Fault>>>(
    send: impl Fn() -> F,
) -> Result<Answer, Fault> {
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let outcome = send().await;
        let is_transient = match &outcome {
            Ok(answer) => wire::is_transient(answer.status, &answer.body),
            Err(fault) => *fault == Fault::Unanswered,
        };
        match pauses.next() {
            Some(pause) if is_transient => tokio::time::sleep(pause).await,
            _ => return outcome,
        }
    }
}

fn json<'a, T: Deserialize<'a>>(call: &Call, answer: &'a Answer) -> Result<T, Fault> {
    let parsed = answer.status.is_success().then(|| serde_json::from_slice(&answer.body).ok());
    parsed.flatten().ok_or_else(|| unexpected(call, answer))
}

/// Logs the status only: the body might repeat a credential.
fn unexpected(call: &Call, answer: &Answer) -> Fault {
    let (method, uri, status) = (&call.method, &call.uri, answer.status);
    METRICS.fail(Hop::Api, &format_args!("{method} {uri}: unusable answer with status {status}"));
    Fault::Unanswered
}
