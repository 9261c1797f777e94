//! Browser sign-in, in four steps. Each may land on any replica, because all that they need is
//! signed, in the browser's cookies, or with the API.
//!
//! 1. [`begin`], on the preview host, sets a nonce and sends signed state to the base host.
//! 2. [`authorize`] sends the browser to the identity provider, with PKCE.
//! 3. [`callback`] trades the code for the API's word on the user, and that for a one-time ticket.
//! 4. [`finish`], on the preview host, trades the ticket and the nonce for a session.

use http::header::SET_COOKIE;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};

use super::claims::Holder;
use super::keyring::Purpose;
use super::login_cookies::{LOGIN_LIFETIME, NONCES, Secret, VERIFIERS};
use crate::app::Worker;
use crate::clock::{Moment, Validity};
use crate::control_plane::wire::{Access, Claim, Tunnel};
use crate::error::Error;
use crate::preview::Visit;
use crate::preview::host::{self, Host, Target};
use crate::{Response, crypto, pages};

pub const AUTHORIZE_PATH: &str = "/login";
pub const CALLBACK_PATH: &str = "/callback";
pub const FINISH_PATH: &str = "/__boxlite/auth/callback";
const TICKET_PARAMETER: &str = "boxlite-login-ticket";
const MAX_TICKET_BYTES: usize = 64;
/// With more, the signed handoff would pass the 8,192 characters that the API stores.
const MAX_RETURN_PATH_BYTES: usize = 5000;

#[derive(Serialize, Deserialize)]
struct State {
    id: String,
    target: Target,
    tunnel_id: String,
    generation: u64,
    host: String,
    return_path: String,
    nonce_hash: [u8; 32],
    validity: Validity,
}

#[derive(Serialize, Deserialize)]
struct Handoff {
    state: State,
    user: String,
}

impl State {
    fn is_for(&self, tunnel: &Tunnel) -> bool {
        !tunnel.is_public && *tunnel.id == self.tunnel_id && tunnel.generation == self.generation
    }

    fn url(&self, worker: &Worker, path: &str) -> String {
        host::origin_of(worker.app.settings.site.scheme, &self.host) + path
    }

    /// Unique to this sign-in, even where several share a cookie.
    fn verifier(&self, secret: &Secret) -> String {
        crypto::encode(crypto::sha256([secret.value.as_str(), &self.id].concat()))
    }
}

/// `None` if sign-in is not set up.
pub async fn begin(worker: &'static Worker, visit: &Visit, tunnel: &Tunnel) -> Option<Response> {
    let app = worker.app;
    app.identity.settings(worker).await.client_id?;
    let id = hex::encode(crypto::random::<8>());
    let nonce = NONCES.begin(&visit.head.headers, &id);
    let paths = [visit.path_and_query(), visit.head.uri.path()];
    let state = State {
        id,
        target: visit.target,
        tunnel_id: tunnel.id.to_string(),
        generation: tunnel.generation,
        host: visit.host.as_str().to_owned(),
        return_path: paths
            .into_iter()
            .find(|path| path.len() <= MAX_RETURN_PATH_BYTES)
            .unwrap_or("/")
            .to_owned(),
        nonce_hash: crypto::sha256(&nonce.value),
        validity: Validity::new(Moment::now(), LOGIN_LIFETIME),
    };
    let state = app.live.load().keyring.sign(Purpose::LoginState, &state)?;
    let base = host::origin_of(app.settings.site.scheme, visit.host.base());
    redirect(
        StatusCode::FOUND,
        &format!("{base}{AUTHORIZE_PATH}?state={state}"),
        [nonce.set_cookie],
    )
    .ok()
}

pub async fn authorize(worker: &'static Worker, request: &Parts, host: &Host) -> Response {
    with_state(worker, request, host, async |state, signed| {
        let secret = VERIFIERS.begin(&request.headers, &state.id);
        let provider = worker.app.identity.provider(worker, callback_url(worker, host)).await?;
        let url = provider.authorization_url(signed, state.verifier(&secret));
        redirect(StatusCode::FOUND, &url, [secret.set_cookie])
    })
    .await
}

pub async fn callback(
    worker: &'static Worker,
    request: &Parts,
    host: &Host,
    visitor: HeaderValue,
) -> Response {
    with_state(worker, request, host, async |state, _| {
        let code = parameter(request, "code")
            .filter(|_| parameter(request, "error").is_none())
            .ok_or(Error::SignInDeclined)?;
        let secret = VERIFIERS.finish(&request.headers, &state.id).ok_or(Error::SignInUnproven)?;
        let provider = worker.app.identity.provider(worker, callback_url(worker, host)).await?;
        let authorization = provider.exchange(code, state.verifier(&secret)).await?;
        let vouched = worker.api.user_session(&state.target, &authorization, visitor).await;
        let (_, user) =
            vouched.filter(|(tunnel, _)| state.is_for(tunnel)).ok_or(Error::SignInForbidden)?;

        let finish_url = state.url(worker, FINISH_PATH);
        let handoff =
            worker.app.live.load().keyring.sign(Purpose::Handoff, &Handoff { state, user });
        let ticket = worker.api.issue_handoff(handoff.ok_or(Error::SignInUnavailable)?).await;
        let ticket = ticket.map_err(|_| Error::SignInUnavailable)?;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair(TICKET_PARAMETER, &ticket)
            .finish();
        redirect(StatusCode::FOUND, &format!("{finish_url}?{query}"), [secret.set_cookie])
    })
    .await
}

