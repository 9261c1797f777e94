//! The Redis behind the caches. It is used only while it answers promptly.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult};
use tokio::time::timeout;

use crate::telemetry::metrics::{Hop, METRICS};

/// The most that Redis can add to a request, once: it is then left out until it is quick again.
const PATIENCE: Duration = Duration::from_millis(30);
const PING_INTERVAL: Duration = Duration::from_millis(500);
const RECONNECT_AFTER: Duration = Duration::from_secs(2);

pub struct SharedStore {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    is_prompt: AtomicBool,
    /// Why it is left out, so that a long outage is logged once.
    last_cause: Mutex<String>,
}

impl SharedStore {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            connection: Mutex::default(),
            is_prompt: AtomicBool::new(false),
            last_cause: Mutex::default(),
        }
    }

    /// The value, and how long it has left.
    pub async fn get(&self, key: &str) -> Option<(Vec<u8>, Duration)> {
        let mut connection = self.prompt_connection()?;
        let started = Instant::now();
        let mut read = redis::pipe();
        let read = read.get(key).pttl(key).query_async::<(Option<Vec<u8>>, i64)>(&mut connection);
        match timeout(PATIENCE, read).await {
            Ok(Ok((value, millis))) => {
                METRICS.observe(Hop::Redis, started);
                return Some((value?, Duration::from_millis(millis.try_into().ok()?)));
            }
            Ok(Err(error)) => self.leave_out(&error),
            Err(late) => self.leave_out(&late),
        }
        None
    }

    /// Writes in the background, so a slow Redis is written to as well.
    pub fn set(&'static self, key: String, value: Vec<u8>, lifetime: Duration) {
        let Some(mut connection) = self.connection.lock().clone() else {
            return;
        };
        tokio::spawn(async move {
            let mut write = redis::cmd("SET");
            write.arg(key).arg(value).arg("EX").arg(lifetime.as_secs());
            // A failure of the connection has no code, and is the monitor's to report.
            if let Err(error) = write.exec_async(&mut connection).await
                && let Some(code) = error.code()
            {
                METRICS.fail(Hop::Redis, &error);
                // After a failover the old primary still answers, but its name leads elsewhere.
                if code == "READONLY" {
                    *self.connection.lock() = None;
                }
            }
        });
    }

    /// Connects, reconnects, and keeps finding out whether Redis is prompt.
    pub async fn monitor(&self) {
        loop {
            match self.ping().await {
                Ok(took) if took > PATIENCE => self.leave_out(&"it answers slowly"),
                Ok(_) => {
                    if !self.is_prompt.swap(true, Ordering::Relaxed) {
                        self.last_cause.lock().clear();
                        tracing::info!("caches are shared through Redis");
                    }
                }
                Err(error) => {
                    self.leave_out(&error);
                    *self.connection.lock() = None;
                }
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }

    async fn ping(&self) -> RedisResult<Duration> {
        let existing = self.connection.lock().clone();
        let mut connection = if let Some(connection) = existing {
            connection
        } else {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(RECONNECT_AFTER))
                .set_response_timeout(Some(RECONNECT_AFTER));
            let connection =
                self.client.get_multiplexed_async_connection_with_config(&config).await?;
            self.connection.lock().insert(connection).clone()
        };
        let started = Instant::now();
        redis::cmd("PING").exec_async(&mut connection).await?;
        Ok(started.elapsed())
    }

    fn prompt_connection(&self) -> Option<MultiplexedConnection> {
        self.is_prompt.load(Ordering::Relaxed).then(|| self.connection.lock().clone())?
    }

    fn leave_out(&self, cause: &dyn std::fmt::Display) {
        self.is_prompt.store(false, Ordering::Relaxed);
        let cause = format!("caches are local for now: {cause}");
        let is_news = std::mem::replace(&mut *self.last_cause.lock(), cause.clone()) != cause;
        if is_news {
            METRICS.fail(Hop::Redis, &cause);
        } else {
            METRICS.count_failure(Hop::Redis);
        }
    }
}
