//! Credentials and bodies, checked as strictly as BoxLite's API checks them.

use std::collections::HashMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;

use super::{Api, Failure};
use crate::{Principal, secret};

/// Whoever the `Authorization` header stands for.
pub(super) enum Caller {
    Proxy,
    Visitor(Principal),
}

impl FromRequestParts<Api> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Failure> {
        let bearer =
            secret::bearer(&parts.headers, "authorization").ok_or(Failure::Unauthorized)?;
        let records = api.platform.records();
        if records.proxy_keys.iter().any(|key| secret::same(key, bearer)) {
            return Ok(Self::Proxy);
        }
        records.bearers.get(bearer).cloned().map(Self::Visitor).ok_or(Failure::Unauthorized)
    }
}

/// Proof that the call carries the proxy's key.
pub(super) struct ProxyKey;

impl FromRequestParts<Api> for ProxyKey {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Failure> {
        match Caller::from_request_parts(parts, api).await? {
            Caller::Proxy => Ok(Self),
            Caller::Visitor(_) => Err(Failure::Unauthorized),
        }
    }
}

/// Proof that the call has no body, not even `null`.
pub(super) struct NoBody;

impl FromRequest<Api> for NoBody {
    type Rejection = Failure;

    async fn from_request(request: Request, api: &Api) -> Result<Self, Failure> {
        match Bytes::from_request(request, api).await {
            Ok(body) if body.is_empty() => Ok(Self),
            _ => Err(Failure::Invalid("this call takes no body".into())),
        }
    }
}

/// A JSON object whose values are all strings.
pub(super) struct Fields(HashMap<String, String>);

impl FromRequest<Api> for Fields {
    type Rejection = Failure;

    async fn from_request(request: Request, api: &Api) -> Result<Self, Failure> {
        match Json::from_request(request, api).await {
            Ok(Json(fields)) => Ok(Self(fields)),
            Err(_) => Err(Failure::Invalid("the body must be a JSON object of strings".into())),
        }
    }
}

impl Fields {
    /// The values of the `allowed` fields, each given by name and greatest length.
    pub fn only<const N: usize>(
        mut self,
        allowed: [(&str, usize); N],
    ) -> Result<[Option<String>; N], Failure> {
        for (name, value) in &self.0 {
            let Some((_, limit)) = allowed.iter().find(|(known, _)| known == name) else {
                return Err(Failure::Invalid(format!("unknown field {name}")));
            };
            if value.chars().count() > *limit {
                return Err(Failure::Invalid(format!("{name} is over {limit} characters")));
            }
        }
        Ok(allowed.map(|(name, _)| self.0.remove(name)))
    }
}
