//! The stub control plane. Every box exists and every port is a tunnel: a private one if the
//! box's ID starts with `Prv`, else a public one. It is also the OTLP collector.
//!
//! Besides the API it serves `/rig/stats` (counters), `/rig/stop` (see `sleepers`) and two
//! switches. From `/rig/revoke` to `/rig/restore`, access calls answer 404. From `/rig/lag` to
//! `/rig/unlag` they take longer, which exposes a proxy that reuses old answers.

use std::fmt::{self, Write};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::Semaphore;

use super::guest::{Guest, RUNNER_KEY};
use super::otlp;
use crate::clock::Timer;

const LAG: Duration = Duration::from_millis(5);
const RIGHT_TOKEN: &[u8] = br#"{"token":"blt_rig0123456789012345678901234567890123456789"}"#;
const RIGHT_BEARER: &str = "Bearer rig-user-key";

pub struct ControlPlane {
    guest: &'static Guest,
    runner_port: u16,
    /// How long an access call holds one of the `workers`.
    latency: Duration,
    workers: Semaphore,
    revoked: AtomicBool,
    lagging: AtomicBool,
    pub counters: Counters,
}

#[derive(Default)]
pub struct Counters {
    pub connections: AtomicU64,
    pub http2_calls: AtomicU64,
    access_calls: AtomicU64,
    other_calls: AtomicU64,
    spans: AtomicU64,
}

pub struct Call<'a> {
    pub target: &'a str,
    pub authorization: Option<&'a str>,
    pub body: &'a [u8],
}

pub struct Answer {
    pub status: StatusCode,
    is_access: bool,
}

impl ControlPlane {
    pub fn new(
        guest: &'static Guest,
        runner_port: u16,
        latency: Duration,
        capacity: usize,
    ) -> Self {
        Self {
            guest,
            runner_port,
            latency,
            workers: Semaphore::new(if capacity == 0 { Semaphore::MAX_PERMITS } else { capacity }),
            revoked: AtomicBool::new(false),
            lagging: AtomicBool::new(false),
            counters: Counters::default(),
        }
    }

    /// What `delay` needs, if access calls take time.
    pub fn timer(&self) -> io::Result<Option<Timer>> {
        (!self.latency.is_zero()).then(Timer::new).transpose()
    }

    /// The answer is decided before the delay, so it is as stale as a real one can be.
    pub async fn delay(&self, answer: &Answer, timer: Option<&Timer>) -> io::Result<()> {
        if let (true, Some(timer)) = (answer.is_access, timer) {
            let _worker = self.workers.acquire().await;
            timer.sleep(self.latency).await?;
        }
        if answer.is_access && self.lagging.load(Relaxed) {
            tokio::time::sleep(LAG).await;
        }
        Ok(())
    }

    /// Writes the body of the answer to `json`.
    pub fn answer(&self, call: &Call, json: &mut String) -> Answer {
        let path = call.target.split_once('?').map_or(call.target, |(path, _)| path);
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        let is_access = matches!(segments[..], ["api", "preview", .., "access"]);
        if is_access {
            self.counters.access_calls.fetch_add(1, Relaxed);
        } else if path.starts_with("/api/") {
            self.counters.other_calls.fetch_add(1, Relaxed);
        }
        let status = self.route(&segments, call, json).expect("writing to a string cannot fail");
        if status.is_client_error() {
            let _ = write!(json, r#"{{"statusCode":{},"message":"{status}"}}"#, status.as_u16());
        }
        Answer { status, is_access }
    }

    fn route(
        &self,
        segments: &[&str],
        call: &Call,
        json: &mut String,
    ) -> Result<StatusCode, fmt::Error> {
        match *segments {
            ["api", "preview", id, "tunnels", port, "access"] if !self.revoked.load(Relaxed) => {
                let is_public = !id.starts_with("Prv");
                if !is_public && call.body != b"{}" && call.body != RIGHT_TOKEN {
                    return Ok(StatusCode::FORBIDDEN);
                }
                write!(
                    json,
                    r#"{{"id":"t1","boxId":"{id}","port":{port},"isPublic":{is_public},"authGeneration":1}}"#
                )?;
            }
            ["api", "preview", _, "access"] if call.authorization == Some(RIGHT_BEARER) => {
                json.push_str("true")
            }
            ["api", "preview", _, "inbound"] => json.push_str("enabled"),
            ["api", "preview", id, "ensure-ready"] => self.guest.sleepers.start(id),
            ["api", "runners", "by-box", _] => write!(
                json,
                r#"{{"apiUrl":"http://127.0.0.1:{0}","proxyUrl":"http://127.0.0.1:{0}","apiKey":"{RUNNER_KEY}"}}"#,
                self.runner_port
            )?,
            ["api", "box", _, "last-activity"] => return Ok(StatusCode::CREATED),
            ["api", "config"] => {
                json.push_str(r#"{"oidc":{"issuer":"","clientId":"","audience":""}}"#)
            }
            ["v1", "traces"] => {
                self.counters.spans.fetch_add(otlp::count_spans(call.body), Relaxed);
            }
            ["rig", switch @ ("revoke" | "restore")] => {
                self.revoked.store(switch == "revoke", Relaxed)
            }
            ["rig", switch @ ("lag" | "unlag")] => self.lagging.store(switch == "lag", Relaxed),
            ["rig", "stop", id, micros] => match micros.parse() {
                Ok(micros) => self.guest.sleepers.stop(id, Duration::from_micros(micros)),
                Err(_) => return Ok(StatusCode::BAD_REQUEST),
            },
            ["rig", "stats"] => json.push_str(&self.stats()),
            _ => return Ok(StatusCode::NOT_FOUND),
        }
        Ok(StatusCode::OK)
    }

    fn stats(&self) -> String {
        let fields = [
            ("access_calls", &self.counters.access_calls),
            ("other_calls", &self.counters.other_calls),
            ("http2_calls", &self.counters.http2_calls),
            ("api_connections", &self.counters.connections),
            ("spans", &self.counters.spans),
            ("guest_requests", &self.guest.requests),
            ("guest_connections", &self.guest.connections),
        ]
        .map(|(name, counter)| format!(r#""{name}":{}"#, counter.load(Relaxed)));
        format!("{{{}}}", fields.join(","))
    }
}
