//! Idle links, kept per worker thread.
//!
//! hyper's state for a link is some 25 KiB, which soon leaves the processor's caches. So only a
//! busy key's links stay whole. The rest are parked as bare sockets, and get new state when taken.

use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::link::{Link, Parked};

/// Shorter than any timeout on the request path. While an earlier timer is always pending, tokio
/// can add those without the system call that wakes its driver.
pub const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const MAX_IDLE_SWEEPS: u32 = 180;
/// Below a busy preview's concurrency, its tunnels would be closed and dialled over and over.
const MAX_IDLE_PER_KEY: usize = 1024;
/// A key is busy if it had one of this many links that came back last.
const BUSY_WITHIN: u64 = 64;

pub struct Pool<K>(Mutex<Shelves<K>>);

struct Shelves<K> {
    by_key: HashMap<K, Shelf>,
    total: usize,
    capacity: usize,
    /// How many links have come back.
    returns: u64,
}

#[derive(Default)]
struct Shelf {
    links: Vec<Idle>,
    /// In `returns`.
    busy_until: u64,
}

struct Idle {
    link: Kept,
    sweeps: u32,
}

enum Kept {
    Whole(Link),
    Parked(Parked),
}

impl Kept {
    /// As little as keeps the connection. `None` if it is of no more use.
    fn shrink(link: Link) -> Option<Self> {
        match link {
            Link::Http1(..) => link.park().map(Self::Parked),
            Link::Http2(_) => Some(Self::Whole(link)),
        }
    }
}

impl Idle {
    fn after_sweep(self) -> Option<Self> {
        let link = match self.link {
            // Looking at every link that is in constant use would pause the worker for milliseconds.
            link if self.sweeps == 0 => link,
            _ if self.sweeps >= MAX_IDLE_SWEEPS => return None,
            Kept::Whole(mut link) => link.is_surely_ready().then(|| Kept::shrink(link))??,
            Kept::Parked(mut parked) => parked.is_open().then_some(Kept::Parked(parked))?,
        };
        Some(Self { link, sweeps: self.sweeps + 1 })
    }
}

impl<K: Hash + Eq> Pool<K> {
    pub fn new() -> Self {
        Self(Mutex::new(Shelves {
            by_key: HashMap::default(),
            total: 0,
            capacity: MAX_IDLE_PER_KEY,
            returns: 0,
        }))
    }

    /// The most recently used link that is not known to have closed.
    pub fn take(&self, key: &K) -> Option<Link> {
        let shelves = &mut *self.0.lock();
        let links = &mut shelves.by_key.get_mut(key)?.links;
        loop {
            let kept = links.pop()?.link;
            shelves.total -= 1;
            let mut link = match kept {
                Kept::Whole(link) => link,
                Kept::Parked(parked) => parked.resume(),
            };
            if link.is_ready() {
                return Some(link);
            }
        }
    }

    /// Keeps a ready link, if there is room.
    pub fn put(&self, key: K, link: Link) {
        let shelves = &mut *self.0.lock();
        if shelves.total >= shelves.capacity {
            return;
        }
        let Shelf { links, busy_until } = shelves.by_key.entry(key).or_default();
        shelves.returns += 1;
        let is_busy = shelves.returns <= *busy_until;
        *busy_until = shelves.returns + BUSY_WITHIN;
        let kept = if is_busy { Some(Kept::Whole(link)) } else { Kept::shrink(link) };
        if let Some(link) = kept.filter(|_| links.len() < MAX_IDLE_PER_KEY) {
            links.push(Idle { link, sweeps: 0 });
            shelves.total += 1;
        }
    }

    /// Parks the links that nobody has wanted since the last sweep. Closes those that are dead,
    /// 90 s old, or beyond the new `capacity`.
    pub fn sweep(&self, capacity: usize) {
        let shelves = &mut *self.0.lock();
        let mut kept = 0;
        shelves.by_key.retain(|_, Shelf { links, .. }| {
            let swept = std::mem::take(links).into_iter().filter_map(Idle::after_sweep);
            *links = swept.collect();
            links.truncate(capacity - kept);
            kept += links.len();
            !links.is_empty()
        });
        shelves.total = kept;
        shelves.capacity = capacity;
    }
}
