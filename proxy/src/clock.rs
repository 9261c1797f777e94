//! Wall-clock time, for what replicas sign for each other.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// How far ahead another replica's clock may be.
const SKEW: Duration = Duration::from_mins(1);

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    pub fn now() -> Self {
        Self(0).plus(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(
            self.0
                .saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)),
        )
    }
}

/// The time during which something signed is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Validity {
    issued: Moment,
    pub expires: Moment,
}

impl Validity {
    pub fn new(now: Moment, lifetime: Duration) -> Self {
        Self {
            issued: now,
            expires: now.plus(lifetime),
        }
    }

    pub fn holds(&self, now: Moment) -> bool {
        self.issued <= now.plus(SKEW) && now < self.expires
    }

    pub fn is_in_last_quarter(&self, now: Moment) -> bool {
        self.expires.0.saturating_sub(now.0) <= self.expires.0.saturating_sub(self.issued.0) / 4
    }
}
