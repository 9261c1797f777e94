//! What is taken out of and put into messages as they cross between a client and a guest.

use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, HOST, ORIGIN, REFERER, SET_COOKIE, TE, TRANSFER_ENCODING,
    UPGRADE,
};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use super::caller::{Caller, Kind, Origin};
use super::fetch::Initiator;
use super::policy::{Basis, Grant};
use super::{Visit, cookies, query};
use crate::error::Error;
use crate::headers::{
    self, ACCESS_TOKEN, DISABLE_CORS, PLATFORM_AUTHORIZATION, X_FORWARDED_FOR, X_FORWARDED_HOST,
    X_FORWARDED_PORT, X_FORWARDED_PROTO,
};
use crate::settings::{Scheme, Site};

const FORWARDED_HTTP: (HeaderValue, HeaderValue) =
    (HeaderValue::from_static("http"), HeaderValue::from_static("80"));
const FORWARDED_HTTPS: (HeaderValue, HeaderValue) =
    (HeaderValue::from_static("https"), HeaderValue::from_static("443"));

fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// The platform's credentials, and what a guest believes only because the proxy says it.
pub fn is_withheld(name: &str) -> bool {
    let is_listed = |name: &str| {
        matches!(
            name,
            ACCESS_TOKEN
                | PLATFORM_AUTHORIZATION
                | "host"
                | "forwarded"
                | "x-real-ip"
                | "x-forwarded-for"
                | "x-forwarded-host"
                | "x-forwarded-port"
                | "x-forwarded-proto"
        )
    };
    // CGI-style servers read `X_Real_IP` as `X-Real-IP`.
    is_listed(name)
        || (name.starts_with('x') && name.contains('_') && is_listed(&name.replace('_', "-")))
}

/// Any other coding would be left on the body with no header to say so.
pub fn has_plain_framing(headers: &HeaderMap) -> bool {
    let mut codings = headers::items(headers, TRANSFER_ENCODING);
    codings.next().is_none_or(|coding| coding.eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

fn named_in_connection(headers: &HeaderMap) -> Vec<HeaderName> {
    let names = headers::items(headers, CONNECTION)
        .filter(|item| !item.eq_ignore_ascii_case(b"keep-alive"));
    names.filter_map(|name| HeaderName::from_bytes(name).ok()).collect()
}

pub fn guest_uri(visit: &Visit, caller: &Caller) -> Result<Uri, Error> {
    let original = visit
        .head
        .uri
        .path_and_query()
        .cloned()
        .unwrap_or(const { PathAndQuery::from_static("/") });
    if caller.token.is_absent() {
        return Ok(original.into());
    }
    let kept = PathAndQuery::try_from(&*query::without_token(original.as_str()));
    kept.map(Uri::from).map_err(|_| Error::MalformedRequest("The path is not valid."))
}

pub fn guest_headers(visit: &Visit, caller: &Caller, grant: &Grant, site: &Site) -> HeaderMap {
    let sent = &visit.head.headers;
    let mut headers = HeaderMap::with_capacity(sent.len() + 5);
    let port = grant.target().port;
    let localhost =
        site.localhost_ports.contains(&port).then(|| text(&format!("localhost:{port}")));
    headers.insert(HOST, localhost.unwrap_or_else(|| visit.host.value().clone()));

    let (mut has_cookies, mut has_hop_by_hop) = (false, false);
    for (name, value) in sent {
        match name.as_str() {
            "cookie" => has_cookies = true,
            "authorization" if matches!(grant.basis(), Basis::FallbackBearer(_)) => {}
            "referer" if query::has_token(&String::from_utf8_lossy(value.as_bytes())) => {}
            "origin" if caller.origin == Origin::OwnForm => {
                headers.insert(ORIGIN, text(&visit.host.origin(site.scheme)));
            }
            DISABLE_CORS if value == "true" => {}
            other if is_hop_by_hop(other) => has_hop_by_hop = true,
            other if is_withheld(other) => {}
            _ => {
                headers.append(name, value.clone());
            }
        }
    }
    if has_cookies && let Some(cookies) = cookies::for_guest(sent) {
        headers.insert(COOKIE, cookies);
    }
    // Our `no-referrer` silences the preview's own pages, and Jupyter, for one, refuses them for it.
    if caller.fetch.initiator == Initiator::SameOrigin
        && !grant.tunnel().is_public
        && !sent.contains_key(REFERER)
    {
        let root = [site.scheme.as_str(), "://", visit.host.as_str(), "/"].concat();
        headers.extend(HeaderValue::try_from(root).map(|root| (REFERER, root)));
    }
    if has_hop_by_hop {
        for name in named_in_connection(sent).into_iter().filter(|name| name != HOST) {
            headers.remove(name);
        }
        if headers::lists(sent, TE, "trailers") {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if caller.kind == Kind::Upgrade {
            restore_upgrade(&mut headers, sent.get_all(UPGRADE).into_iter().cloned());
        }
    }

    let (proto, default_port) = match site.scheme {
        Scheme::Http => FORWARDED_HTTP,
        Scheme::Https => FORWARDED_HTTPS,
    };
    let stated_port = Some(visit.host.port()).filter(|port| !port.is_empty());
    let stated_port = stated_port.and_then(|port| HeaderValue::from_bytes(port).ok());
    headers.insert(X_FORWARDED_FOR, visit.client.clone());
    headers.insert(X_FORWARDED_HOST, visit.host.value().clone());
    headers.insert(X_FORWARDED_PROTO, proto);
    headers.insert(X_FORWARDED_PORT, stated_port.unwrap_or(default_port));
    headers
}

/// Cleans a guest's response head. `switches` keeps the headers that a 101 needs.
pub fn guest_response(headers: &mut HeaderMap, visit: &Visit, switches: bool) -> Result<(), Error> {
    let mut removed = Vec::new();
    let mut sets_cookies = false;
    for name in headers.keys() {
        if is_hop_by_hop(name.as_str()) {
            removed.push(name.clone());
        }
        sets_cookies |= name == SET_COOKIE;
    }
    if !removed.is_empty() {
        if !has_plain_framing(headers) {
            return Err(Error::GuestFailed);
        }
        // The body was read as chunks, so a length beside them is a second, wrong reading.
        if removed.contains(&TRANSFER_ENCODING) {
            removed.push(CONTENT_LENGTH);
        }
        removed.append(&mut named_in_connection(headers));
        let protocols: Vec<_> = headers.get_all(UPGRADE).into_iter().cloned().collect();
        for name in removed {
            headers.remove(name);
        }
        if switches {
            restore_upgrade(headers, protocols.into_iter());
        }
    }
    if sets_cookies {
        let lines = headers.get_all(SET_COOKIE).into_iter();
        let kept: Vec<_> =
            lines.filter_map(|line| cookies::from_guest(line, visit.host.name())).collect();
        headers.remove(SET_COOKIE);
        headers.extend(kept.into_iter().map(|line| (SET_COOKIE, line)));
    }
    Ok(())
}

fn restore_upgrade(headers: &mut HeaderMap, protocols: impl Iterator<Item = HeaderValue>) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.extend(protocols.map(|protocol| (UPGRADE, protocol)));
}

fn text(validated: &str) -> HeaderValue {
    HeaderValue::from_str(validated).expect("a validated host is a valid header value")
}
