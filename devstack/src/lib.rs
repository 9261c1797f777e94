//! A small sandbox platform for local processes, speaking BoxLite's wire.
//!
//! A [`Platform`] holds the records. Three routers serve them: the control plane ([`api`]), the
//! [`runner`] and an OIDC provider ([`sign_in`]). What runs inside a box is a [`Machine`].

pub mod api;
mod command;
mod machine;
mod platform;
pub mod runner;
pub mod sample;
pub mod secret;
mod server;
pub mod sign_in;
mod tickets;

pub use command::CommandBox;
pub use machine::{DialError, LocalServer, Machine, StartError, dial_loopback};
pub use platform::{Oidc, Platform, Principal, Records, Sandbox, Tunnel, preview_host};
pub use server::serve;
