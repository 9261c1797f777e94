//! What runs inside a box.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::future::BoxFuture;
use tokio::net::TcpStream;

pub trait Machine: Send + Sync {
    /// Connects to a guest port. This never starts the box.
    fn dial(&self, port: u16) -> BoxFuture<'_, Result<TcpStream, DialError>>;

    /// Starts the box unless it is running, and returns once it is.
    fn ensure_ready(&self) -> BoxFuture<'_, Result<(), StartError>> {
        Box::pin(async { Ok(()) })
    }

    /// The proxy says that the box is in use.
    fn record_activity(&self) {}
}

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("the box is not running")]
    NotRunning,
    #[error("the guest port does not answer: {0}")]
    Unreachable(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StartError {
    #[error("auto-resume is off")]
    AutoResumeOff,
    #[error("the organization is suspended")]
    Suspended,
    #[error("the box failed to start")]
    Failed,
    #[error("the box is still starting")]
    TimedOut,
}

/// A server that is already running on this loopback port. Every guest port leads to it.
pub struct LocalServer(pub u16);

impl Machine for LocalServer {
    fn dial(&self, _port: u16) -> BoxFuture<'_, Result<TcpStream, DialError>> {
        Box::pin(async { Ok(dial_loopback(self.0).await?) })
    }
}

/// Tries both families, since servers that bind `localhost` disagree on which one that means.
pub async fn dial_loopback(port: u16) -> io::Result<TcpStream> {
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    TcpStream::connect(&addresses[..]).await
}
