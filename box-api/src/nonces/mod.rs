//! Replay protection: each nonce can be claimed once.
//!
//! Both stores keep the same books. Nonces are filed in generations by the time of their claim,
//! and a whole generation is dropped once it is old enough. Whenever nonces go, by age or by
//! accident, a *floor* rises above every timestamp that they could have come with, and requests
//! at or below it are refused. So no failure and no jump of the clock lets a replay through.

mod journal;
mod ledger;
mod local;
mod shared;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use ssh_key::Fingerprint;
use tokio::runtime::Handle;

use crate::auth::{CLOCK_WINDOW, Credentials};
use crate::error::Error;
use local::LocalStore;
use shared::SharedStore;

/// Seconds during which a generation takes new nonces.
const SPAN: i64 = 120;
/// Seconds from a generation's start to its end: the span, the whole clock window, and a minute
/// for replicas whose clocks differ.
const LIFETIME: i64 = SPAN + 2 * CLOCK_WINDOW + 60;
const DEADLINE: Duration = Duration::from_secs(2);

/// Sized for a small Pod: a nonce takes 10 to 30 bytes here, and about 60 in Redis.
const LOCAL_CAPACITY: usize = 4_000_000;
const REDIS_CAPACITY: usize = 1_000_000;

/// Digests of 64 bits are enough: a collision only refuses a request, and nobody can aim for one
/// without knowing the other nonce in advance.
#[derive(Clone, Copy, Debug)]
struct Claim {
    nonce: u64,
    signer: u64,
    timestamp: i64,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Claimed,
    Replayed,
    BelowFloor(i64),
    /// A signer may hold only as many nonces as the store has room left, so that it never takes
    /// more than half of what the others could have.
    Full,
}

pub(crate) struct Nonces(Store);

enum Store {
    Local(Arc<LocalStore>),
    Shared(Arc<SharedStore>),
}

impl Nonces {
    /// With Redis there is no falling back to the folder: other replicas cannot see it.
    pub fn new(
        redis: Option<redis::Client>,
        state_dir: Option<PathBuf>,
        capacity: Option<usize>,
    ) -> Option<Self> {
        Some(Self(if let Some(client) = redis {
            Store::Shared(SharedStore::new(client, capacity.unwrap_or(REDIS_CAPACITY)))
        } else {
            let folder = state_dir?.join("nonces-v1");
            Store::Local(LocalStore::new(folder, capacity.unwrap_or(LOCAL_CAPACITY)))
        }))
    }

    /// Starts loading or watching the store, in the background.
    pub fn open(&self, runtime: &Handle) {
        match &self.0 {
            Store::Local(store) => runtime.spawn(store.clone().open()),
            Store::Shared(store) => runtime.spawn(SharedStore::watch(Arc::downgrade(store))),
        };
    }

    pub fn problem(&self) -> Option<String> {
        match &self.0 {
            Store::Local(store) => store.problem(),
            Store::Shared(_) => None,
        }
    }

    /// The identity plays no part: it is not signed, so a replay could change it.
    pub async fn claim(&self, sent: &Credentials<'_>, key: &Fingerprint) -> Result<(), Error> {
        let claim = Claim {
            nonce: short_digest(sent.nonce.as_bytes()),
            signer: short_digest(key.as_bytes()),
            timestamp: sent.timestamp,
        };
        let verdict = match &self.0 {
            Store::Local(store) => store.claim(claim).await,
            Store::Shared(store) => store.claim(claim).await,
        };
        match verdict.map_err(Error::NonceStore)? {
            Verdict::Claimed => Ok(()),
            Verdict::Replayed => Err(Error::Replayed),
            Verdict::Full => Err(Error::NonceQuota),
            Verdict::BelowFloor(floor) => {
                Err(Error::NoncesLost { seconds: (floor + 1 - now()).max(1) })
            }
        }
    }
}

fn short_digest(bytes: &[u8]) -> u64 {
    let digest = digest(&SHA256, bytes);
    u64::from_le_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
