//! The proxy's key for the API, and the previous one for as long as the API refuses a new one.

use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;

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
}

impl ApiKeys {
    /// The keys after `configured` has been set, where `before` were in force.
    pub fn new(configured: HeaderValue, before: Option<&Self>) -> Self {
        let previous = before
            .map(|keys| keys.in_use().clone())
            .filter(|key| *key != configured);
        Self {
            configured,
            previous,
            uses_previous: AtomicBool::new(false),
        }
    }

    pub fn uses_previous(&self) -> bool {
        self.uses_previous.load(Ordering::Relaxed)
    }

    pub fn in_use(&self) -> &HeaderValue {
        self.previous
            .as_ref()
            .filter(|_| self.uses_previous())
            .unwrap_or(&self.configured)
    }

    /// The key to try after the API has refused `key`.
    pub fn other_than(&self, key: &HeaderValue) -> Option<&HeaderValue> {
        if *key == self.configured {
            self.previous.as_ref()
        } else {
            Some(&self.configured)
        }
    }

    /// Records that the API takes `key`.
    pub fn prefer(&self, key: &HeaderValue) {
        let is_previous = *key != self.configured;
        if self.uses_previous.swap(is_previous, Ordering::Relaxed) != is_previous {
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
