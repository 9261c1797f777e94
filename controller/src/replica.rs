//! Reads a Pod as a replica of the proxy.

use std::net::SocketAddr;

use boxgate_crds::live::ReplicaStatus;
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod};
use kube::ResourceExt;

/// Covers a timestamp's rounding and the kubelet's delay in sending the signal.
const SIGNAL_SLACK_SEC: i64 = 2;

/// A Pod that may be signing or checking cookies right now, ready or not.
pub struct Replica {
    pub pod: String,
    pub terminating: bool,
    pub admin: Option<SocketAddr>,
}

/// What a replica said when asked.
pub struct Report {
    pub pod: String,
    pub terminating: bool,
    pub status: Result<ReplicaStatus, Silence>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Silence {
    #[error("has no address or no ADMIN_PORT")]
    NoAddress,
    #[error("does not answer on its admin port")]
    NoAnswer,
}

impl Replica {
    pub fn of(pod: &Pod, now: i64) -> Option<Self> {
        let container = proxy_container(pod)?;
        let status = pod.status.as_ref()?;
        let mut containers = status.container_statuses.iter().flatten();
        let state = containers.find(|status| status.name == container.name)?.state.as_ref()?;
        let stops_accepting = stops_accepting(pod, container);
        if state.running.is_none()
            || has_ended(pod)
            || stops_accepting.is_some_and(|time| now > time)
        {
            return None;
        }
        let address = status.pod_ip.as_ref().and_then(|ip| ip.parse().ok());
        Some(Self {
            pod: pod.name_any(),
            terminating: stops_accepting.is_some(),
            admin: address.zip(admin_port(container)).map(|(ip, port)| SocketAddr::new(ip, port)),
        })
    }
}

impl Report {
    #[cfg(test)]
    pub fn of(status: Result<ReplicaStatus, Silence>) -> Self {
        Self { pod: "pod".to_owned(), terminating: false, status }
    }

    pub fn has(&self, revision: &str) -> bool {
        self.status.as_ref().is_ok_and(|status| status.revision == revision)
    }
}

pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// A service mesh may put its own container first.
fn proxy_container(pod: &Pod) -> Option<&Container> {
    let containers = &pod.spec.as_ref()?.containers;
    let mut all = containers.iter();
    all.find(|container| variable(container, "BOXGATE_CONFIG").is_some())
        .or_else(|| containers.iter().find(|container| admin_port(container).is_some()))
        .or(containers.first())
}

fn admin_port(container: &Container) -> Option<u16> {
    let stated =
        variable(container, "ADMIN_PORT").and_then(|port| port.value.as_ref()?.parse().ok());
    stated.or_else(|| {
        let mut ports = container.ports.iter().flatten();
        let port = ports.find(|port| port.name.as_deref() == Some("admin"))?;
        port.container_port.try_into().ok()
    })
}

/// When a terminating Pod takes its last connection.
fn stops_accepting(pod: &Pod, container: &Container) -> Option<i64> {
    let killed = pod.metadata.deletion_timestamp.as_ref()?.0.as_second();
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
    let hook = match container.lifecycle.as_ref().and_then(|hooks| hooks.pre_stop.as_ref()) {
        Some(hook) => hook.sleep.as_ref().map(|sleep| sleep.seconds),
        None => Some(0),
    };
    let delay = match variable(container, "SHUTDOWN_DELAY_SEC") {
        Some(delay) => delay.value.as_ref().and_then(|value| value.parse::<i64>().ok()),
        None => container.env_from.is_none().then_some(0),
    };
    // A delay that cannot be read from the Pod may last the whole grace period.
    let delay =
        hook.zip(delay).map_or(grace, |(hook, delay)| hook.saturating_add(delay).min(grace));
    Some(killed - grace + delay + SIGNAL_SLACK_SEC)
}

fn variable<'a>(container: &'a Container, name: &str) -> Option<&'a EnvVar> {
    container.env.iter().flatten().rfind(|variable| variable.name == name)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::Replica;

    /// A Pod with a sidecar, deleted at second 400 with 600 s of grace if `deleted`.
    fn replica(delay: &Value, state: &str, deleted: bool, now: i64) -> Option<Replica> {
        let pod = json!({
            "metadata": {
                "deletionTimestamp": deleted.then_some("1970-01-01T00:16:40Z"),
                "deletionGracePeriodSeconds": 600,
            },
            "spec": {"containers": [
                {"name": "mesh", "ports": [{"name": "admin", "containerPort": 1}]},
                {"name": "proxy", "env": [
                    {"name": "BOXGATE_CONFIG", "value": "/live"},
                    {"name": "ADMIN_PORT", "value": "9"},
                    {"name": "SHUTDOWN_DELAY_SEC", "value": delay},
                ]},
            ]},
            "status": {"podIP": "::1", "containerStatuses": [
                {"name": "mesh", "state": {"running": {}}},
                {"name": "proxy", "ready": false, "state": {state: {}}},
            ]},
        });
        Replica::of(&serde_json::from_value(pod).unwrap(), now)
    }

    #[rstest]
    #[case::unready(json!("30"), "running", false, 5000, true)]
    #[case::crashed(json!("30"), "waiting", false, 0, false)]
    #[case::within_its_delay(json!("30"), "running", true, 430, true)]
    #[case::draining(json!("30"), "running", true, 435, false)]
    #[case::delay_unknown(Value::Null, "running", true, 990, true)]
    fn a_pod_counts_while_it_may_take_connections(
        #[case] delay: Value,
        #[case] state: &str,
        #[case] deleted: bool,
        #[case] now: i64,
        #[case] counts: bool,
    ) {
        let admin =
            replica(&delay, state, deleted, now).map(|replica| replica.admin.unwrap().to_string());
        assert_eq!(admin.as_deref(), counts.then_some("[::1]:9"));
    }
}