pub async fn finish(worker: &'static Worker, visit: &Visit) -> Response {
    let (outcome, way_back) = match redeem(worker, visit).await {
        Ok(handoff) => {
            let return_url = handoff.state.url(worker, &handoff.state.return_path);
            (open_session(worker, visit, handoff, &return_url).await, return_url)
        }
        Err(error) => (Err(error), "/".to_owned()),
    };
    outcome.unwrap_or_else(|error| refuse(error, &visit.head, Some(&way_back)))
}

async fn redeem(worker: &Worker, visit: &Visit) -> Result<Handoff, Error> {
    let ticket =
        parameter(&visit.head, TICKET_PARAMETER).filter(|ticket| ticket.len() <= MAX_TICKET_BYTES);
    let signed = worker.api.redeem_handoff(ticket.ok_or(Error::SignInUnproven)?).await;
    let signed = signed.map_err(|fault| fault.or(Error::SignInUnproven))?;
    let verified = signed.and_then(|signed| {
        worker.app.live.load().keyring.verify(Purpose::Handoff, signed.as_bytes())
    });
    let handoff = verified.and_then(|verified| verified.read::<Handoff>());
    handoff.filter(|handoff| handoff.state.host == visit.host.as_str()).ok_or(Error::SignInUnproven)
}

async fn open_session(
    worker: &'static Worker,
    visit: &Visit,
    handoff: Handoff,
    return_url: &str,
) -> Result<Response, Error> {
    let Handoff { state, user } = handoff;
    let nonce = NONCES
        .finish(&visit.head.headers, &state.id)
        .filter(|nonce| crypto::sha256(&nonce.value) == state.nonce_hash);
    let nonce = nonce.ok_or(Error::SignInUnproven)?;
    let access = worker.api.access(visit.target, Claim::User(user.as_str().into())).await;
    let tunnel = match access.map_err(|fault| fault.or(Error::SignInForbidden))? {
        Access::Open(tunnel) if state.is_for(&tunnel) => tunnel,
        _ => return Err(Error::SignInForbidden),
    };
    let app = worker.app;
    let holder = Holder { user: Some(user.into()), is_framed: false };
    let session = holder.cookie(
        &visit.target,
        &tunnel,
        &app.live.load().keyring,
        &app.settings.site,
        Moment::now(),
    );
    redirect(StatusCode::SEE_OTHER, return_url, [session, nonce.set_cookie])
}

/// Runs a step on the base host, if the request's state is authentic and current.
async fn with_state(
    worker: &Worker,
    request: &Parts,
    host: &Host,
    step: impl AsyncFnOnce(State, String) -> Result<Response, Error>,
) -> Response {
    let signed = parameter(request, "state").unwrap_or_default();
    let verified = worker.app.live.load().keyring.verify(Purpose::LoginState, signed.as_bytes());
    // Anyone can have state signed for a host of their own, by sending that Host. Its ticket must
    // not leave this domain.
    let state = verified.and_then(|verified| verified.read::<State>());
    let Some(state) =
        state.filter(|state| host::base_of(&state.host).eq_ignore_ascii_case(host.as_str()))
    else {
        return refuse(Error::SignInMalformed, request, None);
    };
    let way_back = state.url(worker, &state.return_path);
    let outcome = if state.validity.holds(Moment::now()) {
        step(state, signed).await
    } else {
        Err(Error::SignInMalformed)
    };
    outcome.unwrap_or_else(|error| refuse(error, request, Some(&way_back)))
}

fn callback_url(worker: &Worker, host: &Host) -> String {
    host.origin(worker.app.settings.site.scheme) + CALLBACK_PATH
}

fn parameter(request: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri.query()?.as_bytes());
    pairs
        .find(|(found, value)| found == name && !value.is_empty())
        .map(|(_, value)| value.into_owned())
}

fn redirect<const N: usize>(
    status: StatusCode,
    url: &str,
    cookies: [Option<HeaderValue>; N],
) -> Result<Response, Error> {
    let mut response = pages::redirect(status, url)?;
    for cookie in cookies.into_iter().flatten() {
        response.headers_mut().append(SET_COOKIE, cookie);
    }
    Ok(response)
}

fn refuse(error: Error, request: &Parts, way_back: Option<&str>) -> Response {
    pages::keep_secret(pages::error_with_way_back(error, request, way_back))
}
