//! Tells when memory is running out, so that large transfers are cut before the process is killed.
//!
//! A transfer whose receiver is slow fills about a megabyte of buffers. Smaller buffers would slow
//! every transfer, and counting them would cost every request, so the total is watched instead.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::limits::HEAD_TIMEOUT;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// Long enough for the watchdog to look at every connection that has stalled completely.
const SHORTAGE: Duration = HEAD_TIMEOUT.saturating_add(Duration::from_secs(1));
/// Less growth than this is the allocator's noise.
const STEP: u64 = 1 << 20;

static IS_SHORT: AtomicBool = AtomicBool::new(false);

pub fn is_short() -> bool {
    IS_SHORT.load(Ordering::Relaxed)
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
pub async fn watch(limit: u64) {
    // Kept open, because descriptors may run out too.
    let Ok(status) = File::open("/proc/self/status") else {
        return tracing::warn!("memory cannot be measured here, so its limit is not kept");
    };
    // The rest is for what the kernel holds on the process's behalf.
    let threshold = limit / 3 * 2;
    let (mut mark, mut until) = (threshold, Instant::now());
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let resident = resident_bytes(&status).unwrap_or_default();
        if resident >= mark + STEP {
            if !is_short() {
                tracing::warn!(resident, limit, "memory is short: cutting large transfers");
            }
            (mark, until) = (resident, Instant::now() + SHORTAGE);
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
