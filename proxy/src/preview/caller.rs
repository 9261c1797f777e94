//! What a request presents: its credentials and where it comes from. Reading them cannot fail,
//! because a public tunnel must ignore even a malformed credential.

use std::sync::Arc;

use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, Version};

use super::fetch::{Destination, Fetch, Initiator};
use super::host::{self, BoxId, Host, Target};
use super::{Visit, cookies, query};
use crate::clock::Moment;
use crate::control_plane::wire::Claim;
use crate::headers::{self, ACCESS_TOKEN, PLATFORM_AUTHORIZATION};
use crate::session::claims::Session;
use crate::session::keyring::Keyring;
use crate::settings::{Scheme, Site};

const MAX_TOKEN_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Http,
    Upgrade,
    Connect,
}

impl Kind {
    pub fn of(request: &Parts) -> Self {
        if request.method == Method::CONNECT {
            return Self::Connect;
        }
        // After an h2c upgrade, further requests would reach the guest without being scrubbed.
        let upgrades = request.version == Version::HTTP_11
            && request.headers.contains_key(UPGRADE)
            && headers::lists(&request.headers, CONNECTION, "upgrade")
            && !headers::lists(&request.headers, UPGRADE, "h2c");
        if upgrades { Self::Upgrade } else { Self::Http }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Presented<T> {
    #[default]
    Absent,
    Once(T),
    Malformed(&'static str),
}

impl<T> Presented<T> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    fn add(&mut self, next: Self) {
        *self = if self.is_absent() {
            next
        } else {
            Self::Malformed("A credential is given more than once.")
        };
    }
}

/// How the `Origin` header relates to the preview.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    Absent,
    Own,
    /// `null`, from a form on the preview's own page under `no-referrer`.
    OwnForm,
    /// The same host under the other scheme.
    OtherScheme,
    /// Another port of the same box.
    SameBox,
    Foreign,
}

impl Origin {
    pub fn of(
        origin: &HeaderValue,
        host: &Host,
        box_id: Option<BoxId>,
        scheme: Scheme,
        fetch: Fetch,
    ) -> Self {
        let Ok(origin) = origin.to_str() else {
            return Self::Foreign;
        };
        let is_same_box = |other: &str| {
            host::base_of(other) == host.base()
                && Target::parse(other, false)
                    .ok()
                    .flatten()
                    .is_some_and(|other| Some(other.box_id) == box_id)
        };
        match origin.split_once("://") {
            None if origin.is_empty() => Self::Absent,
            None if origin == "null" && fetch.initiator == Initiator::SameOrigin => Self::OwnForm,
            Some((theirs, other)) if other == host.as_str() && theirs == scheme.as_str() => {
                Self::Own
            }
            Some(("http" | "https", other)) if other == host.as_str() => Self::OtherScheme,
            Some((theirs, other)) if theirs == scheme.as_str() && is_same_box(other) => {
                Self::SameBox
            }
            _ => Self::Foreign,
        }
    }
}

#[derive(Default)]
pub struct Caller {
    pub kind: Kind,
    pub token: Presented<Arc<str>>,
    pub platform_authorization: Presented<HeaderValue>,
    /// Authentic, unexpired, and for this box and port.
    pub session: Option<Session>,
    /// `Authorization`, if it is a bearer. It may be the app's own.
    pub bearer: Option<HeaderValue>,
    pub origin: Origin,
    pub fetch: Fetch,
    /// In a frame, on a site that allows frames.
    pub is_embedded: bool,
}

impl Caller {
    pub fn of(visit: &Visit, site: &Site, keyring: &Keyring, now: fn() -> Moment) -> Self {
        let head = &visit.head;
        let fetch = Fetch::of(head);
        let allows_frames = site.frame_ancestors.is_some();
        let is_embedded = allows_frames && fetch.destination == Destination::Frame;
        let mut caller = Self { kind: visit.kind, fetch, is_embedded, ..Self::default() };
        let mut has_cookies = false;
        for (name, value) in &head.headers {
            match name.as_str() {
                ACCESS_TOKEN => {
                    caller.token.add(token(Some(&String::from_utf8_lossy(value.as_bytes()))));
                }
                PLATFORM_AUTHORIZATION => {
                    caller.platform_authorization.add(Presented::Once(sensitive(value)));
                }
                "authorization" if is_bearer(value) => caller.bearer = Some(sensitive(value)),
                "origin" if caller.origin != Origin::Absent => caller.origin = Origin::Foreign,
                "origin" => {
                    let box_id = Some(visit.target.box_id);
                    caller.origin = Origin::of(value, &visit.host, box_id, site.scheme, fetch);
                }
                "cookie" => has_cookies = true,
                _ => {}
            }
        }
        for value in head.uri.query().into_iter().flat_map(query::tokens) {
            caller.token.add(token(query::unescape(value).as_deref()));
        }
        if has_cookies {
            let open = |name, is_framed| {
                Session::open(
                    cookies::find(&head.headers, name)?,
                    is_framed,
                    &visit.target,
                    keyring,
                    now(),
                )
            };
            let sessions = [
                open(cookies::SESSION, false),
                allows_frames.then(|| open(cookies::FRAME_SESSION, true)).flatten(),
            ];
            let rank =
                |session: &Session| (session.tunnel.generation, session.is_framed == is_embedded);
            caller.session = sessions.into_iter().flatten().max_by_key(rank);
        }
        caller
    }

    /// What the one access call on the success path should have verified.
    pub fn claim(&self) -> Claim {
        match (&self.token, &self.platform_authorization, &self.session) {
            (Presented::Once(token), ..) => Claim::Token(token.clone()),
            (Presented::Absent, Presented::Absent, Some(Session { user: Some(user), .. })) => {
                Claim::User(user.clone())
            }
            _ => Claim::Nobody,
        }
    }
}

pub fn is_bearer(value: &HeaderValue) -> bool {
    value
        .as_bytes()
        .strip_prefix(b"Bearer ")
        .is_some_and(|credential| !credential.trim_ascii().is_empty())
}

fn sensitive(value: &HeaderValue) -> HeaderValue {
    // A copy, because a slice would keep the request's whole buffer for as long as a tunnel lasts.
    let mut copy = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
    copy.set_sensitive(true);
    copy
}

fn token(unescaped: Option<&str>) -> Presented<Arc<str>> {
    match unescaped {
        None => Presented::Malformed("The access token is badly escaped."),
        Some(token) if token.len() > MAX_TOKEN_BYTES => {
            Presented::Malformed("The access token is too long.")
        }
        Some(token) => Presented::Once(token.into()),
    }
}
