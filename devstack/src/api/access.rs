//! The calls that say who may reach a box.

use std::num::NonZeroU16;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::extract::{Caller, Fields, NoBody, ProxyKey};
use super::{Api, Failure};
use crate::{Principal, Records, Sandbox, secret};

pub(super) async fn tunnel(
    _: ProxyKey,
    State(api): State<Api>,
    Path((box_id, port)): Path<(String, String)>,
    fields: Fields,
) -> Result<Json<Value>, Failure> {
    let [token, user] = fields.only([("token", 256), ("userId", 128)])?;
    grant(&api.platform.records(), &box_id, &port, user.as_deref(), token.as_deref()).map(Json)
}

pub(super) async fn session(
    caller: Caller,
    State(api): State<Api>,
    Path((box_id, port)): Path<(String, String)>,
    _: NoBody,
) -> Result<Json<Value>, Failure> {
    let Caller::Visitor(Principal::User(user)) = caller else {
        return Err(Failure::Invalid("a session needs a user, not an API key".into()));
    };
    let grant = grant(&api.platform.records(), &box_id, &port, Some(&user), None)?;
    Ok(Json(json!({ "grant": grant, "userId": user })))
}

/// Looks at membership alone: neither the tunnel nor the inbound mode.
pub(super) async fn bearer(
    caller: Caller,
    State(api): State<Api>,
    Path(box_id): Path<String>,
    _: NoBody,
) -> Result<Json<bool>, Failure> {
    let Caller::Visitor(Principal::User(name) | Principal::ApiKey(name)) = caller else {
        return Err(Failure::NotFound("box"));
    };
    visible_box(&api.platform.records(), &box_id, Some(&name)).map(|_| Json(true))
}

pub(super) async fn inbound(
    _: ProxyKey,
    State(api): State<Api>,
    Path(box_id): Path<String>,
    _: NoBody,
) -> Result<&'static str, Failure> {
    let enabled = visible_box(&api.platform.records(), &box_id, None)?.inbound;
    Ok(if enabled { "enabled" } else { "disabled" })
}

/// With neither a user nor a token, even a private tunnel is described: that admits nobody.
fn grant(
    records: &Records,
    box_id: &str,
    port: &str,
    user: Option<&str>,
    token: Option<&str>,
) -> Result<Value, Failure> {
    let port: NonZeroU16 =
        port.parse().map_err(|_| Failure::Invalid("the port must be 1 to 65535".into()))?;
    let sandbox = visible_box(records, box_id, user)?;
    let tunnel = sandbox.open_tunnel(port.get()).ok_or(Failure::NotFound("tunnel"))?;
    if let (Some(expected), Some(token)) = (&tunnel.token, token)
        && !secret::same(expected, token)
    {
        return Err(Failure::Forbidden("token"));
    }
    Ok(json!({
        "id": format!("tunnel-{box_id}-{port}"),
        "boxId": box_id,
        "port": port,
        "isPublic": tunnel.token.is_none(),
        "authGeneration": tunnel.generation,
    }))
}

/// To someone outside its organization, a box does not exist.
fn visible_box<'a>(
    records: &'a Records,
    box_id: &str,
    member: Option<&str>,
) -> Result<&'a Sandbox, Failure> {
    let sandbox = records.boxes.get(box_id);
    sandbox
        .filter(|sandbox| member.is_none_or(|name| sandbox.members.contains(name)))
        .ok_or(Failure::NotFound("box"))
}
