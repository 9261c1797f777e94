//! The identity provider: its settings, discovery, and the code flow.

use std::io;
use std::time::{Duration, Instant};

use boxgate_crds::live::Oidc;
use http::HeaderValue;
use http_body_util::{BodyExt, Limited};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient};
use openidconnect::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, JsonWebKeySet, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenUrl,
};
use serde::Deserialize;

use super::remembered::Remembered;
use crate::app::Worker;
use crate::error::Error;
use crate::settings::api_key;
use crate::telemetry::metrics::{Hop, METRICS};

/// Shorter than the wait for discovery as a whole, so that a silent provider is logged.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(4);
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 * 1024;

/// Each setting from `over`, or else from `under`.
pub fn overlay(over: &Oidc, under: &Oidc) -> Oidc {
    let pick =
        |field: fn(&Oidc) -> &Option<String>| field(over).clone().or_else(|| field(under).clone());
    Oidc {
        issuer: pick(|oidc| &oidc.issuer),
        public_issuer: pick(|oidc| &oidc.public_issuer),
        client_id: pick(|oidc| &oidc.client_id),
        client_secret: pick(|oidc| &oidc.client_secret),
        audience: pick(|oidc| &oidc.audience),
    }
}

pub struct Identity {
    http: reqwest::Client,
    api_defaults: Remembered<(), Oidc>,
    discovery: Remembered<(String, Option<String>), Discovery>,
}

/// Only what the code flow needs. No keys: the API vouches for the access token.
#[derive(Clone, Deserialize)]
struct Discovery {
    issuer: IssuerUrl,
    authorization_endpoint: AuthUrl,
    token_endpoint: TokenUrl,
}

pub struct Provider<'a> {
    client: CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
    has_secret: bool,
    audience: Option<String>,
    http: &'a reqwest::Client,
}

impl Identity {
    pub fn new(http: reqwest::Client) -> Self {
        Self { http, api_defaults: Remembered::new(), discovery: Remembered::new() }
    }

    /// The proxy's own settings, completed from the API's `/config`.
    pub async fn settings(&self, worker: &Worker) -> Oidc {
        let own = worker.app.live.load().oidc.clone();
        if own.issuer.is_some() && own.client_id.is_some() && own.audience.is_some() {
            return own;
        }
        let defaults =
            self.api_defaults.get((), async { worker.api.oidc_defaults().await.ok() }).await;
        overlay(&own, &defaults.unwrap_or_default())
    }

    pub async fn provider(
        &self,
        worker: &Worker,
        callback_url: String,
    ) -> Result<Provider<'_>, Error> {
        let settings = self.settings(worker).await;
        let (Some(issuer), Some(client_id)) = (settings.issuer, settings.client_id) else {
            return Err(unavailable(
                &"no issuer or client ID is set, and the API's /config gives none",
            ));
        };
        let key = (issuer.clone(), settings.public_issuer.clone());
        let discover = async {
            self.discover(&issuer, settings.public_issuer.as_deref())
                .await
                .map_err(|error| unavailable(&error))
                .ok()
        };
        let discovery = self.discovery.get(key, discover).await.ok_or(Error::SignInUnavailable)?;
        let mut client =
            CoreClient::new(ClientId::new(client_id), discovery.issuer, JsonWebKeySet::default())
                .set_auth_uri(discovery.authorization_endpoint)
                .set_token_uri(discovery.token_endpoint)
                .set_redirect_uri(
                    RedirectUrl::new(callback_url).map_err(|_| Error::SignInMalformed)?,
                );
        let has_secret = settings.client_secret.is_some();
        if let Some(secret) = settings.client_secret {
            client = client.set_client_secret(ClientSecret::new(secret));
        }
        Ok(Provider { client, has_secret, audience: settings.audience, http: &self.http })
    }

    /// The library's own discovery insists on the issuer's exact spelling, and fetches keys.
    async fn discover(&self, issuer: &str, public_issuer: Option<&str>) -> io::Result<Discovery> {
        let issuer = issuer.trim_end_matches('/');
        let request = http::Request::get(format!("{issuer}/.well-known/openid-configuration"))
            .body(Vec::new());
        let answer =
            call(&self.http, request.map_err(io::Error::other)?, DISCOVERY_TIMEOUT).await?;
        if !answer.status().is_success() {
            return Err(io::Error::other(format!(
                "discovery at {issuer} answered {}",
                answer.status()
            )));
        }
        let mut found: Discovery = serde_json::from_slice(answer.body()).map_err(|_| {
            io::Error::other(format!("discovery at {issuer} lacks the issuer or an endpoint"))
        })?;
        match public_issuer {
            // Browsers reach the provider at its public address, and the proxy at the other.
            Some(public) => {
                if let Some(path) = found.token_endpoint.strip_prefix(public.trim_end_matches('/'))
                {
                    found.token_endpoint =
                        TokenUrl::new(format!("{issuer}{path}")).map_err(io::Error::other)?;
                }
            }
            None if found.issuer.trim_end_matches('/') == issuer => {}
            None => {
                return Err(io::Error::other(format!(
                    "discovery at {issuer} names the issuer {}",
                    *found.issuer
                )));
            }
        }
        Ok(found)
    }
}

