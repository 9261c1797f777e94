//! Fetches from the control plane whatever the policy needs in order to decide.

use super::Visit;
use super::caller::Caller;
use super::policy::{self, Evidence, Grant, Need, Stop};
use crate::control_plane::ControlPlane;
use crate::control_plane::wire::{Claim, Tunnel};
use crate::error::Error;

pub struct Refusal {
    pub error: Error,
    pub is_private: bool,
    /// Known when only the credential is lacking, which a sign-in can supply.
    pub tunnel: Option<Tunnel>,
}

pub async fn admit(
    api: &'static ControlPlane,
    visit: &Visit,
    caller: &Caller,
) -> Result<Grant, Refusal> {
    let access = api.access(visit.target, caller.claim()).await;
    let access = access.map_err(|fault| Refusal {
        error: fault.or(Error::AccessUnknown),
        is_private: false,
        tunnel: None,
    })?;
    let mut evidence = Evidence::new(access);
    let error = loop {
        let need = match policy::decide(visit.target, caller, &evidence) {
            Ok(grant) => return Ok(grant),
            Err(Stop::Refuse(error)) => break error,
            Err(Stop::Ask(need)) => need,
        };
        if let Err(error) = Box::pin(fetch(api, visit, need, &mut evidence)).await {
            break error;
        }
    };
    Err(Refusal { error, is_private: evidence.shows_private(), tunnel: evidence.tunnel().cloned() })
}

async fn fetch(
    api: &'static ControlPlane,
    visit: &Visit,
    need: Need,
    evidence: &mut Evidence,
) -> Result<(), Error> {
    let box_id = visit.target.box_id;
    match need {
        Need::AccessForNobody => {
            let access = api.access(visit.target, Claim::Nobody).await;
            evidence.access_for_nobody =
                Some(access.map_err(|fault| fault.or(Error::AccessUnknown))?);
        }
        Need::Inbound => {
            let enabled = Box::pin(api.inbound_enabled(&box_id)).await;
            evidence.inbound_enabled =
                Some(enabled.map_err(|fault| fault.or(Error::InboundUnknown))?);
        }
        Need::Bearer(bearer) => {
            let accepted = api.accepts_bearer(box_id, bearer, visit.client.clone()).await;
            evidence.bearer_accepted =
                Some(accepted.map_err(|fault| fault.or(Error::AccessUnknown))?);
        }
    }
    Ok(())
}
