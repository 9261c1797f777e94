//! Limits on slow work.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::Error;

/// Lets a few callers work while more wait in order, and refuses the rest at once.
pub(crate) struct Queue {
    places: Semaphore,
    turns: Arc<Semaphore>,
}

impl Queue {
    pub fn new(working: usize, waiting: usize) -> Self {
        Self { places: Semaphore::new(waiting), turns: Arc::new(Semaphore::new(working)) }
    }

    /// The turn lasts until it is dropped.
    pub async fn turn(&self) -> Result<OwnedSemaphorePermit, Error> {
        let _place = self.places.try_acquire().map_err(|_| Error::Busy)?;
        let turn = self.turns.clone().acquire_owned().await;
        turn.map_err(|_| Error::Busy)
    }
}

/// Runs work that would hold up the runtime, which also serves the proxy's health probes.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
