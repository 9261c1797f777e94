//! Prometheus metrics, and the log line that goes with each failure. No label names a box.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::throttle::Throttle;
use crate::preview::caller::Kind;
use crate::preview::host::Target;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const KINDS: [&str; 3] = ["http", "upgrade", "connect"];
const OUTCOMES: [&str; 5] = ["served", "refused", "unavailable", "failed", "overloaded"];
const HOPS: [&str; 6] = ["api", "runner", "wake", "guest", "redis", "idp"];
const BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// In the order of `OUTCOMES`.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Served,
    Refused,
    /// The box is stopped, starting or unable to start.
    Unavailable,
    Failed,
    Overloaded,
}

/// In the order of `HOPS`.
#[derive(Clone, Copy)]
pub enum Hop {
    Api,
    Runner,
    Wake,
    Guest,
    Redis,
    Idp,
}

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    /// Handles are resolved once, so that a request looks nothing up.
    requests: [[Counter; OUTCOMES.len()]; KINDS.len()],
    hops: [HopMetrics; HOPS.len()],
    box_api_requests: Family<[(&'static str, u16); 1], Counter>,
    api_key_refusals: Counter,
    api_key_log: Throttle,
    pub streams_revoked: Counter,
    pub transfers_shed: Counter,
    pub open_streams: Gauge,
    pub connections: Gauge,
    pub connections_limit: Gauge,
    pub config_problems: Gauge,
}

struct HopMetrics {
    duration: Histogram,
    failures: Counter,
    log: Throttle,
}

/// Counts as an open stream until dropped.
pub struct OpenStream(());

impl Drop for OpenStream {
    fn drop(&mut self) {
        METRICS.open_streams.dec();
    }
}

impl Metrics {
    fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("boxgate");
        let into = &mut registry;
        let requests = add(
            into,
            "requests",
            "Preview requests, by how the proxy ended them",
            Family::<Labels<2>, Counter>::default(),
        );
        let durations =
            Family::<Labels<1>, Histogram>::new_with_constructor(|| Histogram::new(BUCKETS));
        let durations =
            add(into, "hop_duration_seconds", "Time until another service answered", durations);
        let failures = add(
            into,
            "hop_failures",
            "Calls to another service that failed",
            Family::<Labels<1>, Counter>::default(),
        );
        Self {
            requests: KINDS.map(|kind| {
                OUTCOMES.map(|outcome| {
                    requests.get_or_create(&[("kind", kind), ("outcome", outcome)]).clone()
                })
            }),
            hops: HOPS.map(|hop| HopMetrics {
                duration: durations.get_or_create(&[("hop", hop)]).clone(),
                failures: failures.get_or_create(&[("hop", hop)]).clone(),
                log: Throttle::default(),
            }),
            box_api_requests: add(
                into,
                "box_api_requests",
                "Requests to box-api",
                Family::default(),
            ),
            api_key_refusals: add(
                into,
                "api_key_refusals",
                "Calls on which the API refused the proxy's key",
                Counter::default(),
            ),
            api_key_log: Throttle::default(),
            streams_revoked: add(
                into,
                "streams_revoked",
                "Open streams closed because access ended",
                Counter::default(),
            ),
            transfers_shed: add(
                into,
                "transfers_shed",
                "Large transfers cut because memory was short",
                Counter::default(),
            ),
            open_streams: add(into, "open_streams", "Tunnels and long responses", Gauge::default()),
            connections: add(
                into,
                "connections",
                "Open client connections and HTTP/2 streams",
                Gauge::default(),
            ),
            connections_limit: add(
                into,
                "connections_limit",
                "MAX_CONNECTIONS, or fewer while memory is short",
                Gauge::default(),
            ),
            config_problems: add(
                into,
                "config_problems",
                "Problems that /status lists",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any write");
        text
    }

    pub fn count_request(&self, kind: Kind, outcome: Outcome) {
        self.requests[kind as usize][outcome as usize].inc();
    }

    pub fn count_box_api(&self, status: http::StatusCode) {
        self.box_api_requests.get_or_create(&[("status", status.as_u16())]).inc();
    }

    pub fn open_stream(&self) -> OpenStream {
        self.open_streams.inc();
        OpenStream(())
    }

    pub fn observe(&self, hop: Hop, started: Instant) {
        self.hops[hop as usize].duration.observe(started.elapsed().as_secs_f64());
    }

    pub fn fail(&self, hop: Hop, cause: &dyn Display) {
        if self.count_failure(hop) {
            tracing::warn!(hop = HOPS[hop as usize], %cause, "a call failed");
        }
    }

    pub fn fail_for(&self, hop: Hop, target: &Target, cause: &dyn Display) {
        if self.count_failure(hop) {
            tracing::warn!(hop = HOPS[hop as usize], box_id = %target.box_id, port = target.port, %cause, "a call failed");
        }
    }

    pub fn refuse_api_key(&self) {
        self.api_key_refusals.inc();
        self.count_failure(Hop::Api);
        if self.api_key_log.admits() {
            tracing::error!(
                "the API refuses the proxy's own key (401): check PROXY_API_KEY; every preview fails with 502"
            );
        }
    }

    /// Returns whether the log has room for the failure too.
    pub fn count_failure(&self, hop: Hop) -> bool {
        let hop = &self.hops[hop as usize];
        hop.failures.inc();
        hop.log.admits()
    }
}
