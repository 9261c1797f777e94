//! Keeps an outage, or a stranger who provokes failures, from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LINES_PER_WINDOW: u32 = 20;
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Throttle(Mutex<Option<(Instant, u32)>>);

impl Throttle {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn admits(&self) -> bool {
        let mut window = self.0.lock();
        let (began, lines) = window
            .filter(|(began, _)| began.elapsed() < WINDOW)
            .unwrap_or_else(|| (Instant::now(), 0));
        *window = Some((began, lines.saturating_add(1)));
        lines < LINES_PER_WINDOW
    }
}
