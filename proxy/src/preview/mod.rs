//! A request to a preview host moves one way: target, caller, access check, policy, forward.

mod admission;
pub mod caller;
pub mod cookies;
pub mod cors;
pub mod fetch;
mod forward;
mod guest_body;
pub mod host;
pub mod policy;
mod privacy;
pub mod query;
mod scrub;
mod tunnel;
mod upload;
pub mod warning;

use axum::body::Body;
use http::header::SET_COOKIE;
use http::request::Parts;
use http::{HeaderValue, Method};

use self::admission::Refusal;
use self::caller::{Caller, Kind};
use self::fetch::Destination;
use self::host::{Host, Target};
use self::policy::{Basis, Grant};
pub use self::scrub::has_plain_framing;
use crate::app::{App, Worker};
use crate::clock::Moment;
use crate::error::Error;
use crate::guest::Stay;
use crate::server::peer::Exchange;
use crate::session::claims::Holder;
use crate::session::login;
use crate::{Response, pages};

/// One request to a preview host, less its body.
pub struct Visit {
    pub head: Parts,
    pub kind: Kind,
    pub host: Host,
    pub target: Target,
    /// The visitor's address, as `X-Forwarded-For` gives it.
    pub client: HeaderValue,
}

impl Visit {
    pub fn path_and_query(&self) -> &str {
        let whole = self.head.uri.path_and_query().map(http::uri::PathAndQuery::as_str);
        whole.filter(|whole| whole.starts_with('/')).unwrap_or("/")
    }
}

/// Serves one request. Nothing reaches a box without a [`Grant`].
pub async fn serve(
    worker: &'static Worker,
    visit: &Visit,
    body: Body,
    exchange: &Exchange,
) -> Response {
    let app = worker.app;
    let site = &app.settings.site;
    let caller = Caller::of(visit, site, &app.live.load().keyring, Moment::now);
    if warning::is_due(visit, &caller, site) {
        return warning::page(visit, site);
    }

    let is_preflight = cors::is_preflight(&visit.head, caller.origin);
    let (mut response, is_private) = match admission::admit(&worker.api, visit, &caller).await {
        // A preflight carries no credential, and a guest behind a private tunnel hears from nobody without one.
        Ok(grant) if is_preflight && !grant.tunnel().is_public => (Response::default(), true),
        Ok(grant) => {
            let holder = policy::session_to_issue(&grant, &caller, Moment::now);
            let entered = enter(worker, visit, &caller, &grant, body, exchange).await;
            let mut response = entered.unwrap_or_else(|error| pages::error(error, &visit.head));
            if let Some(cookie) = holder.and_then(|holder| session_cookie(app, &grant, &holder)) {
                response.headers_mut().append(SET_COOKIE, cookie);
            }
            (response, !grant.tunnel().is_public)
        }
        Err(refusal) => {
            (Box::pin(refuse(worker, visit, &caller, &refusal)).await, refusal.is_private)
        }
    };

    if is_preflight && !cors::is_handled(&response) {
        response = cors::preflight(&visit.head.headers);
    }
    cors::allow_origin(&mut response, &visit.head, caller.origin);
    if caller.kind == Kind::Connect {
        return response;
    }
    if is_private {
        privacy::mark_private(response.headers_mut(), site);
    } else if !caller.token.is_absent() {
        privacy::mark_token_bearing(&mut response);
    }
    response
}

/// `None` for a session whose key has gone since its request arrived: a new cookie would outlive
/// the sign-out.
fn session_cookie(app: &App, grant: &Grant, holder: &Holder) -> Option<HeaderValue> {
    let keyring = &app.live.load().keyring;
    if matches!(grant.basis(), Basis::Session(session) if !session.has_its_key(keyring)) {
        return None;
    }
    holder.cookie(grant.target(), grant.tunnel(), keyring, &app.settings.site, Moment::now())
}

async fn enter(
    worker: &'static Worker,
    visit: &Visit,
    caller: &Caller,
    grant: &Grant,
    body: Body,
    exchange: &Exchange,
) -> Result<Response, Error> {
    // Moves into the response body or the relay, so that it lasts as long as the traffic.
    let stay = Stay::begin(worker, grant, &visit.client)?;
    match caller.kind {
        Kind::Http => forward::request(stay, visit, caller, body).await,
        Kind::Upgrade => Box::pin(tunnel::upgrade(stay, visit, caller, body, exchange)).await,
        Kind::Connect => Box::pin(tunnel::connect(stay, visit, exchange)).await,
    }
}

async fn refuse(
    worker: &'static Worker,
    visit: &Visit,
    caller: &Caller,
    refusal: &Refusal,
) -> Response {
    // Identity providers do not let themselves be framed.
    let can_sign_in = caller.kind == Kind::Http
        && caller.fetch.is_navigation
        && caller.fetch.destination != Destination::Frame;
    if let (Error::NoCredential, Some(tunnel), true) = (refusal.error, &refusal.tunnel, can_sign_in)
        && let Some(redirect) = login::begin(worker, visit, tunnel).await
    {
        return redirect;
    }
    pages::error(refusal.error, &visit.head)
}

/// Whether the request is for the one path on a preview host that belongs to sign-in.
pub fn ends_sign_in(request: &Parts) -> bool {
    request.method == Method::GET && request.uri.path() == login::FINISH_PATH
}
