//! The calls that a browser sign-in makes.

use boxgate_crds::live::Oidc;
use http::{HeaderValue, Method, StatusCode};
use serde::Serialize;

use super::transport::Call;
use super::wire::{self, Config, Handoff, Ticket, Tunnel, UserSession};
use super::{ControlPlane, Fault, json};
use crate::preview::host::Target;

impl ControlPlane {
    /// The issuer, client and audience that the API's own users sign in with.
    pub async fn oidc_defaults(&self) -> Result<Oidc, Fault> {
        let call = self.transport.call(Method::GET, &["/config"]);
        let answer = self.send_as_proxy(&call).await?;
        let oidc = json::<Config>(&call, &answer)?.oidc.unwrap_or_default();
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        Ok(Oidc {
            issuer: given(oidc.issuer),
            client_id: given(oidc.client_id),
            audience: given(oidc.audience),
            ..Oidc::default()
        })
    }

    /// The tunnel and the user's ID, if the API vouches for the holder of this access token.
    pub async fn user_session(
        &self,
        target: &Target,
        authorization: &HeaderValue,
        visitor: HeaderValue,
    ) -> Option<(Tunnel, String)> {
        let port = target.port.to_string();
        let mut call = self.transport.call(
            Method::GET,
            &["/preview/", target.box_id.as_str(), "/tunnels/", &port, "/session"],
        );
        call.visitor = Some(visitor);
        let answer = self
            .send(&call, authorization)
            .await
            .ok()
            .filter(|answer| !wire::is_refusal(answer.status))?;
        let session = json::<UserSession>(&call, &answer)
            .ok()
            .filter(|session| !session.user_id.is_empty())?;
        Some((session.grant.tunnel_of(target)?, session.user_id))
    }

    /// Leaves `grant` with the API, which gives it back once for the returned ticket.
    pub async fn issue_handoff(&self, grant: String) -> Result<String, Fault> {
        let call = self.handoff_call(&Handoff { grant });
        let answer = self.send_as_proxy(&call).await?;
        Ok(json::<Ticket>(&call, &answer)?.ticket)
    }

    pub async fn redeem_handoff(&self, ticket: String) -> Result<Option<String>, Fault> {
        let call = self.handoff_call(&Ticket { ticket });
        let answer = self.send_as_proxy(&call).await?;
        if matches!(answer.status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        Ok(Some(json::<Handoff>(&call, &answer)?.grant))
    }

    fn handoff_call(&self, body: &impl Serialize) -> Call {
        let mut call = self.transport.call(Method::POST, &["/preview/tunnel-handoff"]);
        call.body = serde_json::to_vec(body).expect("a struct of strings is valid JSON").into();
        call
    }
}
