//! Tells when memory is running out, so that load is shed before the process is killed.
//!
//! A transfer whose receiver is slow fills a megabyte or two of buffers. Smaller buffers would slow
//! every transfer, and counting them would cost every request, so the total is watched instead.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use crate::limits::HEAD_TIMEOUT;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// Long enough for the watchdog to look at every connection that has stalled completely.
const SHORTAGE: Duration = HEAD_TIMEOUT.saturating_add(Duration::from_secs(1));
/// Less growth than this is the allocator's noise.
const STEP: u64 = 1 << 20;
/// There is always room for one connection in this much of the limit.
const AMPLE_BYTES_PER_CONNECTION: u64 = 256 * 1024;

static IS_SHORT: AtomicBool = AtomicBool::new(false);
static AFFORDABLE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Whether large transfers must go.
pub fn is_short() -> bool {
    IS_SHORT.load(Ordering::Relaxed)
}

/// Unlimited, until cutting large transfers has not been enough.
pub fn affordable_connections() -> usize {
    AFFORDABLE.load(Ordering::Relaxed)
}

/// In bytes. A container sees its own cgroup at the root, and a plain process below it.
pub fn cgroup_limit() -> Option<u64> {
    // Version 1 writes "no limit" as a huge number.
    const UNLIMITED: u64 = 1 << 60;
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limit_of = |line: &str| {
        let (root, file, path) = match line.split_once(':')?.1.split_once(':')? {
            ("", path) => ("/sys/fs/cgroup", "memory.max", path),
            ("memory", path) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", path),
            _ => return None,
        };
        let read = |path| fs::read_to_string(format!("{root}{path}/{file}"));
        read(path).or_else(|_| read("")).ok()?.trim().parse().ok()
    };
    let limits = memberships.lines().filter_map(limit_of);
    limits.min().filter(|limit| *limit < UNLIMITED)
}

/// Only growth counts. The allocator keeps freed memory for a while, and reuses it first.
pub async fn watch(limit: u64, connections: &TaskTracker) {
    // Kept open, because descriptors may run out too.
    let Ok(status) = File::open("/proc/self/status") else {
        return tracing::warn!("memory cannot be measured here, so its limit is not kept");
    };
    // The rest is for what the kernel holds on the process's behalf.
    let (threshold, critical) = (limit / 3 * 2, limit / 4 * 3);
    let least = usize::try_from(limit / AMPLE_BYTES_PER_CONNECTION).unwrap_or(usize::MAX);
    let (mut mark, mut until) = (threshold, Instant::now());
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let resident = resident_bytes(&status).unwrap_or_default();
        if resident >= mark + STEP {
            if !is_short() {
                tracing::warn!(resident, limit, "memory is short: cutting large transfers");
            }
            (mark, until) = (resident, Instant::now() + SHORTAGE);
            if resident > critical {
                let fewer = connections.len() / 16 * 15;
                AFFORDABLE.fetch_min(fewer.max(least), Ordering::Relaxed);
            }
        }
        if resident <= critical {
            AFFORDABLE.store(usize::MAX, Ordering::Relaxed);
        }
        mark = resident.clamp(threshold, mark);
        IS_SHORT.store(Instant::now() < until, Ordering::Relaxed);
    }
}

fn resident_bytes(status: &File) -> Option<u64> {
    let mut text = [0; 4096];
    let length = status.read_at(&mut text, 0).ok()?;
    let (_, after) = str::from_utf8(&text[..length]).ok()?.split_once("VmRSS:")?;
    let kibibytes: u64 = after.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
