//! The live Secret: the file that replicas load, and beside it all that the controller remembers.

use std::collections::BTreeMap;

use boxgate_crds::live::Oidc;
use boxgate_crds::ops::OpSpec;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::rotation::Ring;

pub const FILE_KEY: &str = "config.yaml";
const STATE_KEY: &str = "state.json";
const MARKER: (&str, &str) = ("app.kubernetes.io/managed-by", "boxgate-controller");
/// Raise this for any change that an older controller would misread or lose.
pub const VERSION: u64 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub version: u64,
    /// `<count>-<random>`: readable, yet not reused when the Secret is made anew.
    pub revision: String,
    pub ring: Ring,
    pub last_good: LastGood,
}

/// The value in force of each input that outlives a fault in it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastGood {
    pub api_key: Option<String>,
    pub oidc: Option<Oidc>,
    pub ops: Option<Vec<OpSpec>>,
    /// From then on the file always lists signers, if only none, so none come from elsewhere.
    pub had_signers: bool,
}

#[derive(Clone, PartialEq)]
pub struct Live {
    pub state: State,
    pub file: String,
}

pub fn secret_name(config: &str) -> String {
    format!("{config}-live")
}

impl Live {
    /// `None` if the state is damaged, and so has to be made anew.
    pub fn read(secret: &Secret) -> Result<Option<Self>, Error> {
        if secret.labels().get(MARKER.0).is_none_or(|manager| manager != MARKER.1) {
            return Err(Error::ForeignSecret(secret.name_any()));
        }
        let bytes = |key| {
            secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |value| &value.0)
        };
        let state: serde_json::Value = serde_json::from_slice(bytes(STATE_KEY)).unwrap_or_default();
        if state["version"].as_u64() > Some(VERSION) {
            return Err(Error::NewerState(secret.name_any()));
        }
        let file = String::from_utf8_lossy(bytes(FILE_KEY)).into_owned();
        Ok(serde_json::from_value(state).ok().map(|state| Self { state, file }))
    }

    /// Leaves the rest of `secret` alone. Its `resourceVersion` makes a stale write fail, and it
    /// has no owner, so that deleting the resource leaves previews up.
    pub fn write_into(&self, secret: &mut Secret) {
        let state = serde_json::to_vec(&self.state).expect("the state is plain data");
        secret.labels_mut().insert(MARKER.0.to_owned(), MARKER.1.to_owned());
        secret.data = Some(BTreeMap::from([
            (FILE_KEY.to_owned(), ByteString(self.file.clone().into_bytes())),
            (STATE_KEY.to_owned(), ByteString(state)),
        ]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this, which has a key in each phase.
    const VERSION_1: &str = r#"{"version":1,"revision":"9-0123456789ab","ring":{"epoch":2,"salted":true,
        "signing":{"id":"k2","secret":"two","origin":null,"since":20},
        "next":{"id":"k3","secret":"three","origin":"ab","since":30},
        "retiring":[{"key":{"id":"k1","secret":"one","origin":null,"since":10},"sessionLifetimeSec":3600,"unusedSince":21}]},
        "lastGood":{"apiKey":"key","oidc":{"clientSecret":"secret"},"ops":[{"name":"o","verb":"v"}],"hadSigners":true}}"#;

    fn secret(manager: &str, state: &str) -> Secret {
        let mut secret = Secret::default();
        secret.labels_mut().insert(MARKER.0.into(), manager.into());
        secret.data = Some(BTreeMap::from([(STATE_KEY.into(), ByteString(state.into()))]));
        secret
    }

    #[test]
    fn version_1_opens_whole() {
        let live = Live::read(&secret(MARKER.1, VERSION_1)).unwrap().unwrap();
        let expected: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(serde_json::to_value(live.state).unwrap(), expected);
    }

    #[test]
    fn only_our_own_damaged_secret_may_be_replaced() {
        assert!(matches!(Live::read(&secret(MARKER.1, "[")), Ok(None)));
        assert!(matches!(Live::read(&secret("Helm", VERSION_1)), Err(Error::ForeignSecret(_))));
        assert!(matches!(
            Live::read(&secret(MARKER.1, r#"{"version":2}"#)),
            Err(Error::NewerState(_))
        ));
    }
}
