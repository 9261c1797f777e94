//! Boxgate's data plane. `docs/architecture.md` is the map.

mod app;
mod cache;
mod clock;
mod control_plane;
mod crypto;
pub mod dev;
mod error;
mod guest;
mod headers;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod limits;
mod memory;
mod net;
mod pages;
mod preview;
mod server;
mod session;
pub mod settings;
mod telemetry;
pub mod tls;

use std::process::ExitCode;

pub use server::Proxy;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const USER_AGENT: &str = concat!("boxgate/", env!("CARGO_PKG_VERSION"));

type Response = http::Response<axum::body::Body>;

/// Why the program stops.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("bad configuration:\n  {}", .0.join("\n  "))]
    Config(Vec<String>),
    #[error("{0}")]
    Runtime(String),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Config(_) => ExitCode::from(2),
            Self::Runtime(_) => ExitCode::FAILURE,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Runtime(error.to_string())
    }
}
