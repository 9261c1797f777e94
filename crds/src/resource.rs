//! The `PreviewProxyConfig` resource. Doc comments here are what `kubectl explain` shows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ops::OpSpec;

/// The Pod label whose value names the resource that configures the Pod.
pub const POD_LABEL: &str = "boxgate.dev/config";

/// Settings that the controller rolls into the running Pods labelled
/// `boxgate.dev/config: <name>` in this namespace.
#[derive(Clone, Debug, Default, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "boxgate.dev",
    version = "v1alpha1",
    kind = "PreviewProxyConfig",
    shortname = "ppc",
    namespaced,
    status = "Status",
    doc = "Keys, signers and sign-in settings for Boxgate's replicas, applied without a restart. Whoever may edit it can read the Secrets of its namespace.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name is used as a label value, so it may have 63 characters at most"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Up-to-date", type_ = "integer", json_path = ".status.upToDateReplicas"),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.revision"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The key with which replicas call the control plane.
    pub api_key: SecretValue,
    /// The keys that sign session cookies. By default they are generated, and rotated every 720h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie_keys: Option<CookieKeys>,
    /// Browser sign-in. What is left out comes from the replica's environment or the control plane.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    /// Who may make signed lookups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub box_api: Option<BoxApi>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretValue {
    /// Where the value is kept.
    pub secret_key_ref: SecretKeyRef,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// A Secret in this namespace.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// A key of that Secret.
    #[schemars(length(max = 253), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.rotateEvery) && has(self.secretKeyRef))")
    .message("set rotateEvery or secretKeyRef, not both: your own key rotates when you change it"))]
#[serde(rename_all = "camelCase")]
pub struct CookieKeys {
    /// How long a generated key signs before the next takes over, such as 720h or 1h30m.
    /// Nobody is signed out.
    #[schemars(length(max = 32))]
    #[x_kube(validation = Rule::new("self.matches('^([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$') && self.matches('[1-9]')")
        .message("must be a duration above zero in whole hours, minutes and seconds, such as 720h or 1h30m"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotate_every: Option<String>,
    /// Your own key, instead of generated ones. Changing it signs nobody out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<SecretKeyRef>,
    /// Any change signs everyone out at once. Absent counts as 0.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    /// The identity provider's URL, as replicas reach it.
    #[schemars(length(max = 2048))]
    #[x_kube(validation = issuer_rule())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// The identity provider's URL as browsers reach it, where that differs.
    #[schemars(length(max = 2048))]
    #[x_kube(validation = issuer_rule())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_issuer: Option<String>,
    /// Boxgate's client ID at the provider.
    #[schemars(length(min = 1, max = 2048))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// Boxgate's client secret. A public client has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<SecretValue>,
    /// The audience that the control plane expects in access tokens.
    #[schemars(length(min = 1, max = 2048))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

fn issuer_rule() -> kube::core::Rule {
    kube::core::Rule::new("isURL(self) && self.matches('^https?://[^/?# ]+[^?# ]*$')").message(
        "must be an http(s) URL with no query or fragment, such as https://id.example.com/",
    )
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoxApi {
    /// An OpenSSH allowed signers file. Once it is deleted or emptied, nobody is admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_signers: Option<SecretValue>,
    /// Identities that may read every agent's slice.
    #[schemars(length(max = 256), inner(length(min = 1, max = 128)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_readers: Option<Vec<String>>,
    /// Read-only named ops, beside the built-in ones.
    #[schemars(length(max = 64))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops: Option<Vec<OpSpec>>,
}

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Names the published settings. It is never reused.
    #[serde(default)]
    pub revision: String,
    /// The ID of the key that signs new cookies.
    #[serde(default)]
    pub signing_key: String,
    /// The IDs of all keys whose cookies are accepted.
    #[serde(default)]
    pub keys: Vec<String>,
    /// Labelled Pods whose proxy runs and is not shutting down.
    #[serde(default)]
    pub replicas: i32,
    /// Those among them that report this revision.
    #[serde(default)]
    pub up_to_date_replicas: i32,
    /// `Ready` and `RotationBlocked`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
