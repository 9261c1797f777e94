//! CORS for guests that do none of their own.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::caller::Origin;
use super::fetch::Fetch;
use super::host::Host;
use crate::headers::DISABLE_CORS;
use crate::settings::Scheme;
use crate::{Response, pages};

const METHODS: &str = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS";

fn applies(request: &Parts, origin: Origin) -> bool {
    matches!(origin, Origin::SameBox | Origin::Foreign)
        && request.method != Method::CONNECT
        && !request.headers.get_all(DISABLE_CORS).iter().any(|off| off == "true")
}

pub fn is_preflight(request: &Parts, origin: Origin) -> bool {
    request.method == Method::OPTIONS
        && applies(request, origin)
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

pub fn allow_origin(response: &mut Response, request: &Parts, origin: Origin) {
    if applies(request, origin)
        && !is_handled(response)
        && let Some(stated) = request.headers.get(ORIGIN)
    {
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, stated.clone());
        headers.append(VARY, HeaderValue::from_static("Origin"));
        // For any other origin, credentials would let a stranger's page read with the app's cookies.
        if origin == Origin::SameBox {
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        } else {
            headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        }
    }
}

/// For an answer that involves no box: `/health`, an unknown route, or a host that cannot be read.
pub fn without_box(mut response: Response, request: &Parts, scheme: Scheme) -> Response {
    let Some(stated) = request.headers.get(ORIGIN) else { return response };
    let host = Host::of(request).unwrap_or_default();
    let origin = Origin::of(stated, &host, None, scheme, Fetch::of(request));
    if is_preflight(request, origin) {
        response = preflight(&request.headers);
    }
    allow_origin(&mut response, request, origin);
    response
}
