//! What a session cookie says.

use std::sync::Arc;

use http::HeaderValue;
use serde::{Deserialize, Serialize};

use super::keyring::{KeyFate, KeyMark, Keyring, Purpose};
use crate::clock::{Moment, Validity};
use crate::control_plane::wire::Tunnel;
use crate::preview::cookies::{self, Reach};
use crate::preview::host::Target;
use crate::settings::Site;

/// The signed payload. Cookies in browsers depend on the order of these fields.
#[derive(Serialize, Deserialize)]
struct Claims<'a> {
    target: Target,
    tunnel_id: &'a str,
    generation: u64,
    user: Option<&'a str>,
    validity: Validity,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub tunnel: Tunnel,
    /// `None` for a session that a token opened.
    pub user: Option<Arc<str>>,
    pub validity: Validity,
    /// Came in the cookie for frames.
    pub is_framed: bool,
    key: KeyMark,
}

impl Session {
    /// `None` unless the cookie is authentic, unexpired and for `target`.
    pub fn open(
        cookie: &[u8],
        is_framed: bool,
        target: &Target,
        keyring: &Keyring,
        now: Moment,
    ) -> Option<Self> {
        let verified = keyring.verify(Purpose::Session, cookie)?;
        let claims = verified
            .read::<Claims>()
            .filter(|claims| claims.target == *target && claims.validity.holds(now))?;
        Some(Self {
            tunnel: Tunnel {
                id: claims.tunnel_id.into(),
                generation: claims.generation,
                is_public: false,
            },
            user: claims.user.map(Arc::from),
            validity: claims.validity,
            is_framed,
            key: verified.key,
        })
    }

    /// Whether its key was taken away in order to end it. A rotation retires a key only after
    /// all its sessions have expired, and leaves their streams alone.
    pub fn is_disowned(&self, keyring: &Keyring, now: Moment) -> bool {
        match keyring.fate_of(self.key) {
            KeyFate::Held => false,
            KeyFate::Removed => now < self.validity.expires,
            KeyFate::Abandoned => true,
        }
    }
}

/// Whom a new session is for.
#[derive(Debug, PartialEq)]
pub struct Holder {
    pub user: Option<Arc<str>>,
    pub is_framed: bool,
}

impl Holder {
    pub fn sign(
        &self,
        target: &Target,
        tunnel: &Tunnel,
        keyring: &Keyring,
        validity: Validity,
    ) -> Option<String> {
        let claims = Claims {
            target: *target,
            tunnel_id: &tunnel.id,
            generation: tunnel.generation,
            user: self.user.as_deref(),
            validity,
        };
        keyring.sign(Purpose::Session, &claims)
    }

    /// The `Set-Cookie` value.
    pub fn cookie(
        &self,
        target: &Target,
        tunnel: &Tunnel,
        keyring: &Keyring,
        site: &Site,
        now: Moment,
    ) -> Option<HeaderValue> {
        let value = self.sign(
            target,
            tunnel,
            keyring,
            Validity::new(now, site.session_lifetime),
        )?;
        let (name, reach) = if self.is_framed {
            (cookies::FRAME_SESSION, Reach::Partitioned)
        } else {
            (cookies::SESSION, Reach::TopLevel)
        };
        Some(cookies::set(name, &value, site.session_lifetime, reach))
    }
}
