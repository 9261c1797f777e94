//! Finds out whether the API takes a changed key, without waiting for traffic.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Method, StatusCode};

use super::ControlPlane;
use crate::settings::api_key::ApiKeys;

/// A route that demands the proxy's key, about a box that does not exist.
const HARMLESS_PATH: &str = "/preview/000000000000/inbound";

impl ControlPlane {
    /// Tries the configured key until the API takes it or the settings move on. The pauses grow,
    /// because the API blocks addresses from which it sees many bad keys.
    pub async fn try_changed_key(&self, keys: Arc<ApiKeys>) {
        let Some(previous) = &keys.previous else {
            return;
        };
        let call = self.transport.call(Method::GET, &[HARMLESS_PATH]);
        let pauses =
            ExponentialBuilder::new().with_max_delay(Duration::from_mins(1)).without_max_times();
        for pause in pauses.build() {
            match self.send(&call, &keys.configured).await.map(|answer| answer.status) {
                Ok(StatusCode::UNAUTHORIZED) => keys.prefer(previous),
                Ok(StatusCode::OK | StatusCode::NOT_FOUND) => return keys.prefer(&keys.configured),
                _ => {}
            }
            tokio::time::sleep(pause).await;
            if !self
                .app
                .live
                .load()
                .api_keys
                .as_ref()
                .is_some_and(|current| Arc::ptr_eq(current, &keys))
            {
                return;
            }
        }
    }
}
