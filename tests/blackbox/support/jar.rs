//! A browser's cookies, by host.

use std::collections::BTreeMap;
use std::sync::Arc;

use cookie::Cookie;
use http::HeaderMap;
use parking_lot::Mutex;

/// Every cookie is host-only and has no path. It goes when the server deletes it, but never by age,
/// so that what a test observes is the proxy's own idea of expiry.
#[derive(Clone, Default)]
pub struct Jar(Arc<Mutex<BTreeMap<String, BTreeMap<String, String>>>>);

impl Jar {
    /// A host's cookies, by name.
    pub fn cookies(&self, host: impl AsRef<str>) -> BTreeMap<String, String> {
        self.0.lock().get(without_port(host.as_ref())).cloned().unwrap_or_default()
    }

    /// The `Cookie` header for a host.
    pub fn header(&self, host: impl AsRef<str>) -> Option<String> {
        let pairs = self.cookies(host).into_iter().map(|(name, value)| format!("{name}={value}"));
        pairs.reduce(|header, pair| format!("{header}; {pair}"))
    }

    pub(super) fn store(&self, host: &str, headers: &HeaderMap) {
        let mut hosts = self.0.lock();
        let cookies = hosts.entry(without_port(host).into()).or_default();
        for cookie in set_cookies(headers) {
            if cookie.max_age().is_some_and(|age| !age.is_positive()) {
                cookies.remove(cookie.name());
            } else {
                cookies.insert(cookie.name().into(), cookie.value().into());
            }
        }
    }
}

pub(super) fn set_cookies(headers: &HeaderMap) -> impl Iterator<Item = Cookie<'static>> {
    let lines = headers.get_all("set-cookie").iter();
    lines.filter_map(|line| {
        Cookie::parse(String::from_utf8_lossy(line.as_bytes()).into_owned()).ok()
    })
}

fn without_port(host: &str) -> &str {
    host.split_once(':').map_or(host, |(name, _)| name)
}
