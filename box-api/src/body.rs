//! The body of `POST /exec`.

use std::fmt;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::Error;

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
    #[serde(default, deserialize_with = "pairs")]
    pub args: Vec<(String, Value)>,
}

impl Call {
    pub fn parse(body: &[u8]) -> Result<Self, Error> {
        let refuse = |cause: &dyn fmt::Display| {
            let shape = r#"{"op": name, "args": {...}}"#;
            Error::BadRequest(format!(
                "the body must be {shape}: {:.200}",
                cause.to_string()
            ))
        };
        // Serde would also read an array as a struct.
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(refuse(&"not a JSON object"));
        }
        serde_json::from_slice(body).map_err(|error| refuse(&error))
    }
}

/// A map would hide a repeated key, which must be refused as it is in a query.
fn pairs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Value)>, D::Error> {
    struct Pairs;

    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(String, Value)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("args to be an object")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_any(Pairs)
}
