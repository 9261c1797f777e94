//! The store for several replicas: Redis, through `claim.lua`.
//!
//! An emptied Redis looks like a new one. Only a replica that remembers the old books can tell,
//! so each keeps a memory of them and compares it several times a second.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, InfoDict, RedisResult, Script};
use serde::Serialize;
use serde_json::json;

use super::{Claim, DEADLINE, LIFETIME, SPAN, Verdict, now};
use crate::auth::CLOCK_WINDOW;

/// The braces keep the generations' keys, which extend this one, in its cluster slot.
const BOOKS_KEY: &str = "boxgate:{nonces}:v1";
const CHECK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct SharedStore {
    client: redis::Client,
    script: Script,
    capacity: usize,
    /// The library's connection manager would hide reconnections, after each of which the server
    /// must be judged anew, and would keep a connection that has gone silent or read-only.
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    seen: parking_lot::Mutex<Seen>,
}

struct Link {
    connection: MultiplexedConnection,
    /// The server's run ID, if it can have lost no write by restarting.
    durable_server: Option<String>,
}

/// The books as this replica last saw them.
#[derive(Clone, Default, Serialize)]
struct Seen {
    /// Changes with every loss. Empty before the first contact.
    epoch: String,
    claims: i64,
    /// The highest timestamp served.
    latest: i64,
}

impl SharedStore {
    pub fn new(client: redis::Client, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            client,
            script: Script::new(include_str!("claim.lua")),
            capacity,
            link: tokio::sync::Mutex::default(),
            seen: parking_lot::Mutex::default(),
        })
    }

    pub async fn watch(store: Weak<Self>) {
        let mut was_reachable = true;
        while let Some(store) = store.upgrade() {
            let outcome = store.run(None).await;
            match &outcome {
                Err(error) if was_reachable => tracing::warn!(error, "box-api cannot use Redis"),
                Ok(_) if !was_reachable => tracing::info!("box-api can use Redis again"),
                _ => {}
            }
            was_reachable = outcome.is_ok();
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    pub async fn claim(&self, claim: Claim) -> Result<Verdict, String> {
        let (verdict, floor) = self.run(Some(claim)).await?;
        match verdict.as_str() {
            "claimed" => Ok(Verdict::Claimed),
            "replayed" => Ok(Verdict::Replayed),
            "below_floor" => Ok(Verdict::BelowFloor(floor)),
            "full" => Ok(Verdict::Full),
            _ => Err("Redis gave an unknown verdict".into()),
        }
    }

    async fn run(&self, claim: Option<Claim>) -> Result<(String, i64), String> {
        let running = async {
            match self.run_once(claim).await {
                // If the first try did claim the nonce, the second refuses it, which is safe.
                Err(error) if error.is_connection_dropped() => self.run_once(claim).await,
                outcome => outcome,
            }
        };
        // A connection that has gone silent may never report an error, so it is let go.
        let Ok(outcome) = tokio::time::timeout(DEADLINE, running).await else {
            drop(self.link.try_lock().map(|mut link| link.take()));
            return Err("Redis did not answer in time".into());
        };
        outcome.map_err(|error| format!("Redis: {error}"))
    }

    async fn run_once(&self, claim: Option<Claim>) -> RedisResult<(String, i64)> {
        let link = self.link().await?;
        let outcome = self.invoke(&link, claim).await;
        // A full server is still the right one; after any other error it may have been replaced.
        if outcome.as_ref().is_err_and(|e| e.code() != Some("OOM")) {
            let mut current = self.link.lock().await;
            current.take_if(|current| Arc::ptr_eq(current, &link));
        }
        outcome
    }

    async fn invoke(&self, link: &Link, claim: Option<Claim>) -> RedisResult<(String, i64)> {
        let now = now();
        let call = json!({
            "now": now,
            "seen": *self.seen.lock(),
            "new_epoch": format!("{:x}", RandomState::new().hash_one(now)),
            "durable_server": link.durable_server,
            "capacity": self.capacity,
            "span": SPAN,
            "lifetime": LIFETIME,
            "window": CLOCK_WINDOW,
        });
        let mut invocation = self.script.key(BOOKS_KEY);
        invocation.arg(call.to_string());
        if let Some(claim) = claim {
            invocation.arg(&claim.nonce.to_le_bytes()[..]);
            invocation.arg(format!("signer:{:x}", claim.signer));
            invocation.arg(claim.timestamp);
        }
        let mut connection = link.connection.clone();
        let (verdict, epoch, claims, latest, floor): (String, String, i64, i64, i64) =
            invocation.invoke_async(&mut connection).await?;

        let mut seen = self.seen.lock();
        if seen.epoch != epoch {
            if floor >= now {
                tracing::warn!(
                    refusing_for_sec = floor - now,
                    "used nonces may be lost: Redis was emptied, restarted or failed over"
                );
            }
            (seen.epoch, seen.claims) = (epoch, 0);
        }
        (seen.claims, seen.latest) = (seen.claims.max(claims), seen.latest.max(latest));
        Ok((verdict, floor))
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let mut current = self.link.lock().await;
        if let Some(link) = &*current {
            return Ok(link.clone());
        }
        // `run` sets the one deadline.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection =
            (self.client).get_multiplexed_async_connection_with_config(&config).await?;
        let durable_server = durable_run_id(&mut connection).await?;
        let link = Arc::new(Link { connection, durable_server });
        Ok(current.insert(link).clone())
    }
}

async fn durable_run_id(connection: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    let info: InfoDict = redis::cmd("INFO").query_async(connection).await?;
    let mut get_config = redis::cmd("CONFIG");
    get_config.arg("GET").arg("append*");
    let config: HashMap<String, String> = match get_config.query_async(connection).await {
        Err(error) if error.is_io_error() => return Err(error),
        // Managed services refuse CONFIG.
        reply => reply.unwrap_or_default(),
    };
    let is_set = |name: &str, value: &str| config.get(name).is_some_and(|set| set == value);
    // Replication lags, so a promoted replica may lack writes however it stores them.
    let was_promoted = info.get::<i64>("second_repl_offset") != Some(-1);
    let durable = is_set("appendonly", "yes") && is_set("appendfsync", "always") && !was_promoted;
    Ok(info.get("run_id").filter(|_| durable))
}
