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

    pub fn has_its_key(&self, keyring: &Keyring) -> bool {
        matches!(keyring.fate_of(self.key), KeyFate::Held)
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
        let value =
            self.sign(target, tunnel, keyring, Validity::new(now, site.session_lifetime))?;
        let (name, reach) = if self.is_framed {
            (cookies::FRAME_SESSION, Reach::Partitioned)
        } else {
            (cookies::SESSION, Reach::TopLevel)
        };
        Some(cookies::set(name, &value, site.session_lifetime, reach))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// As the first release signs it. It must keep opening, or an upgrade signs everyone out.
    const RELEASED_COOKIE: &str = "AQJrMQxBYkNkRWYxMjM0NTa4FwJ0MQcBBnVzZXItMYCg8cKxNID9zMSxNEngQptFJS82FSXrf_-BMhjZMCd8ybJ8e2OI8-8AStj6";
    const ISSUED: Moment = Moment(1_800_000_000_000);

    fn ring(before: &Keyring, ids: &[&str]) -> Keyring {
        before.succeeded_by(ids.iter().map(|id| (*id, *id)), ids[0])
    }

    fn open(host: &str, keyring: &Keyring) -> Option<Session> {
        let target = Target::parse(host, false).unwrap().unwrap();
        Session::open(RELEASED_COOKIE.as_bytes(), false, &target, keyring, ISSUED)
    }

    #[test]
    fn a_released_cookie_opens_for_its_own_box_and_port_only() {
        let keyring = ring(&Keyring::default(), &["k2", "k1"]);
        let session = open("3000-AbCdEf123456.test", &keyring).unwrap();
        assert_eq!(session.user.as_deref(), Some("user-1"));
        assert_eq!((&*session.tunnel.id, session.tunnel.generation), ("t1", 7));
        assert_eq!(open("3001-AbCdEf123456.test", &keyring), None);
        assert_eq!(open("3000-abcdef123456.test", &keyring), None);
    }

    #[test]
    fn what_is_signed_for_one_purpose_serves_no_other() {
        let keyring = ring(&Keyring::default(), &["k1"]);
        let verifies = |purpose| keyring.verify(purpose, RELEASED_COOKIE.as_bytes()).is_some();
        assert_eq!(
            [Purpose::Session, Purpose::LoginState, Purpose::Handoff].map(verifies),
            [true, false, false]
        );
    }

    #[test]
    fn streams_outlive_a_rotation_but_not_a_sign_out() {
        let first = ring(&Keyring::default(), &["k1"]);
        let session = open("3000-AbCdEf123456.test", &first).unwrap();
        let expired = ISSUED.plus(Duration::from_hours(2));
        let overlapping = ring(&first, &["k2", "k1"]);
        let retired = ring(&overlapping, &["k2"]);
        assert!(!session.is_disowned(&overlapping, ISSUED));
        assert!(!session.is_disowned(&retired, expired));
        assert!(session.is_disowned(&retired, ISSUED), "a key that is removed early");
        assert!(session.is_disowned(&ring(&retired, &["k3"]), expired), "every key replaced");
    }
}
