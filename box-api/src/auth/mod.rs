//! Who is calling.

mod credentials;
pub(crate) mod message;
mod proof;
mod session;
mod verifier;

use crate::error::Error;
pub(crate) use credentials::{CLOCK_WINDOW, Credentials, HEADERS};
pub(crate) use message::Message;
pub(crate) use session::SessionChecker;
pub(crate) use verifier::Verifier;

pub(crate) enum Caller<'a> {
    /// An identity proven by a signature.
    Signer(&'a str),
    /// Someone with a valid `ops_session` cookie.
    Human,
}

pub(crate) fn no_credentials() -> Error {
    Error::Credentials(format!("sign the request: send {}", HEADERS.join(", ")))
}
