//! Counts what is open in each box, and tells the API that the box is in use. One timer per box.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use opentelemetry::context::FutureExt;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::app::Worker;
use crate::error::Error;
use crate::preview::host::BoxId;
use crate::preview::policy::Grant;

/// After the 45 s in which reports are dropped, this makes 50 s between those for an open stream.
const LINGER: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Activity(RwLock<HashMap<BoxId, Arc<Usage>>>);

#[derive(Default)]
struct Usage {
    open: AtomicUsize,
    /// A request has come that no report covers.
    is_touched: AtomicBool,
    on_touch: Notify,
}

/// One open request or tunnel.
pub struct Presence(Arc<Usage>);

impl Clone for Presence {
    fn clone(&self) -> Self {
        self.0.open.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Usage {
    /// Called under the map's lock, so that the timer cannot retire the box meanwhile.
    fn enter(self: &Arc<Self>, limit: usize) -> Result<Presence, Error> {
        let others = self.open.fetch_add(1, Ordering::Relaxed);
        let presence = Presence(self.clone());
        if others >= limit {
            return Err(Error::Overloaded);
        }
        if !self.is_touched() {
            self.is_touched.store(true, Ordering::Relaxed);
            self.on_touch.notify_one();
        }
        Ok(presence)
    }

    fn is_touched(&self) -> bool {
        self.is_touched.load(Ordering::Relaxed)
    }

    fn is_in_use(&self) -> bool {
        self.is_touched() || self.open.load(Ordering::Relaxed) > 0
    }
}

impl Activity {
    pub fn enter(&'static self, worker: &'static Worker, grant: &Grant) -> Result<Presence, Error> {
        let box_id = grant.target().box_id;
        let limit = worker.app.settings.max_connections_per_box;
        if let Some(usage) = self.0.read().get(&box_id) {
            return usage.enter(limit);
        }
        let mut boxes = self.0.write();
        let usage = boxes.entry(box_id).or_insert_with(|| {
            let usage = Arc::<Usage>::default();
            tokio::spawn(self.keep_awake(
                worker,
                box_id,
                usage.clone(),
                opentelemetry::Context::current(),
            ));
            usage
        });
        usage.enter(limit)
    }

    async fn keep_awake(
        &self,
        worker: &Worker,
        box_id: BoxId,
        usage: Arc<Usage>,
        mut trace: opentelemetry::Context,
    ) {
        loop {
            usage.is_touched.store(false, Ordering::Relaxed);
            // Only the first report belongs to a request's trace.
            if let Some(quiet) =
                Box::pin(report(worker, &box_id).with_context(std::mem::take(&mut trace))).await
            {
                sleep(quiet).await;
                usage.is_touched.store(false, Ordering::Relaxed);
            } else {
                sleep(PAUSE_AFTER_FAILURE).await;
            }
            let touched = async {
                while !usage.is_touched() {
                    usage.on_touch.notified().await;
                }
            };
            if timeout(LINGER, touched).await.is_err() {
                let mut boxes = self.0.write();
                if !usage.is_in_use() {
                    boxes.remove(&box_id);
                    return;
                }
            }
        }
    }
}

/// Reports unless some replica just has. Returns for how long no other report is needed.
async fn report(worker: &Worker, box_id: &BoxId) -> Option<Duration> {
    let reported = &worker.app.caches.reported_activity;
    if let Some(entry) = reported.get(box_id.as_str()).await {
        return Some(entry.expires.saturating_duration_since(std::time::Instant::now()));
    }
    worker.api.report_activity(box_id).await.ok()?;
    reported.put(box_id.as_str(), true).await;
    Some(reported.lifetime)
}
