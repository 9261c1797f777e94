//! Keeps private responses and token URLs out of caches, referrers and strangers' frames.

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_FRAME_OPTIONS};
use http::{HeaderMap, HeaderValue};

use crate::Response;
use crate::error::Error;
use crate::settings::Site;

const NO_STORE: HeaderValue = HeaderValue::from_static("private, no-store");
const NO_REFERRER: HeaderValue = HeaderValue::from_static("no-referrer");

/// A CDN obeys these in preference to `Cache-Control`.
fn instructs_cdn(name: &str) -> bool {
    name.ends_with("-cache-control")
        || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
}

pub fn mark_private(headers: &mut HeaderMap, site: &Site) {
    remove_cdn_headers(headers);
    headers.insert(CACHE_CONTROL, NO_STORE);
    headers.insert(REFERRER_POLICY, NO_REFERRER);
    // Browsers ignore `X-Frame-Options` beside `frame-ancestors`, which would undo the guest's choice.
    if let Some(policy) = &site.frame_ancestors
        && !headers.contains_key(X_FRAME_OPTIONS)
    {
        headers.append(CONTENT_SECURITY_POLICY, policy.clone());
    }
}

/// For a request that carried a token to a tunnel that is not private. The guest's own values stay.
pub fn mark_token_bearing(response: &mut Response) {
    let is_own_error = response.extensions().get::<Error>().is_some();
    let headers = response.headers_mut();
    if is_own_error {
        headers.remove(CACHE_CONTROL);
        headers.remove(REFERRER_POLICY);
    }
    remove_cdn_headers(headers);
    headers.append(CACHE_CONTROL, NO_STORE);
    headers.append(REFERRER_POLICY, NO_REFERRER);
}

fn remove_cdn_headers(headers: &mut HeaderMap) {
    let names: Vec<_> =
        headers.keys().filter(|name| instructs_cdn(name.as_str())).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}
