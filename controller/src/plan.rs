//! Decides what the live Secret should hold.

use boxgate_crds::live::LiveSettings;

use crate::inputs::Inputs;
use crate::notice::Notice;
use crate::replica::Report;
use crate::rotation::Ring;
use crate::seed::Seed;
use crate::state::{Live, State, VERSION};

pub struct Plan {
    pub live: Live,
    /// To announce once `live` is written.
    pub notices: Vec<Notice>,
}

/// What is known before a plan is made.
pub enum Before<'a> {
    /// This resource has never had a live Secret.
    Nothing,
    /// The Secret was deleted or damaged.
    Lost,
    Stored(&'a Live),
}

/// Applies the inputs. It needs no word from any replica, so none can hold up a revocation.
pub fn follow_inputs(inputs: &Inputs, before: &Before, seed: &Seed, now: i64) -> Plan {
    let mut notices = Vec::new();
    let new_ring = |salted| Ring::new(inputs.key_source, inputs.epoch, salted, seed, now);
    let (ring, previous) = match before {
        Before::Nothing => (new_ring(false), None),
        Before::Lost => {
            let message = "The live Secret was deleted or damaged. It has new keys, so everyone is signed out";
            notices.push(Notice::warning("LiveSecretRecreated", message));
            // What was lost may have included a change of epoch.
            (new_ring(true), None)
        }
        Before::Stored(live) => {
            let mut ring = live.state.ring.clone();
            notices.extend(ring.follow(inputs.key_source, inputs.epoch, seed, now));
            (ring, Some(*live))
        }
    };
    render(inputs, ring, previous, seed, notices)
}

/// Takes the rotation as far as the replicas' reports allow.
pub fn follow_replicas(
    inputs: &Inputs,
    live: &Live,
    reports: &[Report],
    seed: &Seed,
    now: i64,
) -> Plan {
    let mut ring = live.state.ring.clone();
    let notices = ring.advance(reports, now);
    render(inputs, ring, Some(live), seed, notices)
}

fn render(
    inputs: &Inputs,
    ring: Ring,
    previous: Option<&Live>,
    seed: &Seed,
    mut notices: Vec<Notice>,
) -> Plan {
    let file_at = |revision: &str| {
        LiveSettings {
            revision: Some(revision.to_owned()),
            api_key: inputs.in_force.api_key.clone(),
            cookie_keys: Some(ring.published()),
            oidc: inputs.in_force.oidc.clone(),
            box_api: inputs.box_api.clone(),
            unknown_fields: Vec::new(),
        }
        .to_yaml()
    };
    let mut revision = previous.map(|live| live.state.revision.clone()).unwrap_or_default();
    let mut file = file_at(&revision);
    if previous.is_none_or(|live| live.file != file) {
        let count = revision.split_once('-').and_then(|(count, _)| count.parse::<u32>().ok());
        revision = format!("{}-{}", count.unwrap_or_default().wrapping_add(1), seed.id("revision"));
        file = file_at(&revision);
        notices.push(Notice::normal("Published", format!("Rolling out revision {revision}")));
        if previous.and_then(|live| signers_in(&live.file)) != signers_in(&file) {
            notices.extend(inputs.signer_warnings.iter().cloned());
        }
    }
    let state = State { version: VERSION, revision, ring, last_good: inputs.in_force.clone() };
    Plan { live: Live { state, file }, notices }
}

fn signers_in(file: &str) -> Option<String> {
    LiveSettings::parse(file).ok()?.box_api?.allowed_signers
}

#[cfg(test)]
mod tests;
