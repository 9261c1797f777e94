//! Every call to the API server but the watches. Reads bypass all caches: a decision about keys
//! must not rest on an old list of Pods or an old epoch.

use boxgate_crds::resource::{POD_LABEL, PreviewProxyConfig, Status};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::error::Error;
use crate::inputs::{self, Secrets};
use crate::notice::Notice;
use crate::{nudge, state};

pub struct Cluster {
    client: Client,
    configs: Api<PreviewProxyConfig>,
    secrets: Api<Secret>,
    pods: Api<Pod>,
}

impl Cluster {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            configs: Api::namespaced(client.clone(), namespace),
            secrets: Api::namespaced(client.clone(), namespace),
            pods: Api::namespaced(client.clone(), namespace),
            client,
        }
    }

    pub async fn config(&self, name: &str) -> Result<Option<PreviewProxyConfig>, Error> {
        self.configs.get_opt(name).await.map_err(Error::api("read the resource"))
    }

    pub async fn secret(&self, name: &str) -> Result<Option<Secret>, Error> {
        self.secrets.get_opt(name).await.map_err(Error::api(format!("read Secret {name}")))
    }

    pub async fn input_secrets(&self, config: &PreviewProxyConfig) -> Result<Secrets, Error> {
        let mut found = Secrets::new();
        // Fed its own output, the controller would write for ever.
        let output = state::secret_name(&config.name_any());
        for name in inputs::secret_names(&config.spec).filter(|&name| *name != output) {
            if !found.contains_key(name)
                && let Some(secret) = self.secret(name).await?
            {
                found.insert(name.clone(), secret.data.unwrap_or_default());
            }
        }
        Ok(found)
    }

    pub async fn pods(&self, config: &str) -> Result<Vec<Pod>, Error> {
        let labelled = ListParams::default().labels(&format!("{POD_LABEL}={config}"));
        Ok(self.pods.list(&labelled).await.map_err(Error::api("list Pods"))?.items)
    }

    /// Fails if anyone else has written or created the Secret since it was read.
    pub async fn write_secret(&self, secret: &Secret) -> Result<Secret, Error> {
        let (name, params) = (secret.name_any(), PostParams::default());
        let written = match secret.metadata.resource_version {
            Some(_) => self.secrets.replace(&name, &params, secret).await,
            None => self.secrets.create(&params, secret).await,
        };
        written.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 409 => Error::LostRace,
            other => Error::api(format!("write Secret {name}"))(other),
        })
    }

    pub async fn annotate(&self, pod: &mut Pod, value: String) -> Result<(), Error> {
        let name = pod.name_any();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {nudge::ANNOTATION: value}}}));
        pod.annotations_mut().insert(nudge::ANNOTATION.to_owned(), value);
        match self.pods.patch_metadata(&name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => other.map(drop).map_err(Error::api(format!("annotate Pod {name}"))),
        }
    }

    pub async fn write_status(&self, config: &str, status: &Status) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"status": status}));
        let written = self.configs.patch_status(config, &PatchParams::default(), &patch).await;
        written.map(drop).map_err(Error::api("write the status"))
    }

    /// Logs each notice and records it as an Event, which is a courtesy that may fail.
    pub async fn announce(&self, config: &PreviewProxyConfig, notices: Vec<Notice>) {
        let name = config.name_any();
        for Notice { warning, reason, message } in notices {
            let type_ = if warning {
                tracing::warn!(config = name, reason, "{message}");
                EventType::Warning
            } else {
                tracing::info!(config = name, reason, "{message}");
                EventType::Normal
            };
            let event = Event {
                type_,
                reason: reason.into(),
                note: Some(message),
                action: "Reconcile".into(),
                secondary: None,
            };
            // A lasting recorder would fold events of one reason together, under the first note.
            let recorder = Recorder::new(self.client.clone(), "boxgate-controller".into());
            if let Err(error) = recorder.publish(&event, &config.object_ref(&())).await {
                tracing::warn!(config = name, "{}", Error::api("record an Event")(error));
            }
        }
    }
}
