//! Every way in which a request can fail, and what the caller is told.

use http::{HeaderName, StatusCode, header};

/// The text is what callers see. A field that the text leaves out is for the audit log alone.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("no such route")]
    NotFound,
    #[error("only {0} is served here")]
    Method(&'static str),
    #[error("{0}")]
    Credentials(String),
    /// One answer for an unknown identity, an unknown key and a wrong signature.
    #[error("the signature was not accepted for this identity")]
    Signature(&'static str),
    #[error("X-Box-Timestamp is stale: it must be within 300 s of the server's clock")]
    Stale,
    #[error("X-Box-Nonce has been used before; sign each request with a new one")]
    Replayed,
    #[error("{0}")]
    BadRequest(String),
    #[error("the request body is over 64 KiB")]
    BodyTooLarge,
    #[error("the request body did not arrive in time")]
    BodyTimeout,
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("the backend failed")]
    Backend(String),
    #[error("the backend did not answer in time")]
    BackendTimeout,
    #[error("box-api is not fully configured")]
    NotConfigured(&'static str),
    #[error("too many requests are waiting; try again")]
    Busy,
    #[error("the session cannot be checked now; try again")]
    SessionChecker(String),
    #[error("the nonce store is unavailable; try again")]
    NonceStore(String),
    #[error("the nonce store is full for this key; try again later")]
    NonceQuota,
    #[error("used nonces were lost, so a replay cannot be ruled out; try again in {seconds} s")]
    NoncesLost { seconds: i64 },
}

impl Error {
    pub fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "BAD_REQUEST"),
            Self::Credentials(_) | Self::Signature(_) => (StatusCode::UNAUTHORIZED, "UNAUTHORIZED"),
            Self::Stale => (StatusCode::UNAUTHORIZED, "STALE_TIMESTAMP"),
            Self::Replayed => (StatusCode::UNAUTHORIZED, "NONCE_REUSED"),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "FORBIDDEN"),
            Self::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Self::Method(_) => (StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED"),
            Self::BodyTimeout => (StatusCode::REQUEST_TIMEOUT, "REQUEST_TIMEOUT"),
            Self::BodyTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE"),
            Self::Backend(_) => (StatusCode::BAD_GATEWAY, "BAD_GATEWAY"),
            Self::BackendTimeout => (StatusCode::GATEWAY_TIMEOUT, "GATEWAY_TIMEOUT"),
            Self::NotConfigured(_)
            | Self::Busy
            | Self::SessionChecker(_)
            | Self::NonceStore(_)
            | Self::NonceQuota
            | Self::NoncesLost { .. } => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
        }
    }

    /// The header that HTTP expects with this status.
    pub fn header(&self) -> Option<(HeaderName, String)> {
        match (self, self.status_and_code().0) {
            (Self::Method(allowed), _) => Some((header::ALLOW, (*allowed).into())),
            (Self::NoncesLost { seconds }, _) => Some((header::RETRY_AFTER, seconds.to_string())),
            (Self::NonceQuota, _) => Some((header::RETRY_AFTER, "60".into())),
            (_, StatusCode::SERVICE_UNAVAILABLE) => Some((header::RETRY_AFTER, "1".into())),
            (_, StatusCode::UNAUTHORIZED) => Some((header::WWW_AUTHENTICATE, "SSHSIG".into())),
            _ => None,
        }
    }

    /// The cause, for operators.
    pub fn detail(&self) -> String {
        match self {
            Self::Signature(cause) | Self::NotConfigured(cause) => (*cause).to_owned(),
            Self::Backend(cause) | Self::SessionChecker(cause) | Self::NonceStore(cause) => {
                cause.clone()
            }
            _ => self.to_string(),
        }
    }
}

/// Why an HTTP call failed, without its URL, which may hold a credential.
pub(crate) fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let chain = std::iter::successors(Some(first), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
