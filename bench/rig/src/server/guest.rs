//! The stub runner and guest, on one socket.
//!
//! A peer proxy sends HTTP straight to it. A preview proxy first sends
//! `CONNECT /v1/boxes/{box}/network/tunnel?port=N`, and the same connection then
//! is guest port N: 7 echoes, 9 discards, 19 sends for ever, any other is HTTP.
//!
//! The HTTP guest serves `/1k` and `/1m`, and upgrades `/echo`, `/sink` and
//! `/source` to the same three streams (a WebSocket handshake, without framing).
//! `/upload` takes a body of exactly 1 MiB and answers as `/1k` does.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use httparse::Request;

use super::sleepers::{Sleepers, State};
use crate::wire::{CHUNK, Wire, header};

pub const RUNNER_KEY: &str = "rig-runner-key";
pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * 1024;
pub static PAYLOAD: [u8; CHUNK] = [b'x'; CHUNK];

const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection Established\r\n\r\n";
const UNAUTHORIZED: &[u8] = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n";
const NOT_FOUND: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";
const PORT_CLOSED: &[u8] = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 2\r\n\r\n{}";
const NOT_RUNNING: &[u8] =
    b"HTTP/1.1 409 Conflict\r\nContent-Length: 26\r\n\r\n{\"code\":\"box_not_running\"}";
/// Accepts the sample key of RFC 6455, which the rig's clients always send.
const SWITCHING: &[u8] = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n\
    Upgrade: websocket\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

#[derive(Clone, Copy)]
pub enum Stream {
    Echo,
    Sink,
    Source,
}

impl Stream {
    const ALL: [Self; 3] = [Self::Echo, Self::Sink, Self::Source];

    pub fn port(self) -> u16 {
        match self {
            Self::Echo => 7,
            Self::Sink => 9,
            Self::Source => 19,
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Echo => "/echo",
            Self::Sink => "/sink",
            Self::Source => "/source",
        }
    }

    async fn run(self, wire: &mut Wire) -> io::Result<()> {
        loop {
            match self {
                Self::Echo => wire.echo().await?,
                Self::Sink => wire.skip(CHUNK).await?,
                Self::Source => wire.send(&PAYLOAD).await?,
            }
        }
    }
}

pub struct Guest {
    small: Vec<u8>,
    large: Vec<u8>,
    pub sleepers: Sleepers,
    pub connections: AtomicU64,
    pub requests: AtomicU64,
}

impl Guest {
    pub fn new() -> Self {
        Self {
            small: page(KIB),
            large: page(MIB),
            sleepers: Sleepers::default(),
            connections: AtomicU64::new(0),
            requests: AtomicU64::new(0),
        }
    }

    pub async fn serve(&self, mut wire: Wire) -> io::Result<()> {
        self.connections.fetch_add(1, Relaxed);
        loop {
            let (response, stream) = wire.request(|request| self.answer(request)).await?;
            wire.send(response).await?;
            if let Some(stream) = stream {
                return stream.run(&mut wire).await;
            }
        }
    }

    /// The response, and the stream that the connection becomes after it.
    fn answer(&self, request: &Request) -> (&[u8], Option<Stream>) {
        let path = request.path.unwrap_or_default();
        if request.method == Some("CONNECT") {
            let credential = header(request.headers, "x-boxlite-authorization");
            if credential.and_then(|text| text.strip_prefix("Bearer ")) != Some(RUNNER_KEY) {
                return (UNAUTHORIZED, None);
            }
            let Some((id, port)) = tunnel_target(path) else {
                return (NOT_FOUND, None);
            };
            return match self.sleepers.state(id) {
                State::Stopped => (NOT_RUNNING, None),
                State::Booting => (PORT_CLOSED, None),
                State::Listening => {
                    (ESTABLISHED, Stream::ALL.into_iter().find(|s| s.port() == port))
                }
            };
        }
        self.requests.fetch_add(1, Relaxed);
        match path {
            "/1k" => (&self.small, None),
            "/upload" if header(request.headers, "content-length") == Some("1048576") => {
                (&self.small, None)
            }
            "/1m" => (&self.large, None),
            _ => match Stream::ALL.into_iter().find(|stream| stream.path() == path) {
                Some(stream) => (SWITCHING, Some(stream)),
                None => (NOT_FOUND, None),
            },
        }
    }
}

fn tunnel_target(path: &str) -> Option<(&str, u16)> {
    let (id, port) = path.strip_prefix("/v1/boxes/")?.split_once("/network/tunnel?port=")?;
    Some((id, port.parse().ok()?))
}

fn page(size: usize) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
         Content-Type: text/plain\r\nContent-Length: {size}\r\n\r\n"
    );
    (head + &"x".repeat(size)).into_bytes()
}
