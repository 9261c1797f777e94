//! Notices when files change, and remembers why they could not be used.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Polls, because a file's folder may not exist yet, and the kubelet swaps symlinks above it.
pub struct FileWatch {
    paths: Vec<PathBuf>,
    seen: Vec<Option<Stamp>>,
}

/// Inode, length, and the time of the last change.
type Stamp = (u64, u64, i64, i64);

impl FileWatch {
    /// Make the watch before reading the files, so that no change falls between the two.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let mut watch = Self { paths, seen: Vec::new() };
        watch.seen = watch.stamps();
        watch
    }

    /// Resolves once the files have changed and then stayed still, so that a write in progress is
    /// not read. After a failure it resolves soon in any case: descriptors may only have run out.
    pub async fn changed(&mut self, has_failed: bool) {
        let began = Instant::now();
        let mut previous = self.seen.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = self.stamps();
            let is_due = current != self.seen || (has_failed && began.elapsed() >= RETRY_INTERVAL);
            if is_due && current == previous {
                self.seen = current;
                return;
            }
            previous = current;
        }
    }

    fn stamps(&self) -> Vec<Option<Stamp>> {
        self.paths.iter().map(|path| stamp(path)).collect()
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = std::fs::metadata(path).ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Why the files on disk are not the ones in force.
#[derive(Default)]
pub struct Problem(Mutex<Option<String>>);

impl Problem {
    pub fn get(&self) -> Option<String> {
        self.0.lock().clone()
    }

    /// Logs a problem once, however often a retry meets it.
    pub fn set(&self, problem: Option<String>) {
        let mut current = self.0.lock();
        if let Some(text) = problem.as_ref().filter(|_| problem != *current) {
            tracing::error!("{text}");
        }
        *current = problem;
    }
}
