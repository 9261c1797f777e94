//! Decides when a client connection has outstayed its welcome.
//!
//! hyper's header timeout also runs between requests, where connections must live for minutes.
//! This one tells the two apart, and touches no timer for a request that arrives in one piece.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::peer::Traffic;
use crate::app::App;
use crate::limits::{HEAD_TIMEOUT, HUNG_UP_TIMEOUT, IDLE_TIMEOUT, LARGE_TRANSFER_BYTES};
use crate::memory;
use crate::telemetry::metrics::METRICS;

const TICK: Duration = Duration::from_secs(5);
/// A connection that was accepted just before the drain is about to send its request.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);

#[derive(PartialEq)]
pub enum Order {
    CarryOn,
    /// Finish what is being written, then close.
    Close,
    Drop,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Busy or idle.
    Normal,
    /// Waiting for the head that follows this many requests.
    Head(u32),
    HungUp,
    Closing,
}

pub struct Watchdog {
    timer: Pin<Box<Sleep>>,
    is_armed: bool,
    phase: Phase,
    /// Requests and writes as they stood at the last tick.
    seen: (u32, u32),
    idle_for: Duration,
    has_seen_drain: bool,
}

impl Watchdog {
    pub fn new() -> Self {
        let timer = Box::pin(tokio::time::sleep(HEAD_TIMEOUT));
        Self {
            timer,
            is_armed: false,
            phase: Phase::Head(0),
            seen: (0, 0),
            idle_for: Duration::ZERO,
            has_seen_drain: false,
        }
    }

    /// Call after every poll of the connection, from the same task.
    pub fn check(
        &mut self,
        cx: &mut Context<'_>,
        traffic: &Traffic,
        app: &App,
        is_draining: bool,
    ) -> Order {
        if memory::is_short()
            && (traffic.is_write_blocked.get()
                || traffic.bytes.load(Relaxed) > LARGE_TRANSFER_BYTES)
        {
            METRICS.transfers_shed.inc();
            return Order::Drop;
        }
        let requests = traffic.requests.load(Relaxed);
        let is_busy = traffic.is_busy();
        if self.phase != Phase::Closing {
            let awaits_head = !is_busy && (requests == 0 || traffic.has_partial_head.get());
            // GOAWAY lets open streams finish. HTTP/1 is asked to close in its responses instead.
            let is_done = is_draining && (traffic.is_http2.get() || !(is_busy || awaits_head));
            if is_done || (traffic.has_hung_up.get() && !is_busy) {
                return self.close(cx, traffic);
            }
            match self.phase {
                phase if awaits_head && phase != Phase::Head(requests) => {
                    self.enter(Phase::Head(requests), HEAD_TIMEOUT, traffic);
                }
                Phase::Head(_) if !awaits_head => self.phase = Phase::Normal,
                _ => {}
            }
            if self.phase == Phase::Normal
                && traffic.has_hung_up.get()
                && !traffic.is_connecting.get()
            {
                self.enter(Phase::HungUp, HUNG_UP_TIMEOUT, traffic);
            }
            if is_draining && awaits_head && !std::mem::replace(&mut self.has_seen_drain, true) {
                self.enter(Phase::Head(requests), FIRST_REQUEST_GRACE, traffic);
            }
        }
        // The task's waker never changes, so a timer that is armed needs no polling.
        if (self.is_armed && !self.timer.is_elapsed()) || self.timer.as_mut().poll(cx).is_pending()
        {
            self.is_armed = true;
            return Order::CarryOn;
        }
        self.tick(cx, traffic, app)
    }

    fn tick(&mut self, cx: &mut Context<'_>, traffic: &Traffic, app: &App) -> Order {
        let has_moved = self.seen != counts(traffic);
        let is_writing = has_moved || traffic.is_write_blocked.get();
        let period = match self.phase {
            Phase::HungUp if is_writing => HUNG_UP_TIMEOUT,
            Phase::Closing if is_writing || traffic.is_busy() => TICK,
            Phase::Head(_) | Phase::HungUp | Phase::Closing => return Order::Drop,
            Phase::Normal => {
                let is_idle = !traffic.is_busy() && self.seen.0 == counts(traffic).0;
                self.idle_for = if is_idle { self.idle_for + TICK } else { Duration::ZERO };
                // Near the limit, idle connections make room for those with something to say.
                let is_crowded = || app.spare_connections() <= app.settings.max_connections / 16;
                if self.idle_for >= IDLE_TIMEOUT || (is_idle && is_crowded()) {
                    return self.close(cx, traffic);
                }
                TICK
            }
        };
        self.enter(self.phase, period, traffic);
        cx.waker().wake_by_ref();
        Order::CarryOn
    }

    fn close(&mut self, cx: &mut Context<'_>, traffic: &Traffic) -> Order {
        self.enter(Phase::Closing, TICK, traffic);
        cx.waker().wake_by_ref();
        Order::Close
    }

    fn enter(&mut self, phase: Phase, period: Duration, traffic: &Traffic) {
        self.phase = phase;
        self.seen = counts(traffic);
        self.timer.as_mut().reset(Instant::now() + period);
        self.is_armed = false;
    }
}

fn counts(traffic: &Traffic) -> (u32, u32) {
    (traffic.requests.load(Relaxed), traffic.writes.load(Relaxed))
}
