//! Time, more finely than tokio keeps it.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
};
use tokio::io::{Interest, unix::AsyncFd};

/// The monotonic clock, as a value that two processes can compare.
pub fn now() -> Duration {
    rustix::time::clock_gettime(ClockId::Monotonic)
        .try_into()
        .expect("the monotonic clock is never negative")
}

/// A timerfd. Tokio's timers round up to a millisecond, which would turn 2 ms into 3.
pub struct Timer(AsyncFd<OwnedFd>);

impl Timer {
    #[allow(deprecated, reason = "sound for an OwnedFd, and the replacement is an unsafe fn")]
    pub fn new() -> io::Result<Self> {
        let fd = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK)?;
        AsyncFd::with_interest(fd, Interest::READABLE).map(Self)
    }

    /// A `duration` of zero never ends.
    pub async fn sleep(&self, duration: Duration) -> io::Result<()> {
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: duration.try_into().map_err(io::Error::other)?,
        };
        rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
        self.0.readable().await?.clear_ready();
        Ok(())
    }
}
