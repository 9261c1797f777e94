//! Browser sessions, and the sign-in that leads to one.

pub mod claims;
pub mod keyring;
pub mod login;
mod login_cookies;
pub mod oidc;
mod remembered;
