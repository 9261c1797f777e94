//! Wakes a stopped box: one `ensure-ready` per box and one poll per port, each in a task that
//! outlives the request that began it.
//!
//! A dial's refusal may be older than what the wake has learnt since, so each fact here carries
//! its time, and a request that dialled before it does not act on its own stale refusal.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use opentelemetry::context::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, sleep, sleep_until};

use super::runner::{self, Refusal};
use crate::app::Worker;
use crate::error::Error;
use crate::limits::MAX_WAKE_WAITERS;
use crate::net::socket::Socket;
use crate::preview::host::{BoxId, Target};
use crate::preview::policy::Grant;
use crate::telemetry::metrics::{Hop, METRICS};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Wakes(Mutex<HashMap<BoxId, Arc<Wake>>>);

struct Wake {
    deadline: Instant,
    waiters: Semaphore,
    ports: Mutex<HashMap<u16, Port>>,
    seen_running: OnceLock<Instant>,
    failure: SetOnce<(Error, Instant)>,
}

enum Port {
    Polled(Arc<Poll>),
    Answered(Instant),
}

/// Held by the waiters, so that its connection closes at once if they have all gone.
type Poll = SetOnce<Result<Mutex<Option<Socket>>, Error>>;

pub(super) async fn connect(worker: &'static Worker, grant: &Grant) -> Result<Socket, Error> {
    let target = grant.target();
    let give_up = Instant::now() + worker.app.settings.wake_timeout;
    loop {
        let dialled = Instant::now();
        let refusal = match runner::dial(worker, target).await {
            Ok(socket) => return Ok(socket),
            Err(refusal) => refusal,
        };
        let wake = worker.app.wakes.join(worker, target, refusal, dialled)?;
        if let Some(poll) = wake.poll_of(worker, *target, dialled)? {
            let _place = wake.waiters.try_acquire().map_err(|_| Error::Overloaded)?;
            // A box that keeps stopping must not hold a request for ever.
            let outcome = tokio::time::timeout_at(give_up, poll.wait())
                .await
                .map_err(|_| Error::BoxStarting)?;
            if let Some(socket) = outcome.as_ref().map_err(|error| *error)?.lock().take() {
                return Ok(socket);
            }
        }
    }
}

impl Wakes {
    fn join(
        &'static self,
        worker: &'static Worker,
        target: &Target,
        refusal: Refusal,
        dialled: Instant,
    ) -> Result<Arc<Wake>, Error> {
        let mut wakes = self.0.lock();
        let current = wakes.get(&target.box_id).filter(|wake| wake.is_open_to(dialled));
        let has_stopped_again =
            |wake: &Wake| wake.seen_running.get().is_some_and(|seen| *seen < dialled);
        match (refusal, current) {
            (Refusal::PortClosed, Some(wake)) => Ok(wake.clone()),
            (Refusal::NotRunning, Some(wake)) if !has_stopped_again(wake) => Ok(wake.clone()),
            (Refusal::NotRunning, _) => {
                let wake = Arc::new(Wake {
                    deadline: Instant::now() + worker.app.settings.wake_timeout,
                    waiters: Semaphore::new(MAX_WAKE_WAITERS),
                    ports: Mutex::default(),
                    seen_running: OnceLock::new(),
                    failure: SetOnce::new(),
                });
                wakes.insert(target.box_id, wake.clone());
                tokio::spawn(
                    self.start_box(worker, target.box_id, wake.clone()).with_current_context(),
                );
                Ok(wake)
            }
            (Refusal::PortClosed, None) => {
                METRICS.fail_for(Hop::Guest, target, &"nothing listens on the port");
                Err(refusal.into())
            }
            (Refusal::Broken | Refusal::NoRunner(_), _) => Err(refusal.into()),
        }
    }

    async fn start_box(&self, worker: &Worker, box_id: BoxId, wake: Arc<Wake>) {
        tracing::info!(%box_id, "waking a box");
        if let Err(error) = Box::pin(worker.api.ensure_ready(&box_id)).await {
            wake.fail(error);
        }
        // A refused wake is kept only for the dials that are under way.
        let kept_until = if wake.failure.initialized() {
            Instant::now() + Duration::from_secs(1)
        } else {
            wake.deadline
        };
        sleep_until(kept_until).await;
        let mut wakes = self.0.lock();
        if wakes.get(&box_id).is_some_and(|current| Arc::ptr_eq(current, &wake)) {
            wakes.remove(&box_id);
        }
    }
}

impl Wake {
    fn is_open_to(&self, dialled: Instant) -> bool {
        Instant::now() < self.deadline
            && self.failure.get().is_none_or(|(_, failed)| dialled <= *failed)
    }

    fn fail(&self, error: Error) {
        // The first failure stands.
        let _ = self.failure.set((error, Instant::now()));
    }

    /// The poll to wait for, or `None` if the port has answered since the caller dialled.
    fn poll_of(
        self: &Arc<Self>,
        worker: &'static Worker,
        target: Target,
        dialled: Instant,
    ) -> Result<Option<Arc<Poll>>, Error> {
        let mut ports = self.ports.lock();
        let port = ports.entry(target.port).or_insert_with(|| {
            let poll = Arc::new(Poll::new());
            tokio::spawn(
                self.clone().run_poll(worker, target, poll.clone()).with_current_context(),
            );
            Port::Polled(poll)
        });
        match port {
            Port::Polled(poll) => Ok(Some(poll.clone())),
            Port::Answered(at) if dialled <= *at => Ok(None),
            Port::Answered(_) => Err(Error::PortClosed),
        }
    }

    async fn run_poll(self: Arc<Self>, worker: &'static Worker, target: Target, poll: Arc<Poll>) {
        let started = Instant::now();
        let outcome = tokio::select! {
            biased;
            (error, _) = self.failure.wait() => Err(*error),
            () = sleep_until(self.deadline) => Err(Error::BoxStarting),
            dialled = self.dial_until_answered(worker, &target) => dialled.inspect_err(|error| self.fail(*error)),
        };
        match &outcome {
            Ok(_) => {
                METRICS.observe(Hop::Wake, started.into_std());
                self.ports.lock().insert(target.port, Port::Answered(Instant::now()));
            }
            Err(error) => METRICS.fail_for(Hop::Wake, &target, &error.describe().message),
        }
        let _ = poll.set(outcome.map(|socket| Mutex::new(Some(socket))));
    }

    async fn dial_until_answered(
        &self,
        worker: &'static Worker,
        target: &Target,
    ) -> Result<Socket, Error> {
        loop {
            sleep(POLL_INTERVAL).await;
            let dialled = runner::dial(worker, target).await;
            if matches!(dialled, Ok(_) | Err(Refusal::PortClosed)) {
                self.seen_running.get_or_init(Instant::now);
            }
            match dialled {
                Ok(socket) => return Ok(socket),
                Err(Refusal::NotRunning | Refusal::PortClosed) => {}
                Err(Refusal::Broken)
                    if Box::pin(runner::is_about_to_change(worker, target.box_id)).await => {}
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }
}
