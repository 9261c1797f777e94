//! A refusal by the control plane.

use axum::Json;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

use crate::StartError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Invalid(String),
    #[error("the credential is not valid here")]
    Unauthorized,
    #[error("the {0} is not valid")]
    Forbidden(&'static str),
    #[error("no such {0}")]
    NotFound(&'static str),
    #[error(transparent)]
    Start(#[from] StartError),
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) | Self::Start(StartError::Failed) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) | Self::Start(StartError::Suspended) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Start(StartError::TimedOut) => StatusCode::REQUEST_TIMEOUT,
            Self::Start(StartError::AutoResumeOff) => StatusCode::CONFLICT,
        };
        (status, axum::Extension(self)).into_response()
    }
}

/// Gives each [`Failure`] its JSON body, which names the request's path.
pub(crate) async fn describe(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let response = next.run(request).await;
    let Some(failure) = response.extensions().get::<Failure>() else {
        return response;
    };
    let status = response.status();
    let body = json!({
        "path": uri.path(),
        "timestamp": jiff::Timestamp::now(),
        "statusCode": status.as_u16(),
        "error": status.canonical_reason(),
        "message": failure.to_string(),
    });
    (status, Json(body)).into_response()
}
