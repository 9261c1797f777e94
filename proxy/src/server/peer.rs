//! One client connection: who is on it, and what is going on in it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use http::{HeaderMap, HeaderValue};
use ipnet::IpNet;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::app::App;
use crate::headers::{self, X_FORWARDED_FOR};

pub struct Peer {
    address: IpAddr,
    forwarded_for: HeaderValue,
    is_over_limit: bool,
    pub traffic: Traffic,
    _slot: TaskTrackerToken,
}

/// Written by the socket and the service, and read by the watchdog, all on one thread.
#[derive(Default)]
pub struct Traffic {
    pub requests: AtomicU32,
    pub open_exchanges: AtomicU32,
    /// Goes up with every attempt to write.
    pub writes: AtomicU32,
    /// Read and written since a request last began on an idle connection.
    pub bytes: AtomicUsize,
    pub is_write_blocked: Flag,
    /// Bytes have come that no request accounts for yet.
    pub has_partial_head: Flag,
    /// The last request had a body, which may not have been read to its end.
    pub may_have_unread_body: Flag,
    pub has_hung_up: Flag,
    pub is_connecting: Flag,
    pub is_http2: Flag,
}

#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }
}

impl Traffic {
    // With one writer, these need no atomic addition.
    pub fn count_request(&self) {
        self.requests.store(self.requests.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn count_write(&self) {
        self.writes.store(self.writes.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn count_bytes(&self, bytes: usize) {
        self.bytes.store(self.bytes.load(Relaxed).saturating_add(bytes), Relaxed);
    }

    pub fn is_busy(&self) -> bool {
        self.open_exchanges.load(Relaxed) > 0
    }
}

impl Peer {
    pub fn new(address: IpAddr, is_over_limit: bool, slot: TaskTrackerToken) -> Arc<Self> {
        Arc::new(Self {
            address,
            forwarded_for: header_value(address),
            is_over_limit,
            traffic: Traffic::default(),
            _slot: slot,
        })
    }

    /// The visitor's address, and the same as a value for `X-Forwarded-For`.
    pub fn client(&self, request: &HeaderMap, trusted: &[IpNet]) -> (IpAddr, HeaderValue) {
        match client_address(self.address, request, trusted) {
            address if address == self.address => (address, self.forwarded_for.clone()),
            address => (address, header_value(address)),
        }
    }
}

pub fn is_trusted(address: IpAddr, trusted: &[IpNet]) -> bool {
    trusted.iter().any(|network| network.contains(&address))
}

/// Walks `X-Forwarded-For` from the right for as long as each speaker is trusted.
fn client_address(peer: IpAddr, request: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let mut client = peer;
    if is_trusted(peer, trusted) {
        for entry in headers::items(request, X_FORWARDED_FOR).rev().map_while(parse_entry) {
            client = entry;
            if !is_trusted(client, trusted) {
                break;
            }
        }
    }
    client
}

fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?;
    let with_port = || entry.parse::<std::net::SocketAddr>().map(|address| address.ip());
    entry.parse().or_else(|_| with_port()).ok().map(|address: IpAddr| address.to_canonical())
}

fn header_value(address: IpAddr) -> HeaderValue {
    HeaderValue::try_from(address.to_string()).expect("an address is valid in a header")
}

/// Keeps a connection busy and counted. A request, its two bodies and its tunnel each hold one.
pub struct Exchange {
    peer: Arc<Peer>,
    pub is_over_limit: bool,
    stream_slot: Option<TaskTrackerToken>,
}

impl Exchange {
    pub fn new(peer: &Arc<Peer>) -> Self {
        peer.traffic.open_exchanges.fetch_add(1, Relaxed);
        Self { peer: peer.clone(), is_over_limit: peer.is_over_limit, stream_slot: None }
    }

    /// An HTTP/2 stream needs a tunnel and buffers of its own, so it counts as a connection.
    pub fn of_stream(peer: &Arc<Peer>, app: &App) -> Self {
        let mut exchange = Self::new(peer);
        exchange.is_over_limit = app.connections.len() >= app.connection_limit();
        exchange.stream_slot = (!exchange.is_over_limit).then(|| app.connections.token());
        exchange
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }
}

impl Clone for Exchange {
    fn clone(&self) -> Self {
        let mut copy = Self::new(&self.peer);
        copy.stream_slot.clone_from(&self.stream_slot);
        copy
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.peer.traffic.open_exchanges.fetch_sub(1, Relaxed);
    }
}
