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
        Self(0).plus(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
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
        Self { issued: now, expires: now.plus(lifetime) }
    }

    pub fn holds(&self, now: Moment) -> bool {
        self.issued <= now.plus(SKEW) && now < self.expires
    }

    pub fn is_in_last_quarter(&self, now: Moment) -> bool {
        self.expires.0.saturating_sub(now.0) <= self.expires.0.saturating_sub(self.issued.0) / 4
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::issued_by_a_clock_too_far_ahead(39_999, false, false)]
    #[case::issued_by_a_clock_a_minute_ahead(40_000, true, false)]
    #[case::before_the_last_quarter(399_999, true, false)]
    #[case::in_the_last_quarter(400_000, true, true)]
    #[case::expired(500_000, false, true)]
    fn validity_over_time(#[case] now: u64, #[case] holds: bool, #[case] is_due: bool) {
        let validity = Validity::new(Moment(100_000), Duration::from_secs(400));
        assert_eq!(validity.holds(Moment(now)), holds);
        assert_eq!(validity.is_in_last_quarter(Moment(now)), is_due);
    }
}
