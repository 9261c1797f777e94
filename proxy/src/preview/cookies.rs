//! The proxy's cookies, and keeping them apart from the guest's. Cookies are bytes, not text.

use std::time::Duration;

use cookie::{Cookie, SameSite};
use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};

use crate::headers::{split_once, starts_with_ignoring_case};

pub const SESSION: &str = "__Host-boxlite-tunnel-session";
pub const FRAME_SESSION: &str = "__Host-boxlite-frame-session";
pub const WARNING: &str = "__Host-boxlite-warning";
/// Browsers take `__Host-` cookies only over https.
pub const WARNING_OVER_HTTP: &str = "boxlite-preview-page-accepted";

fn is_reserved(cookie: &[u8]) -> bool {
    // A cookie set as `=a=b` has no name, and comes back as `a=b`.
    let start = cookie.iter().position(|byte| *byte != b'=' && !byte.is_ascii_whitespace());
    let name = split_once(&cookie[start.unwrap_or(cookie.len())..], b'=').0.trim_ascii();
    ["__Host-boxlite-", "boxlite-box-auth-"]
        .iter()
        .any(|prefix| starts_with_ignoring_case(name, prefix))
        || ["pkce_verifier", WARNING_OVER_HTTP]
            .iter()
            .any(|whole| name.eq_ignore_ascii_case(whole.as_bytes()))
}

fn pairs(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let pairs = headers.get_all(COOKIE).into_iter().flat_map(|line| {
        let mut rest = line.as_bytes();
        std::iter::from_fn(move || {
            let pair;
            (pair, rest) = (!rest.is_empty()).then(|| split_once(rest, b';'))?;
            Some(pair.trim_ascii())
        })
    });
    pairs.filter(|pair| !pair.is_empty())
}

/// The name and value of each cookie in a request.
pub fn all(headers: &HeaderMap) -> impl Iterator<Item = (&[u8], &[u8])> {
    pairs(headers).map(|pair| split_once(pair, b'='))
}

pub fn find<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    all(headers).find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
}

/// The request's cookies on one line, less the reserved ones.
pub fn for_guest(headers: &HeaderMap) -> Option<HeaderValue> {
    let kept: Vec<_> = pairs(headers).filter(|pair| !is_reserved(pair)).collect();
    (!kept.is_empty()).then(|| HeaderValue::try_from(kept.join(&b"; "[..])).ok())?
}

/// A guest's `Set-Cookie` as the browser may have it: not under a reserved name, and not for
/// the hosts of other boxes.
pub fn from_guest(line: &HeaderValue, host_name: &[u8]) -> Option<HeaderValue> {
    let (cookie, attributes) = split_once(line.as_bytes(), b';');
    if is_reserved(cookie) {
        return None;
    }
    let is_foreign_domain = |attribute: &&[u8]| {
        let (name, value) = split_once(attribute, b'=');
        let domain = value.trim_ascii();
        name.trim_ascii().eq_ignore_ascii_case(b"domain")
            && !domain.strip_prefix(b".").unwrap_or(domain).eq_ignore_ascii_case(host_name)
    };
    let attributes = || attributes.split(|byte| *byte == b';');
    if !attributes().any(|attribute| is_foreign_domain(&attribute)) {
        return Some(line.clone());
    }
    let kept: Vec<_> = std::iter::once(cookie)
        .chain(attributes().filter(|attribute| !is_foreign_domain(attribute)))
        .collect();
    HeaderValue::try_from(kept.join(&b';')).ok()
}

/// In which contexts the browser sends a cookie.
#[derive(Clone, Copy)]
pub enum Reach {
    TopLevel,
    TopLevelOverHttp,
    Everywhere,
    /// In frames too, but only under the site that it was set under.
    Partitioned,
}

/// A `Set-Cookie` value for one of the proxy's own, which are all host-only and `HttpOnly`.
pub fn set(name: &str, value: &str, lifetime: Duration, reach: Reach) -> HeaderValue {
    let (is_secure, same_site) = match reach {
        Reach::TopLevel => (true, SameSite::Lax),
        Reach::TopLevelOverHttp => (false, SameSite::Lax),
        Reach::Everywhere | Reach::Partitioned => (true, SameSite::None),
    };
    let lifetime = cookie::time::Duration::try_from(lifetime).unwrap_or_default();
    let cookie = Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .secure(is_secure)
        .same_site(same_site)
        .partitioned(matches!(reach, Reach::Partitioned))
        .max_age(lifetime)
        .expires(cookie::time::OffsetDateTime::now_utc() + lifetime);
    HeaderValue::try_from(cookie.to_string()).expect("the proxy's cookies are ASCII")
}
