//! CORS for guests that do none of their own.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::caller::{Caller, Kind, Origin};
use super::host::Host;
use crate::headers::DISABLE_CORS;
use crate::{Response, pages};

const METHODS: &str = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS";

fn applies(caller: &Caller) -> bool {
    matches!(caller.origin, Origin::SameBox | Origin::Foreign)
        && caller.kind != Kind::Connect
        && !caller.leaves_cors_to_guest
}

pub fn is_preflight(request: &Parts, caller: &Caller) -> bool {
    request.method == Method::OPTIONS
        && applies(caller)
        && request.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

pub fn is_handled(response: &Response) -> bool {
    response.headers().contains_key(ACCESS_CONTROL_ALLOW_ORIGIN)
}

/// Allows whatever was asked for. The request that follows is checked like any other.
pub fn preflight(request: &HeaderMap) -> Response {
    let mut response = pages::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    let asked = request
        .get(ACCESS_CONTROL_REQUEST_METHOD)
        .and_then(|method| Method::from_bytes(method.as_bytes()).ok());
    let unlisted = asked.filter(|method| !METHODS.split(',').any(|listed| method == listed));
    let extended =
        unlisted.and_then(|method| HeaderValue::try_from(format!("{METHODS},{method}")).ok());
    headers.insert(
        ACCESS_CONTROL_ALLOW_METHODS,
        extended.unwrap_or(HeaderValue::from_static(METHODS)),
    );
    for names in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("43200"));
    headers.append(VARY, HeaderValue::from_static("Access-Control-Request-Method"));
    headers.append(VARY, HeaderValue::from_static("Access-Control-Request-Headers"));
    response
}

pub fn allow_origin(response: &mut Response, request: &HeaderMap, caller: &Caller) {
    if applies(caller)
        && !is_handled(response)
        && let Some(origin) = request.get(ORIGIN)
    {
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.append(VARY, HeaderValue::from_static("Origin"));
        // For any other origin, credentials would let a stranger's page read with the app's cookies.
        if caller.origin == Origin::SameBox {
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        } else {
            headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        }
    }
}

/// For an answer that involves no box: `/health`, an unknown route, or a host that cannot be read.
pub fn without_box(mut response: Response, request: &Parts) -> Response {
    let headers = &request.headers;
    let is_own = |origin: &str| {
        let host = origin.split_once("://").map(|(_, host)| host);
        Host::of(request).is_ok_and(|own| host == Some(own.as_str()))
    };
    let origin = match headers.get(ORIGIN).map(HeaderValue::to_str) {
        Some(Ok(origin)) if !origin.is_empty() && !is_own(origin) => Origin::Foreign,
        _ => return response,
    };
    let caller = Caller {
        kind: Kind::of(request),
        origin,
        leaves_cors_to_guest: headers.get(DISABLE_CORS).is_some_and(|off| off == "true"),
        ..Caller::default()
    };
    if is_preflight(request, &caller) {
        response = preflight(headers);
    }
    allow_origin(&mut response, headers, &caller);
    response
}
