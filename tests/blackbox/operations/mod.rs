//! What someone on call relies on: reloads, shutdown, TLS, telemetry, limits and faults.

mod deadlines;
mod env_files;
mod faults;
pub mod fixture;
mod limits;
mod live_settings;
mod memory;
mod needs_docker;
mod needs_redis;
mod preamble;
mod rechecks;
mod secrecy;
mod shutdown;
mod smuggling;
mod telemetry;
mod tls;
