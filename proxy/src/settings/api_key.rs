//! The proxy's key for the API, and the previous one for as long as the API refuses a new one.

use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;
use tokio::sync::Notify;

/// The `Authorization` value for a key, if the key can stand in a header.
pub fn bearer(key: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub struct ApiKeys {
    pub configured: HeaderValue,
    pub previous: Option<HeaderValue>,
    uses_previous: AtomicBool,
    /// The API has accepted or refused the configured key.
    is_tried: AtomicBool,
    /// Told when the key in use changes.
    pub switched: Notify,
}

impl ApiKeys {
    /// The keys after `configured` has been set, where `before` were in force.
    pub fn new(configured: HeaderValue, before: Option<&Self>) -> Self {
        let previous = before
            .map(|keys| match &keys.previous {
                Some(previous) if !keys.is_tried.load(Ordering::Relaxed) => previous.clone(),
                _ => keys.in_use().clone(),
            })
            .filter(|key| *key != configured);
        Self {
            configured,
            previous,
            uses_previous: AtomicBool::new(false),
            is_tried: AtomicBool::new(false),
            switched: Notify::new(),
        }
    }

    pub fn uses_previous(&self) -> bool {
        self.uses_previous.load(Ordering::Relaxed)
    }

    pub fn in_use(&self) -> &HeaderValue {
        self.previous.as_ref().filter(|_| self.uses_previous()).unwrap_or(&self.configured)
    }

    /// The key in use, without its `Bearer`.
    pub fn secret(&self) -> &str {
        let header = str::from_utf8(self.in_use().as_bytes());
        &header.expect("it was made from text")["Bearer ".len()..]
    }

    /// The key to try after the API has refused `key`.
    pub fn other_than(&self, key: &HeaderValue) -> Option<&HeaderValue> {
        if *key == self.configured { self.previous.as_ref() } else { Some(&self.configured) }
    }

    /// Records that the API takes `key`.
    pub fn prefer(&self, key: &HeaderValue) {
        self.is_tried.store(true, Ordering::Relaxed);
        let is_previous = *key != self.configured;
        if self.uses_previous.swap(is_previous, Ordering::Relaxed) != is_previous {
            self.switched.notify_one();
            if is_previous {
                tracing::error!(
                    "the API refuses the changed API key; the previous key stays in use"
                );
            } else {
                tracing::info!("the API now accepts the changed API key");
            }
        }
    }
}
