//! The body of `POST /exec`.

use std::fmt;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;
use crate::pairs::Pairs;

/// The body is read before its sender is known, so both limits are tight.
const MAX_SIZE: usize = 64 * 1024;
const MAX_TIME: Duration = Duration::from_secs(10);

pub(crate) async fn read(body: Body) -> Result<Bytes, Error> {
    match tokio::time::timeout(MAX_TIME, Limited::new(body, MAX_SIZE).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Error::BodyTooLarge),
        Ok(Err(_)) => Err(Error::BadRequest("the body was cut short".into())),
        Err(_) => Err(Error::BodyTimeout),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub op: String,
    pub args: Option<Pairs<String, Value>>,
}

impl Call {
    pub fn parse(body: &[u8]) -> Result<Self, Error> {
        let refuse = |cause: &dyn fmt::Display| {
            let shape = r#"{"op": name, "args": {...}}"#;
            Error::BadRequest(format!("the body must be {shape}: {:.200}", cause.to_string()))
        };
        // Serde would also read an array as a struct.
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(refuse(&"not a JSON object"));
        }
        serde_json::from_slice(body).map_err(|error| refuse(&error))
    }
}
