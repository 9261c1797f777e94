//! Who may enter. One pure function decides for HTTP, WebSocket and CONNECT alike, and only it
//! can make a [`Grant`].

use std::sync::Arc;

use http::HeaderValue;

use super::caller::{self, Caller, Kind, Origin, Presented};
use super::fetch::{Destination, Initiator};
use super::host::Target;
use crate::clock::Moment;
use crate::control_plane::wire::{Access, Claim, Tunnel};
use crate::error::Error;
use crate::session::claims::{Holder, Session};

/// Proof that a request was admitted. Whatever dials, wakes or reports activity demands one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grant {
    target: Target,
    tunnel: Tunnel,
    basis: Basis,
}

/// The credential that a grant rests on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Basis {
    Public,
    Token(Arc<str>),
    Session(Session),
    PlatformBearer(HeaderValue),
    /// From `Authorization`, which the guest must then not see.
    FallbackBearer(HeaderValue),
}

impl Grant {
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn tunnel(&self) -> &Tunnel {
        &self.tunnel
    }

    pub fn basis(&self) -> &Basis {
        &self.basis
    }
}

/// What the control plane has said so far.
pub struct Evidence {
    /// The answer to [`Caller::claim`].
    pub access: Access,
    pub access_for_nobody: Option<Access>,
    pub inbound_enabled: Option<bool>,
    pub bearer_accepted: Option<bool>,
}

impl Evidence {
    pub fn new(access: Access) -> Self {
        Self { access, access_for_nobody: None, inbound_enabled: None, bearer_accepted: None }
    }

    pub fn tunnel(&self) -> Option<&Tunnel> {
        match self.access_for_nobody.as_ref().unwrap_or(&self.access) {
            Access::Open(tunnel) => Some(tunnel),
            Access::WrongToken | Access::NotFound => None,
        }
    }

    pub fn shows_private(&self) -> bool {
        self.access == Access::WrongToken || self.tunnel().is_some_and(|tunnel| !tunnel.is_public)
    }
}

/// A piece of [`Evidence`] without which the policy cannot decide.
#[derive(Debug, PartialEq)]
pub enum Need {
    AccessForNobody,
    Inbound,
    Bearer(HeaderValue),
}

pub enum Stop {
    Refuse(Error),
    Ask(Need),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refuse(error)
    }
}

pub fn decide(target: Target, caller: &Caller, evidence: &Evidence) -> Result<Grant, Stop> {
    let Some(tunnel) = evidence.tunnel() else {
        return Err(without_tunnel(caller, evidence));
    };
    let basis =
        if tunnel.is_public { Basis::Public } else { authenticate(caller, tunnel, evidence)? };
    Ok(Grant { target, tunnel: tunnel.clone(), basis })
}

/// The API says "not found" for a missing tunnel, for inbound being off, and for a removed member.
fn without_tunnel(caller: &Caller, evidence: &Evidence) -> Stop {
    if evidence.access == Access::WrongToken {
        return Error::BadCredential.into();
    }
    if matches!(caller.claim(), Claim::User(_)) && evidence.access_for_nobody.is_none() {
        return Stop::Ask(Need::AccessForNobody);
    }
    match evidence.inbound_enabled {
        None => Stop::Ask(Need::Inbound),
        Some(true) => Error::NoSuchTunnel.into(),
        Some(false) => Error::InboundDisabled.into(),
    }
}

/// The first credential that is present decides. An explicit one that fails never falls back.
fn authenticate(caller: &Caller, tunnel: &Tunnel, evidence: &Evidence) -> Result<Basis, Stop> {
    let accepted = |bearer: &HeaderValue| match evidence.bearer_accepted {
        _ if !caller::is_bearer(bearer) => Err(Error::BadCredential.into()),
        None => Err(Stop::Ask(Need::Bearer(bearer.clone()))),
        Some(false) => Err(Error::BadCredential.into()),
        Some(true) => Ok(bearer.clone()),
    };
    match (&caller.token, &caller.platform_authorization) {
        (Presented::Malformed(why), _) | (_, Presented::Malformed(why)) => {
            Err(Error::MalformedCredential(why).into())
        }
        (Presented::Once(_), Presented::Once(_)) => Err(Error::MalformedCredential(
            "An access token and X-BoxLite-Authorization cannot be combined.",
        )
        .into()),
        (Presented::Absent, Presented::Once(bearer)) => accepted(bearer).map(Basis::PlatformBearer),
        (Presented::Once(token), Presented::Absent) => Ok(Basis::Token(token.clone())),
        (Presented::Absent, Presented::Absent) => {
            let is_removed_member = evidence.access == Access::NotFound;
            match (session_for(caller, tunnel).filter(|_| !is_removed_member), &caller.bearer) {
                (Some(session), _) if may_use_cookie(caller) => Ok(Basis::Session(session.clone())),
                (Some(_), _) => Err(Error::CrossOrigin.into()),
                (None, Some(bearer)) => accepted(bearer).map(Basis::FallbackBearer),
                (None, None) => Err(Error::NoCredential.into()),
            }
        }
    }
}

fn session_for<'a>(caller: &'a Caller, tunnel: &Tunnel) -> Option<&'a Session> {
    caller.session.as_ref().filter(|session| session.tunnel == *tunnel)
}

/// Other boxes are on the same site, so `SameSite` does not keep their pages from sending the cookie.
fn may_use_cookie(caller: &Caller) -> bool {
    let fetch = caller.fetch;
    match caller.origin {
        Origin::Own | Origin::OwnForm => true,
        Origin::OtherScheme | Origin::SameBox | Origin::Foreign => false,
        Origin::Absent => {
            !fetch.has_metadata
                || matches!(fetch.initiator, Initiator::SameOrigin | Initiator::User)
                || (fetch.is_navigation
                    && (fetch.destination == Destination::Document || caller.is_embedded))
        }
    }
}

/// Whom the response should issue or renew a session for.
pub fn session_to_issue(grant: &Grant, caller: &Caller, now: fn() -> Moment) -> Option<Holder> {
    let is_due = |session: &Session| session.validity.is_in_last_quarter(now());
    match &grant.basis {
        _ if caller.kind == Kind::Connect => None,
        Basis::Session(session) if is_due(session) => {
            Some(Holder { user: session.user.clone(), is_framed: session.is_framed })
        }
        Basis::Token(_) => match session_for(caller, &grant.tunnel) {
            Some(held) if held.user.is_none() && (held.is_framed || !caller.is_embedded) => {
                is_due(held).then_some(Holder { user: None, is_framed: held.is_framed })
            }
            _ => Some(Holder { user: None, is_framed: caller.is_embedded }),
        },
        Basis::Public | Basis::Session(_) | Basis::PlatformBearer(_) | Basis::FallbackBearer(_) => {
            None
        }
    }
}
