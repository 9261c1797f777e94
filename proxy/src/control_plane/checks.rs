//! The two questions that can admit a request. Both are batched, and neither answer is kept.

use http::{HeaderValue, Method, StatusCode};

use super::batch::Question;
use super::wire::{self, Access, Claim, Grant};
use super::{ControlPlane, Fault, unexpected};
use crate::crypto;
use crate::preview::host::{BoxId, Target};

const MAX_GRANT_BYTES: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TunnelCheck {
    pub target: Target,
    pub claim: Claim,
}

impl Question for TunnelCheck {
    type Answer = Access;

    async fn ask(&self, api: &'static ControlPlane) -> Result<Access, Fault> {
        let Target { box_id, port } = &self.target;
        let mut digits = itoa::Buffer::new();
        let path = ["/preview/", box_id.as_str(), "/tunnels/", digits.format(*port), "/access"];
        let mut call = api.transport.call(Method::POST, &path);
        call.body = self.claim.body();
        let answer = api.send_as_proxy(&call).await?;
        match answer.status {
            StatusCode::OK if answer.body.len() <= MAX_GRANT_BYTES => {
                let text = str::from_utf8(&answer.body).unwrap_or_default();
                let grant = serde_json::from_str::<Grant>(text).ok();
                grant.and_then(|grant| grant.tunnel_of(&self.target)).map(Access::Open)
            }
            StatusCode::FORBIDDEN => Some(Access::WrongToken),
            StatusCode::NOT_FOUND => Some(Access::NotFound),
            _ => None,
        }
        .ok_or_else(|| unexpected(&call, &answer))
    }
}

/// Whether a visitor's API key or JWT belongs to the box's organization.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BearerCheck {
    pub box_id: BoxId,
    /// With its `Bearer ` prefix.
    pub authorization: HeaderValue,
    pub visitor: HeaderValue,
}

impl Question for BearerCheck {
    type Answer = bool;

    async fn ask(&self, api: &'static ControlPlane) -> Result<bool, Fault> {
        let bearer = self.authorization.as_bytes().strip_prefix(b"Bearer ").unwrap_or_default();
        let key = format!("{}:{}", self.box_id, hex::encode(crypto::sha256(bearer)));
        let rejected = &api.app.caches.rejected_bearers;
        if rejected.get(&key).await.is_some_and(|valid| !valid.value) {
            return Ok(false);
        }
        let mut call =
            api.transport.call(Method::GET, &["/preview/", self.box_id.as_str(), "/access"]);
        call.visitor = Some(self.visitor.clone());
        let answer = super::with_retries(|| api.send(&call, &self.authorization)).await?;
        if answer.status == StatusCode::OK {
            Ok(true)
        } else if wire::is_refusal(answer.status) {
            rejected.put(&key, false).await;
            Ok(false)
        } else {
            Err(unexpected(&call, &answer))
        }
    }
}
