//! One pass over one resource: observe, plan, apply, report.

use std::time::Duration;

use boxgate_crds::resource::PreviewProxyConfig;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;

use crate::admin::Metrics;
use crate::cluster::Cluster;
use crate::error::Error;
use crate::notice::Notice;
use crate::plan::{self, Before, Plan};
use crate::probe::Prober;
use crate::replica::{Replica, Report};
use crate::seed::Seed;
use crate::state::{self, Live};
use crate::status::Summary;
use crate::{inputs, nudge};

/// No watch tells of a replica that has loaded a file, or of one that has a new problem.
const ROLLOUT_POLL: Duration = Duration::from_millis(200);
const IDLE_POLL: Duration = Duration::from_secs(5);

pub struct Reconciler {
    pub cluster: Cluster,
    pub prober: Prober,
    pub metrics: Metrics,
}

impl Reconciler {
    pub async fn reconcile(&self, name: &str) -> Result<Action, Error> {
        let Some(config) = self.cluster.config(name).await? else {
            self.metrics.forget(name);
            return Ok(Action::await_change());
        };
        let outcome = self.roll_out(&config).await;
        if let Err(error) = &outcome
            && let Some(reason) = error.reason()
        {
            let failure = Notice::warning(reason, error.to_string());
            self.report(&config, Summary::of_failure(&config, failure, Timestamp::now())).await?;
        }
        outcome
    }

    async fn roll_out(&self, config: &PreviewProxyConfig) -> Result<Action, Error> {
        let name = config.name_any();
        let secret_name = state::secret_name(&name);
        let secret = self.cluster.secret(&secret_name).await?;
        let stored = secret.as_ref().map(Live::read).transpose()?.flatten();
        let had_secret = secret.is_some()
            || config.status.as_ref().is_some_and(|status| !status.revision.is_empty());
        let mut secret = secret.unwrap_or_default();
        secret.metadata.name = Some(secret_name);

        let secrets = self.cluster.input_secrets(config).await?;
        let last_good =
            stored.as_ref().map(|live| live.state.last_good.clone()).unwrap_or_default();
        let inputs = inputs::resolve(&config.spec, &secrets, &last_good);
        let before = match &stored {
            Some(live) => Before::Stored(live),
            None if had_secret => Before::Lost,
            None => Before::Nothing,
        };
        let plan =
            plan::follow_inputs(&inputs, &before, &Seed::random(), Timestamp::now().as_second());
        let live = self.publish(config, &mut secret, stored.as_ref(), plan).await?;

        // Listed after the write, so that a Pod missing from the list starts with what was written.
        let mut pods = self.cluster.pods(&name).await?;
        if stored.is_none_or(|stored| stored.file != live.file) {
            self.nudge(&mut pods, &live, &[]).await?;
        }
        let now = Timestamp::now().as_second();
        let reports = self.prober.ask(pods.iter().filter_map(|pod| Replica::of(pod, now))).await;
        let plan = plan::follow_replicas(
            &inputs,
            &live,
            &reports,
            &Seed::random(),
            Timestamp::now().as_second(),
        );
        let live = self.publish(config, &mut secret, Some(&live), plan).await?;
        self.nudge(&mut pods, &live, &reports).await?;

        self.metrics.record_key(&name, live.state.ring.signing_since());
        let summary =
            Summary::of(config, &live.state, &inputs.problems, &reports, Timestamp::now());
        self.report(config, summary).await?;

        let revision = &live.state.revision;
        let loading = |pod: &Pod| {
            nudge::is_fresh(pod, revision)
                && report_of(pod, &reports).is_some_and(|report| !report.has(revision))
        };
        Ok(Action::requeue(if pods.iter().any(loading) { ROLLOUT_POLL } else { IDLE_POLL }))
    }

    async fn publish(
        &self,
        config: &PreviewProxyConfig,
        secret: &mut Secret,
        stored: Option<&Live>,
        plan: Plan,
    ) -> Result<Live, Error> {
        if stored != Some(&plan.live) {
            plan.live.write_into(secret);
            *secret = self.cluster.write_secret(secret).await?;
            self.cluster.announce(config, plan.notices).await;
        }
        Ok(plan.live)
    }

    /// Tries every Pod, even if one of them cannot be annotated.
    async fn nudge(&self, pods: &mut [Pod], live: &Live, reports: &[Report]) -> Result<(), Error> {
        let annotations = pods.iter_mut().filter_map(|pod| {
            let value =
                nudge::due(pod, &live.state.revision, report_of(pod, reports), Timestamp::now())?;
            Some(self.cluster.annotate(pod, value))
        });
        join_all(annotations).await.into_iter().collect()
    }

    async fn report(&self, config: &PreviewProxyConfig, summary: Summary) -> Result<(), Error> {
        let name = config.name_any();
        self.metrics.record_status(&name, &summary.status);
        if config.status.as_ref() != Some(&summary.status) {
            self.cluster.write_status(&name, &summary.status).await?;
            self.cluster.announce(config, summary.notices).await;
        }
        Ok(())
    }
}

fn report_of<'a>(pod: &Pod, reports: &'a [Report]) -> Option<&'a Report> {
    reports.iter().find(|report| pod.metadata.name.as_ref() == Some(&report.pod))
}
