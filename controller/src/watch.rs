//! Runs the reconciler whenever a resource, one of its Secrets or one of its Pods changes.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use boxgate_crds::resource::{POD_LABEL, PreviewProxyConfig};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;

use crate::admin::{self, Metrics};
use crate::cluster::Cluster;
use crate::error::Error;
use crate::probe::Prober;
use crate::reconcile::Reconciler;
use crate::{inputs, state};

/// Even metadata can be large: `kubectl apply` copies a whole Secret into an annotation.
const PAGE_SIZE: u32 = 50;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// The client's own limit suits watches, and would let one lost call stall a resource for minutes.
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(20);

struct Context {
    reconciler: Reconciler,
    retries: Mutex<HashMap<String, Duration>>,
}

pub async fn run(namespace: Option<String>, admin: Option<SocketAddr>) -> Result<(), Error> {
    let client = Client::try_default().await.map_err(|error| Error::NoCluster(error.into()))?;
    let namespace = namespace.unwrap_or_else(|| client.default_namespace().to_owned());
    let controller = triggers(&client, &namespace);
    let (configs, metrics) = (controller.store(), Metrics::default());
    if let Some(address) = admin {
        admin::start(address, &metrics, configs.clone()).await?;
    }
    tracing::info!(namespace, "watching PreviewProxyConfig resources");

    let reconciler = Reconciler {
        cluster: Cluster::new(client, &namespace),
        prober: Prober::new(),
        metrics: metrics.clone(),
    };
    let context = Arc::new(Context { reconciler, retries: Mutex::default() });
    let mut results =
        std::pin::pin!(controller.shutdown_on_signal().run(reconcile, back_off, context));
    while let Some(result) = results.next().await {
        match result {
            Err(controller::Error::ObjectNotFound(config)) => metrics.forget(&config.name),
            Err(controller::Error::QueueError(error)) => {
                tracing::warn!("a watch failed and will be retried: {error}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Secrets and Pods are watched as metadata and never stored, so memory does not grow with them.
fn triggers(client: &Client, namespace: &str) -> Controller<PreviewProxyConfig> {
    let paged = watcher::Config::default().page_size(PAGE_SIZE);
    let controller = Controller::new(Api::namespaced(client.clone(), namespace), paged.clone());
    let configs = controller.store();
    let users_of = move |secret: PartialObjectMeta<Secret>| {
        let name = secret.name_any();
        let users = configs.state_filter(|config: &PreviewProxyConfig| {
            name == state::secret_name(&config.name_any())
                || inputs::secret_names(&config.spec).any(|input| *input == name)
        });
        users.into_iter().map(|config| ObjectRef::from_obj(&*config))
    };
    let config_of = |pod: PartialObjectMeta<Pod>| {
        Some(ObjectRef::new(pod.labels().get(POD_LABEL)?).within(&pod.namespace()?))
    };
    controller.watches(Api::namespaced(client.clone(), namespace), paged.clone(), users_of).watches(
        Api::namespaced(client.clone(), namespace),
        paged.labels(POD_LABEL),
        config_of,
    )
}

async fn reconcile(
    config: Arc<PreviewProxyConfig>,
    context: Arc<Context>,
) -> Result<Action, Error> {
    let name = config.name_any();
    let outcome =
        tokio::time::timeout(RECONCILE_TIMEOUT, context.reconciler.reconcile(&name)).await;
    let outcome = outcome.unwrap_or(Err(Error::TimedOut));
    context.reconciler.metrics.count_reconciliation(outcome.is_ok());
    if outcome.is_ok() {
        context.retries.lock().remove(&name);
    }
    outcome
}

#[expect(clippy::needless_pass_by_value, reason = "kube-runtime sets this signature")]
fn back_off(config: Arc<PreviewProxyConfig>, error: &Error, context: Arc<Context>) -> Action {
    let mut retries = context.retries.lock();
    let pause =
        retries.entry(config.name_any()).and_modify(|pause| *pause = LONGEST_RETRY.min(*pause * 2));
    let pause = *pause.or_insert(FIRST_RETRY);
    tracing::warn!(config = config.name_any(), retry_in = ?pause, "{error}");
    Action::requeue(pause)
}
