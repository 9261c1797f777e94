//! What can stop a reconciliation, or the controller.

use std::net::SocketAddr;
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("found no usable in-cluster configuration or kubeconfig: {0}")]
    NoCluster(Box<kube::Error>),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot {action}: {cause}")]
    Api { action: String, cause: String },
    #[error("the live Secret changed while it was being updated")]
    LostRace,
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error(
        "Secret {0} was not made by the controller, which will not overwrite it; rename or delete it"
    )]
    ForeignSecret(String),
    #[error(
        "Secret {0} was written by a newer controller; upgrade this one, or delete the Secret and sign everyone out"
    )]
    NewerState(String),
}

impl Error {
    /// For `map_err` on a call to the API server.
    pub fn api(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        |error| Self::Api {
            action: action.into(),
            cause: match error {
                // Other refusals may quote the object that was sent.
                kube::Error::Api(status) if status.is_forbidden() => status.message,
                kube::Error::Api(status) => format!("{} {}", status.code, status.reason),
                kube::Error::SerdeError(_) => "the answer is malformed".to_owned(),
                other => other.to_string(),
            },
        }
    }

    /// The reason for `Ready=False`, if the resource's owner should hear of this.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Api { .. } => Some("ApiServerError"),
            Self::ForeignSecret(_) => Some("SecretConflict"),
            Self::NewerState(_) => Some("ControllerTooOld"),
            Self::LostRace | Self::TimedOut | Self::NoCluster(_) | Self::Listen(..) => None,
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if matches!(self, Self::NoCluster(_)) { 2 } else { 1 })
    }
}
