//! Ties a sign-in to the browser that began it, with a secret in a cookie.
//!
//! Each sign-in has a cookie of its own, so that parallel tabs do not overwrite each other's.
//! Past a few, the rest share one, so that abandoned sign-ins cannot fill the browser's jar.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};

use crate::crypto;
use crate::preview::cookies::{self, Reach};

pub const LOGIN_LIFETIME: Duration = Duration::from_mins(5);
const MAX_OWN_COOKIES: usize = 8;

/// On the preview host.
pub const NONCES: LoginCookies = LoginCookies("__Host-boxlite-login");
/// On the base host.
pub const VERIFIERS: LoginCookies = LoginCookies("__Host-boxlite-oidc");

/// Holds the name of the shared cookie, which the others' names begin with.
pub struct LoginCookies(&'static str);

pub struct Secret {
    pub value: String,
    /// What to send the browser: the cookie after `begin`, its removal after `finish`.
    pub set_cookie: Option<HeaderValue>,
}

impl LoginCookies {
    pub fn begin(&self, request: &HeaderMap, login_id: &str) -> Secret {
        let own_name = self.own_name(login_id);
        let prefix = self.own_name("");
        let others: Vec<_> =
            cookies::all(request).filter(|(name, _)| name.starts_with(prefix.as_bytes())).collect();
        let (name, held) = match cookies::find(request, &own_name) {
            // Tabs that start the shared cookie at the same moment must agree on its value.
            None if others.len() >= MAX_OWN_COOKIES => {
                (self.0, cookies::find(request, self.0).or(others.first().map(|(_, value)| *value)))
            }
            held => (own_name.as_str(), held),
        };
        let value =
            held.and_then(well_formed).unwrap_or_else(|| crypto::encode(crypto::random::<32>()));
        Secret {
            set_cookie: Some(cookies::set(name, &value, LOGIN_LIFETIME, Reach::TopLevel)),
            value,
        }
    }

    pub fn finish(&self, request: &HeaderMap, login_id: &str) -> Option<Secret> {
        let own_name = self.own_name(login_id);
        let own = cookies::find(request, &own_name);
        Some(Secret {
            value: well_formed(own.or_else(|| cookies::find(request, self.0))?)?,
            set_cookie: own.map(|_| cookies::set(&own_name, "", Duration::ZERO, Reach::TopLevel)),
        })
    }

    fn own_name(&self, login_id: &str) -> String {
        format!("{}-{login_id}", self.0)
    }
}

fn well_formed(value: &[u8]) -> Option<String> {
    crypto::decode(value).filter(|bytes| bytes.len() == 32).map(crypto::encode)
}
