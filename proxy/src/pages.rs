//! The proxy's own responses: errors as JSON, text or a page, redirects, and the warning page.

use askama::Template;
use axum::body::Body;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY, RETRY_AFTER,
    X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;

use crate::Response;
use crate::error::{Description, Error};
use crate::headers::is_grpc;
use crate::preview::fetch::Fetch;
use crate::telemetry::request_id::{self, RequestId};

const RETRY_SECONDS: u16 = 3;

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    error: &'a Description,
    reload_seconds: Option<u16>,
    start_again: Option<&'a str>,
    request_id: &'a str,
}

#[derive(Template)]
#[template(path = "warning.html")]
pub struct WarningPage<'a> {
    /// Without the token.
    pub shown_url: &'a str,
    pub return_url: &'a str,
    pub accept_path: &'a str,
}

pub fn error(error: Error, request: &Parts) -> Response {
    error_with_way_back(error, request, None)
}

/// A page gets a link to `start_again`.
pub fn error_with_way_back(error: Error, request: &Parts, start_again: Option<&str>) -> Response {
    let is_connect = request.method == Method::CONNECT;
    let mut description = error.describe();
    if is_connect && error == Error::InboundUnknown {
        description.status = StatusCode::BAD_GATEWAY;
    }
    let id = RequestId::of(request);
    let fetch = Fetch::of(request);
    // A form's answer is shown too, and a dead end in JSON would hide the way back.
    let mut response = if fetch.is_navigation || (fetch.loads_page && start_again.is_some()) {
        let reload_seconds = (error == Error::BoxStarting).then_some(RETRY_SECONDS);
        page(&ErrorPage {
            error: &description,
            reload_seconds,
            start_again,
            request_id: id.as_str(),
        })
    } else if is_connect || description.code.is_empty() {
        own("text/plain; charset=utf-8", format!("{}\n", description.message))
    } else {
        let body = serde_json::json!({
            "statusCode": description.status.as_u16(),
            "message": description.message,
            "code": description.code,
            "timestamp": format!("{:.3}", jiff::Timestamp::now()),
            "path": percent_decode_str(request.uri.path()).decode_utf8_lossy(),
            "method": request.method.as_str(),
        });
        own("application/json", body.to_string())
    };
    *response.status_mut() = description.status;
    if is_grpc(&request.headers) {
        tell_grpc_client(response.headers_mut(), &description);
    }
    if error.invites_retry() {
        response.headers_mut().insert(RETRY_AFTER, RETRY_SECONDS.into());
    }
    response.headers_mut().insert(request_id::HEADER, id.into());
    response.extensions_mut().insert(error);
    response
}

/// Otherwise it takes the JSON for a damaged message, and reports an internal error.
fn tell_grpc_client(headers: &mut HeaderMap, error: &Description) {
    let code: u16 = match error.status.as_u16() {
        401 => 16,       // UNAUTHENTICATED
        403 => 7,        // PERMISSION_DENIED
        404 => 5,        // NOT_FOUND
        409 => 9,        // FAILED_PRECONDITION
        502 | 503 => 14, // UNAVAILABLE
        _ => 3,          // INVALID_ARGUMENT
    };
    headers.insert("grpc-status", code.into());
    if let Ok(message) = error.message.parse() {
        headers.insert("grpc-message", message);
    }
}

pub fn page(template: &impl Template) -> Response {
    let html = template.render().expect("the templates hold only text and numbers");
    let mut response = own("text/html; charset=utf-8", html);
    let policy =
        HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
    keep_secret(response)
}

pub fn redirect(status: StatusCode, location: &str) -> Result<Response, Error> {
    let location = HeaderValue::from_bytes(location.as_bytes())
        .map_err(|_| Error::MalformedRequest("The return URL is not valid."))?;
    let mut response = empty(status);
    response.headers_mut().insert(LOCATION, location);
    Ok(keep_secret(response))
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub fn own(content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(Body::from(body));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// For a response whose URL or content may hold a token, a code or a ticket.
pub fn keep_secret(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response
}