impl Provider<'_> {
    pub fn authorization_url(&self, state: String, verifier: String) -> String {
        let mut request = self
            .client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                Nonce::new_random,
            )
            .add_scope(Scope::new("profile".into()))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(
                &PkceCodeVerifier::new(verifier),
            ));
        if let Some(audience) = &self.audience {
            request = request.add_extra_param("audience", audience);
        }
        request.url().0.into()
    }

    /// Trades the code for an access token, returned as an `Authorization` value.
    pub async fn exchange(self, code: String, verifier: String) -> Result<HeaderValue, Error> {
        let http = self.http.clone();
        let send = move |request| token_call(http.clone(), request);
        // Providers differ on where the client's secret goes.
        let styles = [Some(AuthType::BasicAuth), self.has_secret.then_some(AuthType::RequestBody)];
        let mut refusal = String::new();
        for style in styles.into_iter().flatten() {
            let client = self.client.clone().set_auth_type(style);
            let request = client
                .exchange_code(AuthorizationCode::new(code.clone()))
                .set_pkce_verifier(PkceCodeVerifier::new(verifier.clone()));
            refusal = match request.request_async(&send).await {
                Ok(tokens) => {
                    return api_key::bearer(tokens.access_token().secret())
                        .ok_or_else(|| unavailable(&"the access token is not text"));
                }
                Err(RequestTokenError::Request(error)) => return Err(unavailable(&error)),
                // Its description, and an answer that does not parse, might repeat the code or a token.
                Err(RequestTokenError::ServerResponse(answer)) => {
                    answer.error().as_ref().chars().take(32).collect()
                }
                Err(RequestTokenError::Parse(..) | RequestTokenError::Other(_)) => {
                    "an unreadable refusal".into()
                }
            };
        }
        // Any visitor can bring a bad code, but only an operator can mend a bad client.
        if matches!(refusal.as_str(), "invalid_client" | "unauthorized_client") {
            let cause = format!("{refusal}: check OIDC_CLIENT_ID and OIDC_CLIENT_SECRET");
            METRICS.fail(Hop::Idp, &cause);
        } else {
            tracing::info!(refusal, "the identity provider refused a code");
        }
        Err(Error::SignInUnproven)
    }
}

/// Passes on refusals, and of a success only the access token: the library would otherwise reject
/// the whole answer over an ID token that the proxy never uses.
async fn token_call(http: reqwest::Client, request: HttpRequest) -> io::Result<HttpResponse> {
    #[derive(Deserialize)]
    struct Tokens {
        access_token: String,
    }
    let answer = call(&http, request, EXCHANGE_TIMEOUT).await?;
    if answer.status().is_client_error() {
        return Ok(answer);
    }
    let tokens = serde_json::from_slice::<Tokens>(answer.body())
        .ok()
        .filter(|_| answer.status().is_success());
    let tokens = tokens.ok_or_else(|| {
        io::Error::other(format!(
            "the token endpoint answered {} with no access token",
            answer.status()
        ))
    })?;
    let kept = serde_json::json!({ "access_token": tokens.access_token, "token_type": "Bearer" });
    Ok(HttpResponse::new(kept.to_string().into()))
}

async fn call(
    http: &reqwest::Client,
    request: HttpRequest,
    timeout: Duration,
) -> io::Result<HttpResponse> {
    let started = Instant::now();
    let mut request = reqwest::Request::try_from(request).map_err(io::Error::other)?;
    *request.timeout_mut() = Some(timeout);
    let response = http.execute(request).await;
    METRICS.observe(Hop::Idp, started);
    let (head, body) = http::Response::from(response.map_err(io::Error::other)?).into_parts();
    let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(io::Error::other)?;
    Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
}

fn unavailable(cause: &dyn std::fmt::Display) -> Error {
    METRICS.fail(Hop::Idp, cause);
    Error::SignInUnavailable
}
