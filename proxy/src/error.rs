//! Every way in which the proxy refuses or fails a request, and what the client is told.
//!
//! The texts are fixed. Causes are logged where they occur and never reach a visitor.

use http::StatusCode;

use crate::telemetry::metrics::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    MalformedRequest(&'static str),
    HeadersTooLarge,
    NoSuchRoute,
    InboundDisabled,
    InboundUnknown,
    NoSuchTunnel,
    MalformedCredential(&'static str),
    NoCredential,
    BadCredential,
    CrossOrigin,
    Revoked,
    AccessUnknown,
    NoSuchBox,
    BoxStarting,
    BoxStopped,
    BoxUnavailable,
    RunnerUnreachable,
    PortClosed,
    GuestFailed,
    Overloaded,
    SignInMalformed,
    SignInDeclined,
    SignInUnproven,
    SignInForbidden,
    SignInUnavailable,
}

pub struct Description {
    pub status: StatusCode,
    /// Empty for errors that are told in plain text.
    pub code: &'static str,
    /// A page's heading.
    pub title: &'static str,
    /// What happened, for programs and people.
    pub message: &'static str,
    /// What a person can do about it.
    pub advice: &'static str,
}

impl Error {
    #[rustfmt::skip]
    pub fn describe(self) -> Description {
        const DENIED: &str = "TUNNEL_ACCESS_DENIED";
        const CHECK_LINK: &str = "Check that you have the whole link.";
        const LATER: &str = "This is not a fault of your link. Try again in a moment.";
        const START_AGAIN: &str = "Open the preview link to start again. Cookies must be allowed for this site.";
        let (status, code, title, message, advice) = match self {
            Self::MalformedRequest(why) => (400, "BAD_REQUEST", "This request cannot be read", why, CHECK_LINK),
            Self::HeadersTooLarge => (431, "HEADERS_TOO_LARGE", "This request is too large",
                "The request's headers are over the limit.", "Clear this site's cookies, then reload."),
            Self::NoSuchRoute => (404, "NOT_FOUND", "Nothing is here",
                "This address is not a preview.", CHECK_LINK),
            Self::InboundDisabled => (403, "FORBIDDEN", "This box takes no visitors",
                "Inbound access is off for this box, or the box does not exist.", "Ask its owner to turn on inbound access."),
            Self::InboundUnknown => (400, "BAD_REQUEST", "This box could not be looked up",
                "The control plane did not say whether this box takes visitors.", LATER),
            Self::NoSuchTunnel => (404, DENIED, "This preview is not shared",
                "This port has no active tunnel.", "The link may have been revoked. Ask the box's owner for a new one."),
            Self::MalformedCredential(why) => (400, DENIED, "This link is damaged", why, CHECK_LINK),
            Self::NoCredential => (401, DENIED, "This preview is private",
                "A token or a session is needed.", "Open the link with the access token that the box's owner gave you."),
            Self::BadCredential => (401, DENIED, "This link does not open the preview",
                "The credential is wrong, expired or revoked.", "Ask the box's owner for a new link."),
            Self::CrossOrigin => (403, DENIED, "Another site made this request",
                "A session cookie works only from the preview's own pages.", "Open the preview in a tab of its own."),
            Self::Revoked => (403, DENIED, "Your access has ended",
                "Access was revoked while the request was open.", "Ask the box's owner for a new link."),
            Self::AccessUnknown => (502, DENIED, "Access could not be checked",
                "The control plane did not answer the access check.", LATER),
            Self::NoSuchBox => (404, "NOT_FOUND", "This box is gone",
                "The box does not exist or has no runner.", "Ask its owner for a new link."),
            Self::BoxStarting => (503, "BOX_STARTING", "The box is starting",
                "The box, or the service in it, is not up yet.", "This page reloads by itself."),
            Self::BoxStopped => (503, "BOX_STOPPED", "This box is stopped",
                "The box is stopped and auto-resume is off.", "Start the box, or ask its owner to, then reload."),
            Self::BoxUnavailable => (409, "BOX_UNAVAILABLE", "This box cannot start",
                "The box is in a state that cannot resume, or its organization is suspended.", "Ask its owner to look at it."),
            Self::RunnerUnreachable => (502, "BAD_GATEWAY", "The box cannot be reached",
                "The machine that runs this box did not open a tunnel.", LATER),
            Self::PortClosed => (502, "BAD_GATEWAY", "Nothing is listening",
                "The box is running, but nothing answers on this port.", "Start the server in the box on this port, then reload."),
            Self::GuestFailed => (502, "BAD_GATEWAY", "The app did not answer",
                "The server in the box gave no valid HTTP response.", "Look at the server's log, then reload."),
            Self::Overloaded => (503, "OVERLOADED", "Too many connections",
                "The proxy or this box is at its limit.", LATER),
            Self::SignInMalformed => (400, "", "This sign-in cannot continue",
                "The sign-in request has expired or is not valid.", START_AGAIN),
            Self::SignInDeclined => (400, "", "You were not signed in",
                "The identity provider did not complete the sign-in.", START_AGAIN),
            Self::SignInUnproven => (401, "", "This sign-in cannot continue",
                "The sign-in has expired, was already used, or began in another browser.", START_AGAIN),
            Self::SignInForbidden => (403, "", "You have no access to this preview",
                "Your account is not in the box's organization, or the tunnel has changed.",
                "Ask the box's owner for access, or start again with another account."),
            Self::SignInUnavailable => (502, "", "Sign-in is not available",
                "The identity provider or the control plane did not answer.", "Start again in a moment. Links with a token still work."),
        };
        let status = StatusCode::from_u16(status).expect("the table holds valid statuses");
        Description { status, code, title, message, advice }
    }

    /// Whether the same request may well succeed in a few seconds.
    pub fn invites_retry(self) -> bool {
        matches!(self, Self::BoxStarting | Self::Overloaded)
    }

    pub fn outcome(self) -> Outcome {
        match (self, self.describe().status.as_u16()) {
            (Self::Overloaded, _) => Outcome::Overloaded,
            (Self::InboundUnknown, _) | (_, 502) => Outcome::Failed,
            (_, 409 | 503) => Outcome::Unavailable,
            _ => Outcome::Refused,
        }
    }
}
