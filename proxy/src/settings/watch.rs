//! Notices when files change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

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
        let mut watch = Self {
            paths,
            seen: Vec::new(),
        };
        watch.seen = watch.stamps();
        watch
    }

    /// Resolves once the files have changed and then stayed still, so that a write in progress is
    /// not read.
    pub async fn changed(&mut self) {
        let mut previous = self.seen.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = self.stamps();
            if current != self.seen && current == previous {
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
