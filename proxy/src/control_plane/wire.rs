//! What the control plane is asked and what it answers, and how its statuses are read.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::preview::host::Target;

/// What an access check asks the API to verify.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Claim {
    Nobody,
    Token(Arc<str>),
    User(Arc<str>),
}

impl Claim {
    pub fn body(&self) -> Bytes {
        let (field, value) = match self {
            Self::Nobody => return Bytes::from_static(b"{}"),
            Self::Token(token) => ("token", token),
            Self::User(id) => ("userId", id),
        };
        serde_json::json!({ field: **value }).to_string().into()
    }
}

/// One declaration of a port. Revoking or recreating it raises the generation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tunnel {
    pub id: Arc<str>,
    pub generation: u64,
    pub is_public: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// The tunnel is active, and on a private one the claim holds.
    Open(Tunnel),
    WrongToken,
    /// No active tunnel, inbound off, or a user who is not a member.
    NotFound,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    box_id: Cow<'a, str>,
    port: u16,
    is_public: bool,
    auth_generation: u64,
}

impl Grant<'_> {
    /// `None` if the grant is incomplete or is about something else.
    pub fn tunnel_of(&self, target: &Target) -> Option<Tunnel> {
        let fits = !self.id.is_empty()
            && self.box_id == target.box_id.as_str()
            && self.port == target.port
            && self.auth_generation >= 1;
        fits.then(|| Tunnel {
            id: self.id.as_ref().into(),
            generation: self.auth_generation,
            is_public: self.is_public,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UserSession<'a> {
    #[serde(borrow)]
    pub grant: Grant<'a>,
    pub user_id: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runner {
    pub proxy_url: String,
    pub api_key: String,
}

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
pub struct Handoff {
    pub grant: String,
}

#[derive(Deserialize)]
pub struct Config {
    pub oidc: Option<boxgate_crds::live::Oidc>,
}

/// Whether a status is the API's considered "no", as opposed to a failure to answer.
pub fn is_refusal(status: StatusCode) -> bool {
    status.is_client_error() && !matches!(status.as_u16(), 408 | 429)
}

/// Whether a failed lookup deserves another attempt: a gateway answered, not the API itself.
pub fn is_transient(status: StatusCode, body: &[u8]) -> bool {
    let is_json = || serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    !status.is_success()
        && status != StatusCode::NOT_FOUND
        && (matches!(status.as_u16(), 502 | 504) || !is_json())
}

/// The body is bare text or a JSON string.
pub fn says_enabled(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).trim().trim_matches('"') == "enabled"
}

/// The answers to `ensure-ready` that end a wake. After any other, the box may yet come up.
pub fn wake_refusal(status: StatusCode) -> Option<Error> {
    match status.as_u16() {
        409 => Some(Error::BoxStopped),
        400 | 403 => Some(Error::BoxUnavailable),
        404 => Some(Error::NoSuchBox),
        _ => None,
    }
}
