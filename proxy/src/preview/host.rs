//! What a request's host names: a port of a box, or the proxy itself.

use std::fmt;

use arrayvec::ArrayString;
use http::HeaderValue;
use http::header::HOST;
use http::request::Parts;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::settings::Scheme;

const BAD_BOX_ID: Error = Error::MalformedRequest("The host does not hold a valid box ID.");
const ENCODED_ID_BYTES: usize = 12;

/// Case-sensitive, and safe to put in a URL. It has room for a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BoxId(ArrayString<36>);

impl BoxId {
    /// Whether such a box exists is the API's to say.
    fn raw(text: &str) -> Option<Self> {
        let is_safe = !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        ArrayString::from(text).ok().filter(|_| is_safe).map(Self)
    }

    fn decode(digits: &str) -> Option<Self> {
        let mut id = [0; ENCODED_ID_BYTES];
        hex::decode_to_slice(digits, &mut id).ok()?;
        let text = str::from_utf8(&id)
            .ok()
            .filter(|_| id.iter().all(u8::is_ascii_alphanumeric))?;
        ArrayString::from(text).ok().map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BoxId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub box_id: BoxId,
    pub port: u16,
}

impl Target {
    /// Reads `<port>-<id>.<base>`. A host of another shape gives `None`.
    pub fn parse(host: &str, is_connect: bool) -> Result<Option<Self>, Error> {
        let Some((port, id)) = host
            .split_once('.')
            .and_then(|(label, _)| label.split_once('-'))
        else {
            return Ok(None);
        };
        let is_number = port.bytes().all(|byte| byte.is_ascii_digit());
        let Some(port) = port.parse().ok().filter(|port| is_number && *port != 0) else {
            return Ok(None);
        };
        let box_id = match id.strip_prefix("d-") {
            Some(digits) => BoxId::decode(digits).or_else(|| {
                let is_encoded = is_connect || digits.bytes().all(|byte| byte.is_ascii_hexdigit());
                BoxId::raw(id).filter(|_| !is_encoded)
            }),
            None => BoxId::raw(id),
        };
        Ok(Some(Self {
            box_id: box_id.ok_or(BAD_BOX_ID)?,
            port,
        }))
    }
}

/// The one host of a request, as the client wrote it. Empty if the request named none.
#[derive(Clone)]
pub struct Host(HeaderValue);

/// The longest DNS name, with a final dot and a port.
const MAX_HOST_BYTES: usize = 260;

impl Host {
    pub fn of(request: &Parts) -> Result<Self, Error> {
        const MALFORMED: Error = Error::MalformedRequest("The host is not valid.");
        let mut lines = request.headers.get_all(HOST).into_iter();
        let header = lines.next();
        if lines.next().is_some() {
            return Err(Error::MalformedRequest("The Host header is repeated."));
        }
        let value = match (request.uri.authority(), header) {
            (Some(authority), _) => {
                HeaderValue::try_from(authority.as_str()).map_err(|_| MALFORMED)?
            }
            (None, Some(header)) => header.clone(),
            (None, None) => HeaderValue::from_static(""),
        };
        let is_valid = value.len() <= MAX_HOST_BYTES
            && str::from_utf8(value.as_bytes())
                .ok()
                .and_then(name_of)
                .is_some();
        if is_valid {
            Ok(Self(value))
        } else {
            Err(MALFORMED)
        }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(self.0.as_bytes()).unwrap_or_default()
    }

    pub fn value(&self) -> &HeaderValue {
        &self.0
    }

    pub fn name(&self) -> &str {
        split_port(self.as_str()).0
    }

    pub fn port(&self) -> Option<&str> {
        split_port(self.as_str()).1.filter(|port| !port.is_empty())
    }

    pub fn base(&self) -> &str {
        base_of(self.as_str())
    }

    pub fn origin(&self, scheme: Scheme) -> String {
        origin_of(scheme, self.as_str())
    }
}

pub fn origin_of(scheme: Scheme, host: &str) -> String {
    [scheme.as_str(), "://", host].concat()
}

/// What follows the first label, port included.
pub fn base_of(host: &str) -> &str {
    host.split_once('.').map_or("", |(_, base)| base)
}

/// The name without its port and final dot, if the host has only characters that a host may have.
pub fn name_of(host: &str) -> Option<&str> {
    let (name, port) = split_port(host);
    let is_valid = match name
        .strip_prefix('[')
        .and_then(|name| name.strip_suffix(']'))
    {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => name.bytes().fold(true, |valid, byte| {
            valid & (byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'.' | b'_' | b'+'))
        }),
    };
    let has_valid_port = port.is_none_or(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
    (is_valid && has_valid_port).then(|| name.strip_suffix('.').unwrap_or(name))
}

fn split_port(host: &str) -> (&str, Option<&str>) {
    match host.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => (name, Some(port)),
        _ => (host, None),
    }
}
