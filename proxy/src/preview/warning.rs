//! The page that tells a person that a preview is someone else's unchecked code.

use std::time::Duration;

use axum::body::Body;
use http::StatusCode;
use http::header::{SET_COOKIE, USER_AGENT};
use http::request::Parts;
use url::Url;

use super::caller::{Caller, Kind};
use super::cookies::{self, Reach};
use super::fetch::{self, Destination, Fetch, Initiator};
use super::host::Host;
use super::{Visit, query};
use crate::Response;
use crate::error::Error;
use crate::headers::SKIP_WARNING;
use crate::limits::{HEAD_TIMEOUT, MAX_FORM_BYTES};
use crate::pages::{self, WarningPage};
use crate::settings::{Scheme, Site};

pub const ACCEPT_PATH: &str = "/accept-boxlite-preview-warning";
const ACCEPTED_FOR: Duration = Duration::from_hours(24);

fn cookie_name(site: &Site) -> &'static str {
    match site.scheme {
        Scheme::Https => cookies::WARNING,
        Scheme::Http => cookies::WARNING_OVER_HTTP,
    }
}

pub fn is_due(visit: &Visit, caller: &Caller, site: &Site) -> bool {
    let headers = &visit.head.headers;
    site.shows_warning
        && caller.kind == Kind::Http
        && caller.fetch.is_navigation
        && headers.get(USER_AGENT).is_some_and(is_used_by_a_person)
        && headers.get(SKIP_WARNING).is_none_or(|skip| skip != "true")
        && cookies::find(headers, cookie_name(site)) != Some(b"true")
}

fn is_used_by_a_person(agent: &http::HeaderValue) -> bool {
    // Edge, Opera, Brave, Vivaldi and Samsung all name one of the first three too.
    const BROWSERS: [&str; 4] = ["Chrome/", "Firefox/", "Safari/", "Opera/"];
    const PROGRAMS: [&str; 7] =
        ["HeadlessChrome/", "Chromium/", "Electron/", "bot/", "Bot/", "spider", "+http"];
    let names = |part: &&str| fetch::contains(agent, part);
    BROWSERS.iter().any(names) && !PROGRAMS.iter().any(names)
}

pub fn page(visit: &Visit, site: &Site) -> Response {
    let origin = visit.host.origin(site.scheme);
    pages::page(&WarningPage {
        shown_url: &format!("{origin}{}", query::without_token(visit.path_and_query())),
        return_url: &format!("{origin}{}", visit.path_and_query()),
        accept_path: ACCEPT_PATH,
    })
}

pub async fn accept(request: &Parts, body: Body, host: &Host, site: &Site) -> Response {
    let accepted = try_accept(request, body, host, site).await;
    accepted.unwrap_or_else(|error| pages::error_with_way_back(error, request, Some("/")))
}

async fn try_accept(
    request: &Parts,
    body: Body,
    host: &Host,
    site: &Site,
) -> Result<Response, Error> {
    let fetch = Fetch::of(request);
    if fetch.initiator == Initiator::OtherOrigin {
        return Err(Error::MalformedRequest("Another site cannot accept the warning for you."));
    }
    let form = tokio::time::timeout(HEAD_TIMEOUT, axum::body::to_bytes(body, MAX_FORM_BYTES)).await;
    let form = form
        .ok()
        .and_then(Result::ok)
        .ok_or(Error::MalformedRequest("The form is too large or incomplete."))?;
    let fields = form_urlencoded::parse(&form)
        .chain(form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()));
    let asked = fields
        .filter(|(name, value)| name == "redirect" && !value.is_empty())
        .map(|(_, value)| value)
        .next();
    let location = within(&host.origin(site.scheme), asked.as_deref().unwrap_or("/"))
        .ok_or(Error::MalformedRequest("The return URL leaves this preview."))?;

    let reach = match (site.scheme, site.frame_ancestors.is_some()) {
        (Scheme::Https, true) => Reach::Partitioned,
        (Scheme::Http, true) if fetch.destination == Destination::Frame => Reach::Partitioned,
        (Scheme::Https, false) => Reach::Everywhere,
        (Scheme::Http, _) => Reach::TopLevelOverHttp,
    };
    let mut response = pages::redirect(StatusCode::FOUND, &location)?;
    response
        .headers_mut()
        .insert(SET_COOKIE, cookies::set(cookie_name(site), "true", ACCEPTED_FOR, reach));
    Ok(response)
}

/// `url` as it was written, if a browser on `origin` that follows it stays there.
fn within(origin: &str, url: &str) -> Option<String> {
    let base = Url::parse(origin).ok()?;
    let is_rooted = url.starts_with('/')
        || url
            .strip_prefix(origin)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    // A `blob:` URL claims the origin of the URL inside it.
    let stays = |other: &Url| other.scheme() == base.scheme() && other.origin() == base.origin();
    let resolved = base.join(url).ok().filter(stays)?;
    Some(if is_rooted { url.to_owned() } else { resolved.into() })
}
