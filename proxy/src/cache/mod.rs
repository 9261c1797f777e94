//! Bounded caches whose entries expire at a fixed time, shared through Redis when there is one.
//! None of them holds a grant.

pub mod seal;
pub mod shared;

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::shared::SharedStore;
use crate::control_plane::wire::Runner;
use crate::limits::MAX_CACHE_ENTRIES;
use crate::settings::live::LiveState;

pub struct Caches {
    pub inbound: Cache<bool>,
    pub runners: Cache<Runner>,
    /// Holds `false`. A `true` that someone else wrote means nothing.
    pub rejected_bearers: Cache<bool>,
    /// Only the presence of an entry matters.
    pub reported_activity: Cache<bool>,
}

impl Caches {
    /// Keys and values are BoxLite's, so old and new replicas can share a Redis. The runner
    /// entry is sealed, and has a name of its own.
    pub fn new(store: Option<&'static SharedStore>, live: &'static LiveState) -> Self {
        Self {
            inbound: Cache::new("proxy:box-inbound", 3, store, None),
            runners: Cache::new("proxy:box-runner-info:sealed", 120, store, Some(live)),
            rejected_bearers: Cache::new("proxy:box-auth-key-valid", 120, store, None),
            reported_activity: Cache::new("proxy:box-last-activity-update", 45, store, None),
        }
    }
}

pub struct Cache<V> {
    local: moka::future::Cache<String, Entry<V>>,
    prefix: &'static str,
    pub lifetime: Duration,
    store: Option<&'static SharedStore>,
    /// Where the sealing key is, for values that are secret.
    sealed_by: Option<&'static LiveState>,
}

#[derive(Clone)]
pub struct Entry<V> {
    pub value: V,
    pub expires: Instant,
}

#[derive(Serialize, Deserialize)]
struct Stored<V> {
    value: V,
}

struct FixedExpiry;

impl<V> moka::Expiry<String, Entry<V>> for FixedExpiry {
    fn expire_after_create(&self, _: &String, entry: &Entry<V>, now: Instant) -> Option<Duration> {
        Some(entry.expires.saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        key: &String,
        entry: &Entry<V>,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, entry, now)
    }
}

impl<V: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Cache<V> {
    fn new(
        prefix: &'static str,
        seconds: u64,
        store: Option<&'static SharedStore>,
        sealed_by: Option<&'static LiveState>,
    ) -> Self {
        let local = moka::future::Cache::builder()
            .max_capacity(MAX_CACHE_ENTRIES)
            .expire_after(FixedExpiry)
            .build();
        Self { local, prefix, lifetime: Duration::from_secs(seconds), store, sealed_by }
    }

    pub async fn get(&self, key: &str) -> Option<Entry<V>> {
        if let Some(entry) = self.local.get(key).await {
            return Some(entry);
        }
        let entry = self.read_shared(key).await?;
        self.local.insert(key.to_owned(), entry.clone()).await;
        Some(entry)
    }

    pub async fn put(&self, key: &str, value: V) {
        self.local.insert(key.to_owned(), self.write_shared(key, value)).await;
    }

    /// Callers that miss at the same time share one `load`, and its failure.
    pub async fn get_or_load<E>(
        &self,
        key: &str,
        load: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E>
    where
        E: Copy + Send + Sync + 'static,
    {
        let fill = async {
            match self.read_shared(key).await {
                Some(entry) => Ok(entry),
                None => Ok(self.write_shared(key, load.await?)),
            }
        };
        let entry = self.local.try_get_with_by_ref(key, fill).await;
        entry.map(|entry| entry.value).map_err(|error| *error)
    }

    async fn read_shared(&self, key: &str) -> Option<Entry<V>> {
        let store = self.store?;
        let name = format!("{}:{key}", self.prefix);
        let (mut bytes, left) = Box::pin(store.get(&name)).await?;
        if let Some(live) = self.sealed_by {
            bytes = live.load().seal.as_ref()?.open(&name, &bytes)?;
        }
        let Stored { value } = serde_json::from_slice(&bytes).ok()?;
        Some(Entry { value, expires: Instant::now() + left.min(self.lifetime) })
    }

    fn write_shared(&self, key: &str, value: V) -> Entry<V> {
        if let Some(store) = self.store {
            let name = format!("{}:{key}", self.prefix);
            let bytes = serde_json::to_vec(&Stored { value: &value }).ok().and_then(|json| {
                match self.sealed_by {
                    Some(live) => live.load().seal.as_ref()?.close(&name, json),
                    None => Some(json),
                }
            });
            if let Some(bytes) = bytes {
                store.set(name, bytes, self.lifetime);
            }
        }
        Entry { value, expires: Instant::now() + self.lifetime }
    }
}
