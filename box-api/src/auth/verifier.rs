//! Where and when signatures are checked, so that a flood of them starves nothing else.
//!
//! Public keys are public: anyone can make us check a forged signature by a listed key.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use boxgate_crds::signers::AllowedSigners;
use jiff::Timestamp;

use super::proof::Proof;
use crate::error::Error;
use crate::queue::{Queue, off_thread};

const LANES: usize = 64;
const WAITING_PER_LANE: usize = 256;
/// Resting three times as long as a failed check took holds forgeries to a quarter of a core.
const REST_AFTER_FAILURE: u32 = 3;

pub(crate) struct Verifier {
    /// Clients are spread over the lanes, which take turns, so a flooder mostly delays itself.
    lanes: [Queue; LANES],
    hasher: RandomState,
    core: Queue,
}

impl Verifier {
    pub fn new() -> Self {
        Self {
            lanes: std::array::from_fn(|_| Queue::new(1, WAITING_PER_LANE)),
            hasher: RandomState::new(),
            core: Queue::new(1, LANES),
        }
    }

    pub async fn verify(
        &self,
        proof: Proof,
        signers: &Arc<AllowedSigners>,
        client: IpAddr,
        now: Timestamp,
    ) -> Result<(), Error> {
        let key = proof.presented_key();
        if !signers.mentions(key) {
            return Err(Error::Signature("the key is not among the allowed signers"));
        }
        // These cost about as much as the HTTP around them; other keys up to thirty times more.
        if key.is_ed25519() || key.is_sk_ed25519() {
            return proof.check(signers, now);
        }
        let turns = (self.lane(client).turn().await?, self.core.turn().await?);
        let signers = signers.clone();
        off_thread(move || {
            // The work holds the turns, so hanging up does not free them early.
            let (_turns, started) = (turns, Instant::now());
            let verdict = proof.check(&signers, now);
            verdict.inspect_err(|_| std::thread::sleep(started.elapsed() * REST_AFTER_FAILURE))
        })
        .await
    }

    fn lane(&self, client: IpAddr) -> &Queue {
        let network = match client.to_canonical() {
            IpAddr::V4(address) => address.to_bits().into(),
            // One IPv6 customer has a whole /64.
            IpAddr::V6(address) => address.to_bits() >> 64,
        };
        let [byte, ..] = self.hasher.hash_one(network).to_le_bytes();
        &self.lanes[usize::from(byte) % LANES]
    }
}
