//! The chart, installed in a namespace of its own that enforces Pod Security `restricted`.

use base64::prelude::*;
use boxgate_crds::live::ReplicaStatus;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::shell::{line, try_line};
use super::visitor::{PUBLIC_HOST, get, status};
use super::{http, until};

const DEMO: &str = "--set demo.enabled=true,image.repository=localhost/boxgate,image.tag=1";
const BOX_API: &str = "--set boxApi.enabled=true,boxApi.dataConfigMap=data \
    --set redis.bundled.image.repository=localhost/redis,redis.bundled.image.tag=1";

pub struct Release {
    pub namespace: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: String,
    pub ip: String,
    /// Changes with every restart.
    pub container: String,
}

impl Release {
    /// The namespace alone.
    pub async fn prepare(namespace: &'static str) -> Self {
        // Installations that start together would race to create the definition.
        static DEFINITION: OnceCell<String> = OnceCell::const_new();
        let install_once = async || {
            line(&format!("helm install first charts/boxgate {DEMO}"), "").await;
            line("helm uninstall first", "").await
        };
        DEFINITION.get_or_init(install_once).await;

        let release = Self { namespace };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        release.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})).await;
        release
    }

    pub async fn demo(namespace: &'static str, flags: &str) -> Self {
        let release = Self::prepare(namespace).await;
        release.install(flags).await;
        // A busy node is late to route a Service.
        let preview = async || status(get(&release.service(), PUBLIC_HOST, "/")).await;
        until(Ok(200), preview).await;
        release
    }

    pub async fn demo_with_box_api(namespace: &'static str, flags: &str) -> Self {
        let release = Self::prepare(namespace).await;
        release.kubectl("create configmap data --from-file examples/box-api-data").await;
        // The cluster has no provisioner, and its /var/lib is its own.
        let path = format!("/var/lib/volumes/{namespace}");
        line(&format!("install -d -o 65532 {path}"), "").await;
        release.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace},
            "spec": {
                "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": path},
                "claimRef": {"namespace": namespace, "name": "data-boxgate-redis-0"},
            },
        })).await;
        release.install(&format!("{BOX_API} {flags}")).await;
        release
    }

    pub async fn install(&self, flags: &str) {
        self.helm(&format!("install boxgate charts/boxgate --wait --timeout 180s {DEMO} {flags}"))
            .await;
        self.settle().await;
    }

    pub async fn helm(&self, words: &str) -> String {
        line(&format!("helm -n {} {words}", self.namespace), "").await
    }

    pub async fn try_kubectl(&self, words: &str, input: &str) -> Result<String, String> {
        try_line(&format!("kubectl -n {} {words}", self.namespace), input).await
    }

    pub async fn kubectl(&self, words: &str) -> String {
        self.try_kubectl(words, "").await.unwrap()
    }

    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json")).await).unwrap()
    }

    pub async fn apply(&self, object: Value) {
        self.try_kubectl("apply -f -", &object.to_string()).await.unwrap();
    }

    pub async fn configure(&self, spec: Value) {
        self.apply(config("boxgate", &spec)).await;
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        let data = json!({"value": BASE64_STANDARD.encode(value)});
        self.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}),
        )
        .await;
    }

    pub async fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get(&format!("secret {name}")).await;
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap())
            .unwrap()
    }

    pub async fn status(&self) -> Value {
        self.get("ppc boxgate").await["status"].take()
    }

    /// A condition's reason and message, once it describes the present spec.
    pub async fn condition(&self, config: &str, kind: &str) -> (String, String) {
        let config = self.get(&format!("ppc {config}")).await;
        let mut conditions = config["status"]["conditions"].as_array().into_iter().flatten();
        let current = |condition: &&Value| {
            condition["type"] == kind
                && condition["observedGeneration"] == config["metadata"]["generation"]
        };
        conditions
            .find(current)
            .map(|condition| (text(&condition["reason"]), text(&condition["message"])))
            .unwrap_or_default()
    }

    pub async fn await_reason(&self, reason: &str) {
        until(reason, async || self.condition("boxgate", "Ready").await.0).await;
    }

    pub async fn settle(&self) {
        self.await_reason("UpToDate").await;
    }

    pub async fn await_event(&self, text: &str) {
        until(true, async || self.kubectl("events --for ppc/boxgate").await.contains(text)).await;
    }

    /// The Pods of a component that are not shutting down.
    pub async fn pods(&self, component: &str) -> Vec<Pod> {
        let list = self.get(&format!("pods -l app.kubernetes.io/component={component}")).await;
        let pods = list["items"].as_array().unwrap().iter();
        pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| Pod {
                name: text(&pod["metadata"]["name"]),
                ip: text(&pod["status"]["podIP"]),
                container: text(&pod["status"]["containerStatuses"][0]["containerID"])
                    .replace("containerd://", ""),
            })
            .collect()
    }

    pub async fn replicas(&self) -> [Pod; 2] {
        self.pods("proxy").await.try_into().unwrap()
    }

    pub fn service(&self) -> String {
        format!("boxgate.{}.svc.cluster.local:80", self.namespace)
    }

    /// Gives it no chance to finish anything, and waits for its successor.
    pub async fn kill(&self, component: &str) {
        let pod = self.pods(component).await.remove(0);
        pod.signal("KILL").await;
        self.kubectl(&format!("delete pod {}", pod.name)).await;
        let ready = format!(
            "wait --for condition=Ready --timeout 0 pods -l app.kubernetes.io/component={component}"
        );
        until(true, async || self.try_kubectl(&ready, "").await.is_ok()).await;
    }
}

/// Makes room on the node, after a failure too.
impl Drop for Release {
    fn drop(&mut self) {
        let kubectl = |words: &str| {
            let output = std::process::Command::new("kubectl")
                .args(["-n", self.namespace])
                .args(words.split(' '))
                .output();
            String::from_utf8_lossy(&output.unwrap().stdout).into_owned()
        };
        if std::thread::panicking() {
            eprintln!("{}", kubectl("get pods -o wide"));
            eprintln!("{}", kubectl("describe ppc"));
            eprintln!("{}", kubectl("logs --prefix --tail 20 -l app.kubernetes.io/name=boxgate"));
        }
        kubectl("delete deployments,statefulsets --all --wait=false");
    }
}

impl Pod {
    pub fn address(&self) -> String {
        format!("{}:4000", self.ip)
    }

    pub async fn admin(&self, path: &str) -> String {
        let response = http().get(format!("http://{}:9090{path}", self.ip)).send().await;
        response.unwrap().text().await.unwrap()
    }

    pub async fn status(&self) -> ReplicaStatus {
        serde_json::from_str(&self.admin("/status").await).unwrap()
    }

    pub async fn signal(&self, signal: &str) {
        line(
            &format!("ctr --namespace k8s.io tasks kill --signal {signal} {}", self.container),
            "",
        )
        .await;
    }
}

pub fn config(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "boxgate.dev/v1alpha1", "kind": "PreviewProxyConfig", "metadata": {"name": name}, "spec": spec})
}

/// Refers to a Secret made by `set_secret`.
pub fn from_secret(name: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": "value"}})
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
