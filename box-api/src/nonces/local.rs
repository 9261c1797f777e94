//! The store for a single machine: a journal under `STATE_DIR`.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::journal::Journal;
use super::{Claim, DEADLINE, Verdict, now};
use crate::queue::off_thread;

pub(super) struct LocalStore {
    journal: Arc<Mutex<Journal>>,
    /// Why the folder could not be used when it was last tried.
    problem: parking_lot::Mutex<Option<String>>,
}

impl LocalStore {
    pub fn new(folder: PathBuf, capacity: usize) -> Arc<Self> {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let journal = Journal::new(folder, boot.trim().into(), capacity);
        Arc::new(Self {
            journal: Arc::new(Mutex::new(journal)),
            problem: parking_lot::Mutex::default(),
        })
    }

    pub async fn open(self: Arc<Self>) {
        let journal = self.journal.clone().lock_owned().await;
        if let Err(problem) = self.slowly(journal, |journal| journal.load(now())).await {
            tracing::error!("{problem}");
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub async fn claim(&self, claim: Claim) -> Result<Verdict, String> {
        let claiming = async {
            let mut journal = self.journal.clone().lock_owned().await;
            match journal.claim_without_waiting(claim, now()) {
                Some(verdict) => self.note(Ok(verdict)),
                None => self.slowly(journal, move |j| j.claim(claim, now())).await,
            }
        };
        let verdict = tokio::time::timeout(DEADLINE, claiming).await;
        verdict.map_err(|_| "STATE_DIR did not answer in time")?
    }

    async fn slowly<T: Send + 'static>(
        &self,
        mut journal: OwnedMutexGuard<Journal>,
        work: impl FnOnce(&mut Journal) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        self.note(off_thread(move || work(&mut journal)).await)
    }

    fn note<T>(&self, result: io::Result<T>) -> Result<T, String> {
        let result = result.map_err(|error| format!("STATE_DIR cannot hold nonces: {error}"));
        *self.problem.lock() = result.as_ref().err().cloned();
        result
    }
}
