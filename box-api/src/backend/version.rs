//! Telling one version of a file from another without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// File times are coarse, so a file this fresh could change again without its stamp changing.
const SETTLING: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    pub inode: (u64, u64),
    pub size: u64,
    /// Unlike its modification time, a file's change time cannot be set back.
    changed: Duration,
}

/// Settling makes a new version, so whatever was read too early is read again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Version {
    pub stamp: Stamp,
    pub is_settled: bool,
}

impl Version {
    pub fn of(file: &Metadata) -> Self {
        let changed = Duration::from_secs(file.ctime().cast_unsigned())
            + Duration::from_nanos(file.ctime_nsec().cast_unsigned());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            stamp: Stamp { inode: (file.dev(), file.ino()), size: file.len(), changed },
            is_settled: now.abs_diff(changed) > SETTLING,
        }
    }
}
