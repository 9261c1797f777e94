//! The used nonces, in memory.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Claim, LIFETIME, Verdict};

/// Generations by their start.
#[derive(Default)]
pub(super) struct Ledger(BTreeMap<i64, Generation>);

#[derive(Default)]
struct Generation {
    nonces: HashSet<u64>,
    held_by_signer: HashMap<u64, usize>,
    latest_timestamp: i64,
}

impl Ledger {
    pub fn judge(&self, claim: Claim, floor: i64, capacity: usize) -> Verdict {
        let (mut total, mut held) = (0, 0);
        for generation in self.0.values() {
            if generation.nonces.contains(&claim.nonce) {
                return Verdict::Replayed;
            }
            total += generation.nonces.len();
            held += generation.held_by_signer.get(&claim.signer).unwrap_or(&0);
        }
        if claim.timestamp <= floor {
            Verdict::BelowFloor(floor)
        } else if total + held >= capacity {
            Verdict::Full
        } else {
            Verdict::Claimed
        }
    }

    pub fn record(&mut self, start: i64, claim: Claim) {
        let generation = self.0.entry(start).or_default();
        if generation.nonces.insert(claim.nonce) {
            *generation.held_by_signer.entry(claim.signer).or_default() += 1;
        }
        generation.latest_timestamp = generation.latest_timestamp.max(claim.timestamp);
    }

    /// The floor that must be in force before the ended generations are dropped.
    pub fn floor_at(&self, now: i64) -> i64 {
        let ended = self.0.iter().filter(|&(&start, _)| has_ended(start, now));
        ended.map(|(_, g)| g.latest_timestamp).max().unwrap_or(0)
    }

    pub fn expire(&mut self, now: i64) {
        self.0.retain(|&start, _| !has_ended(start, now));
    }
}

pub(super) fn has_ended(start: i64, now: i64) -> bool {
    start.saturating_add(LIFETIME) <= now
}
