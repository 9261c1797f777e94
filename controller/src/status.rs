//! Sums up a reconciliation as the resource's status, and as Events for what is new in it.

use boxgate_crds::resource::{POD_LABEL, PreviewProxyConfig, Status};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::notice::Notice;
use crate::replica::Report;
use crate::state::State;

pub const READY: &str = "Ready";
pub const ROTATION_BLOCKED: &str = "RotationBlocked";
/// Keeps a condition within the API server's 32 KiB however many replicas complain.
const MAX_LISTED: usize = 16;

pub struct Summary {
    pub status: Status,
    pub notices: Vec<Notice>,
}

impl Summary {
    fn starting_from(config: &PreviewProxyConfig) -> Self {
        let previous = config.status.clone().unwrap_or_default();
        let status = Status { observed_generation: config.metadata.generation, ..previous };
        Self { status, notices: Vec::new() }
    }

    /// For a reconciliation that could not finish.
    pub fn of_failure(config: &PreviewProxyConfig, failure: Notice, now: Timestamp) -> Self {
        let mut summary = Self::starting_from(config);
        summary.set(READY, false, &[failure], now);
        summary
    }

    pub fn of(
        config: &PreviewProxyConfig,
        state: &State,
        bad_inputs: &[Notice],
        reports: &[Report],
        now: Timestamp,
    ) -> Self {
        let mut summary = Self::starting_from(config);
        let serving: Vec<_> = reports.iter().filter(|report| !report.terminating).collect();
        let up_to_date = serving.iter().filter(|report| report.has(&state.revision)).count();
        let keys = state.ring.published();
        summary.status = Status {
            revision: state.revision.clone(),
            signing_key: keys.sign_with,
            keys: keys.keys.into_iter().map(|key| key.id).collect(),
            replicas: serving.len().try_into().unwrap_or(i32::MAX),
            up_to_date_replicas: up_to_date.try_into().unwrap_or(i32::MAX),
            ..summary.status
        };

        let mut obstacles = bad_inputs.to_vec();
        obstacles.extend(serving.iter().flat_map(|report| complaints(report)));
        obstacles.extend(serving.iter().filter_map(|report| lag(report, &state.revision)));
        if serving.is_empty() {
            let message = format!("No running Pod has the label {POD_LABEL}={}", config.name_any());
            obstacles.push(Notice::normal("NoReplicas", message));
        }
        if obstacles.is_empty() {
            let message = format!("Every replica has revision {}", state.revision);
            summary.set(READY, true, &[Notice::normal("UpToDate", message)], now);
        } else {
            summary.set(READY, false, &obstacles, now);
        }

        let blockers =
            reports.iter().filter_map(|report| state.ring.blocked_by(report, now.as_second()));
        let blockers: Vec<_> =
            blockers.map(|fault| Notice::warning(ROTATION_BLOCKED, fault)).collect();
        if blockers.is_empty() {
            let clear = Notice::normal("NotBlocked", "No replica holds up a rotation");
            summary.set(ROTATION_BLOCKED, false, &[clear], now);
        } else {
            summary.set(ROTATION_BLOCKED, true, &blockers, now);
        }
        summary
    }

    /// The first cause gives the reason. Warnings that the condition did not yet show become Events.
    fn set(&mut self, kind: &str, holds: bool, causes: &[Notice], now: Timestamp) {
        let causes = &causes[..causes.len().min(MAX_LISTED)];
        let conditions = &mut self.status.conditions;
        let old = conditions.extract_if(.., |condition| condition.type_ == kind).next();
        let shown =
            |cause: &Notice| old.as_ref().is_some_and(|old| old.message.contains(&cause.message));
        self.notices.extend(causes.iter().filter(|cause| cause.warning && !shown(cause)).cloned());

        let status = if holds { "True" } else { "False" };
        conditions.push(Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: causes[0].reason.to_owned(),
            message: causes
                .iter()
                .map(|cause| cause.message.as_str())
                .collect::<Vec<_>>()
                .join("; "),
            observed_generation: self.status.observed_generation,
            last_transition_time: old
                .filter(|old| old.status == status)
                .map_or(Time(now), |old| old.last_transition_time),
        });
        conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    }
}

pub fn holds(status: &Status, kind: &str) -> bool {
    status.conditions.iter().any(|condition| condition.type_ == kind && condition.status == "True")
}

fn complaints(report: &Report) -> impl Iterator<Item = Notice> {
    report.status.iter().flat_map(|status| {
        status.problems.iter().map(|problem| Notice {
            // A Pod that starts before the live Secret exists misses its file for a moment.
            warning: !status.revision.is_empty(),
            ..Notice::normal("ReplicaProblem", format!("Pod {}: {problem}", report.pod))
        })
    })
}

/// No Event for these: every rollout and every starting Pod passes through them.
fn lag(report: &Report, revision: &str) -> Option<Notice> {
    let pod = &report.pod;
    match &report.status {
        Err(silence) => Some(Notice::normal("ReplicaUnreachable", format!("Pod {pod} {silence}"))),
        Ok(_) if report.has(revision) => None,
        Ok(_) => Some(Notice::normal(
            "RollingOut",
            format!("Pod {pod} has not loaded revision {revision}"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use boxgate_crds::live::ReplicaStatus;
    use boxgate_crds::resource::Spec;
    use rstest::rstest;

    use super::*;
    use crate::replica::Silence;
    use crate::rotation::{Ring, Source};
    use crate::seed::Seed;
    use crate::state::{LastGood, VERSION};

    fn at(revision: &str, problem: Option<&str>) -> Report {
        let problems = problem.into_iter().map(str::to_owned).collect();
        Report::of(Ok(ReplicaStatus {
            revision: revision.into(),
            problems,
            ..ReplicaStatus::default()
        }))
    }

    #[rstest]
    #[case(vec![at("2", None)], "UpToDate", 0)]
    #[case(vec![at("2", None), Report { terminating: true, ..at("1", None) }], "UpToDate", 0)]
    #[case(vec![], "NoReplicas", 0)]
    #[case(vec![at("2", None), at("1", None)], "RollingOut", 0)]
    #[case(vec![at("2", None), Report::of(Err(Silence::NoAnswer))], "ReplicaUnreachable", 0)]
    #[case(vec![at("1", None), at("2", Some("the key is refused"))], "ReplicaProblem", 1)]
    fn the_same_facts_are_reported_once(
        #[case] reports: Vec<Report>,
        #[case] reason: &str,
        #[case] events: usize,
    ) {
        let ring = Ring::new(Source::Unavailable, 0, false, &Seed::fixed(0), 0);
        let state =
            State { version: VERSION, revision: "2".into(), ring, last_good: LastGood::default() };
        let mut config = PreviewProxyConfig::new("boxgate", Spec::default());

        let first = Summary::of(&config, &state, &[], &reports, Timestamp::UNIX_EPOCH);
        assert_eq!(
            (first.status.conditions[0].reason.as_str(), first.notices.len()),
            (reason, events)
        );
        assert_eq!(holds(&first.status, READY), reason == "UpToDate");

        config.status = Some(first.status);
        let later = Summary::of(&config, &state, &[], &reports, Timestamp::MAX);
        assert_eq!((Some(later.status), later.notices), (config.status, vec![]));
    }
}
