//! When to annotate a Pod. Any change to a Pod makes the kubelet refresh its Secret volumes at
//! once, which otherwise takes over a minute.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::replica::{Report, has_ended};

/// Holds `<revision> <attempt> <time>`, so the retries need no memory.
pub const ANNOTATION: &str = "boxgate.dev/reload";

/// The kubelet may have acted before it saw the new Secret. The pause doubles with each attempt.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(900);
const MAX_DOUBLINGS: u32 = 6;
/// For a Pod that cannot say whether it has the revision.
const BLIND_ATTEMPTS: u32 = 3;

/// The annotation's next value, if one is due. Every Pod gets a first one unasked, so that a
/// silent replica delays nothing and one that has yet to start finds the file up to date.
pub fn due(pod: &Pod, revision: &str, report: Option<&Report>, now: Timestamp) -> Option<String> {
    if has_ended(pod) || report.is_some_and(|report| report.has(revision)) {
        return None;
    }
    let attempt = match last_attempt(pod, revision) {
        None => 0,
        Some((attempt, time)) => {
            let worthwhile = report?.status.is_ok() || attempt + 1 < BLIND_ATTEMPTS;
            let pause = FIRST_PAUSE * (1 << attempt.min(MAX_DOUBLINGS));
            (worthwhile && now.duration_since(time).abs() >= pause).then_some(attempt + 1)?
        }
    };
    Some(format!("{revision} {attempt} {now:.3}"))
}

/// Whether the Pod was only just told of this revision, and so is worth watching closely.
pub fn is_fresh(pod: &Pod, revision: &str) -> bool {
    last_attempt(pod, revision).is_none_or(|(attempt, _)| attempt + 1 < BLIND_ATTEMPTS)
}

fn last_attempt(pod: &Pod, revision: &str) -> Option<(u32, Timestamp)> {
    let rest = pod.annotations().get(ANNOTATION)?.strip_prefix(revision)?;
    let (attempt, time) = rest.strip_prefix(' ')?.split_once(' ')?;
    Some((attempt.parse::<u16>().ok()?.into(), time.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use boxgate_crds::live::ReplicaStatus;
    use k8s_openapi::api::core::v1::Pod;
    use k8s_openapi::jiff::Timestamp;
    use kube::ResourceExt;
    use rstest::rstest;

    use crate::replica::{Report, Silence};

    fn at(revision: &str) -> Report {
        Report::of(Ok(ReplicaStatus { revision: revision.into(), ..ReplicaStatus::default() }))
    }

    #[rstest]
    #[case::up_to_date(Some(at("new")), &[])]
    #[case::not_running(None, &[0])]
    #[case::silent(Some(Report::of(Err(Silence::NoAnswer))), &[0, 1, 3])]
    #[case::behind(Some(at("old")), &[0, 1, 3, 7, 15, 30, 59, 117, 175])]
    fn annotations_back_off(#[case] report: Option<Report>, #[case] expected: &[i64]) {
        let mut pod = Pod::default();
        let annotated = (0..200).filter(|&second| {
            let value =
                super::due(&pod, "new", report.as_ref(), Timestamp::from_second(second).unwrap());
            value
                .map(|value| pod.annotations_mut().insert(super::ANNOTATION.into(), value))
                .is_some()
        });
        assert_eq!(annotated.collect::<Vec<_>>(), expected);
    }
}
