//! Sockets, HTTP client connections and the byte relay. Nothing here knows about boxes.

mod driver;
pub mod endpoint;
pub mod link;
mod link_io;
mod outbox;
pub mod pool;
mod readiness;
pub mod relay;
pub mod socket;
#[cfg(target_os = "linux")]
mod splice;
mod tcp;
