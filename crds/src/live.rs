//! The live settings file (`BOXGATE_CONFIG`) and what a replica reports of it at `/status`.

use serde::{Deserialize, Serialize};

/// Settings that change while the proxy runs. Each is optional and overrides the environment.
///
/// The types that hold secrets do not implement `Debug`, so they cannot reach a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cookie_keys: Option<CookieKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub box_api: Option<BoxApi>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CookieKeys {
    pub sign_with: String,
    pub keys: Vec<CookieKey>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CookieKey {
    pub id: String,
    pub secret: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_issuer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BoxApi {
    /// The text of an OpenSSH `allowed_signers` file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_signers: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet_readers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops: Option<Vec<crate::ops::OpSpec>>,
}

impl LiveSettings {
    /// Parses and validates the file. The error never quotes a value.
    pub fn parse(text: &str) -> Result<Self, String> {
        serde_saphyr::from_str(text).map_err(|_| "not valid YAML".to_owned())
    }
}

/// The body of the admin port's `/status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReplicaStatus {
    /// Of the live settings in force; empty when there is none.
    pub revision: String,
    /// Empty until the replica has a key.
    pub signing_key: String,
    pub keys: Vec<String>,
    pub session_lifetime_sec: u64,
    pub open_streams: u64,
    pub problems: Vec<String>,
}
