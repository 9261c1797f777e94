//! Boxes that have been stopped. Any other box is running.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::clock;

pub enum State {
    Stopped,
    Booting,
    Listening,
}

#[derive(Default)]
pub struct Sleepers(Mutex<HashMap<String, Sleeper>>);

struct Sleeper {
    is_started: bool,
    listens_at: Duration,
}

impl Sleepers {
    /// Stops a box. Once it has been started again, its service listens from `listens_at` on.
    pub fn stop(&self, id: &str, listens_at: Duration) {
        self.lock().insert(id.to_owned(), Sleeper { is_started: false, listens_at });
    }

    pub fn start(&self, id: &str) {
        if let Some(sleeper) = self.lock().get_mut(id) {
            sleeper.is_started = true;
        }
    }

    pub fn state(&self, id: &str) -> State {
        match self.lock().get(id) {
            Some(sleeper) if !sleeper.is_started => State::Stopped,
            Some(sleeper) if clock::now() < sleeper.listens_at => State::Booting,
            _ => State::Listening,
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Sleeper>> {
        self.0.lock().expect("a panic ends the process")
    }
}
