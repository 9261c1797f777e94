//! One value that is fetched on demand, refreshed now and then, and kept through an outage.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

const FRESH_FOR: Duration = Duration::from_mins(5);
const RETRY_WITH_OLD_VALUE: Duration = Duration::from_mins(1);
const RETRY_WITHOUT_VALUE: Duration = Duration::from_millis(500);
/// A person is waiting.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Remembered<K, V>(Mutex<Option<Memory<K, V>>>);

struct Memory<K, V> {
    key: K,
    value: Option<V>,
    until: Instant,
}

impl<K: PartialEq, V: Clone> Remembered<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Concurrent callers share one `fetch`. A value is only ever returned for its own `key`.
    pub async fn get(&self, key: K, fetch: impl Future<Output = Option<V>>) -> Option<V> {
        let mut memory = self.0.lock().await;
        let old = match memory.as_ref().filter(|memory| memory.key == key) {
            Some(memory) if Instant::now() < memory.until => return memory.value.clone(),
            old => old.and_then(|memory| memory.value.clone()),
        };
        let (value, lifetime) = match (tokio::time::timeout(FETCH_TIMEOUT, fetch).await, old) {
            (Ok(Some(new)), _) => (Some(new), FRESH_FOR),
            (_, Some(old)) => (Some(old), RETRY_WITH_OLD_VALUE),
            (_, None) => (None, RETRY_WITHOUT_VALUE),
        };
        memory.insert(Memory { key, value, until: Instant::now() + lifetime }).value.clone()
    }
}
