//! Idle links, kept per worker thread.

use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::link::Link;

/// Shorter than any timeout on the request path. While an earlier timer is always pending, tokio
/// can add those without the system call that wakes its driver.
pub const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const MAX_IDLE_SWEEPS: u32 = 180;
/// Below a busy preview's concurrency, its tunnels would be closed and dialled over and over.
const MAX_IDLE_PER_KEY: usize = 1024;

pub struct Pool<K>(Mutex<Shelves<K>>);

struct Shelves<K> {
    by_key: HashMap<K, Vec<Idle>>,
    total: usize,
    capacity: usize,
}

struct Idle {
    link: Box<Link>,
    sweeps: u32,
}

impl<K: Hash + Eq> Pool<K> {
    pub fn new() -> Self {
        Self(Mutex::new(Shelves {
            by_key: HashMap::default(),
            total: 0,
            capacity: MAX_IDLE_PER_KEY,
        }))
    }

    /// The most recently used link that is not known to have closed.
    pub fn take(&self, key: &K) -> Option<Box<Link>> {
        let shelves = &mut *self.0.lock();
        let links = shelves.by_key.get_mut(key)?;
        loop {
            let mut link = links.pop()?.link;
            shelves.total -= 1;
            if link.is_ready() {
                return Some(link);
            }
        }
    }

    /// Keeps a ready link, if there is room.
    pub fn put(&self, key: K, link: Box<Link>) {
        let shelves = &mut *self.0.lock();
        if shelves.total < shelves.capacity {
            let links = shelves.by_key.entry(key).or_default();
            if links.len() < MAX_IDLE_PER_KEY {
                links.push(Idle { link, sweeps: 0 });
                shelves.total += 1;
            }
        }
    }

    /// Closes the links that are dead, 90 s old, or beyond the new `capacity`.
    pub fn sweep(&self, capacity: usize) {
        let shelves = &mut *self.0.lock();
        let mut kept = 0;
        shelves.by_key.retain(|_, links| {
            links.retain_mut(|idle| {
                idle.sweeps += 1;
                // Looking at every link that is in constant use would pause the worker for milliseconds.
                let is_open = idle.sweeps == 1 || idle.link.is_surely_ready();
                let keep = is_open && kept < capacity && idle.sweeps <= MAX_IDLE_SWEEPS;
                kept += usize::from(keep);
                keep
            });
            !links.is_empty()
        });
        shelves.total = kept;
        shelves.capacity = capacity;
    }
}
