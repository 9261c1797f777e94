//! What a request's host names: a port of a box, or the proxy itself.

use std::fmt;
use std::net::Ipv6Addr;

use arrayvec::ArrayString;
use http::HeaderValue;
use http::header::HOST;
use http::request::Parts;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::headers::split_once;
use crate::settings::Scheme;

const BAD_BOX_ID: Error = Error::MalformedRequest("The host does not hold a valid box ID.");
const ENCODED_ID_BYTES: usize = 12;

/// Case-sensitive, and safe to put in a URL. It has room for a UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BoxId(ArrayString<36>);

impl BoxId {
    /// Whether such a box exists is the API's to say.
    fn raw(id: &[u8]) -> Option<Self> {
        let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let id = str::from_utf8(id).ok().filter(|_| !id.is_empty() && id.iter().all(is_safe))?;
        ArrayString::from(id).ok().map(Self)
    }

    fn decode(digits: &[u8]) -> Option<Self> {
        let mut id = [0; ENCODED_ID_BYTES];
        hex::decode_to_slice(digits, &mut id).ok()?;
        Self::raw(&id).filter(|_| id.iter().all(u8::is_ascii_alphanumeric))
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
    pub fn parse(host: impl AsRef<[u8]>, is_connect: bool) -> Result<Option<Self>, Error> {
        let host = host.as_ref();
        let (label, _) = split_once(host, b'.');
        let (digits, id) = split_once(label, b'-');
        let add_digit = |port: u16, digit: &u8| {
            port.checked_mul(10)?
                .checked_add(digit.is_ascii_digit().then(|| u16::from(digit - b'0'))?)
        };
        let has_shape = digits.len() < label.len() && label.len() < host.len();
        let Some(port) =
            digits.iter().try_fold(0, add_digit).filter(|port| has_shape && *port != 0)
        else {
            return Ok(None);
        };
        let box_id = match id.strip_prefix(b"d-") {
            Some(digits) => BoxId::decode(digits).or_else(|| {
                let is_encoded = is_connect || digits.iter().all(u8::is_ascii_hexdigit);
                BoxId::raw(id).filter(|_| !is_encoded)
            }),
            None => BoxId::raw(id),
        };
        Ok(Some(Self { box_id: box_id.ok_or(BAD_BOX_ID)?, port }))
    }
}

/// The one host of a request, as the client wrote it. Empty if the request named none.
#[derive(Clone)]
pub struct Host(HeaderValue);

/// The longest DNS name, with a final dot and a port.
const MAX_HOST_BYTES: usize = 260;

impl Default for Host {
    fn default() -> Self {
        Self(HeaderValue::from_static(""))
    }
}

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
            (None, None) => return Ok(Self::default()),
        };
        let is_valid = value.len() <= MAX_HOST_BYTES && is_valid(value.as_bytes());
        if is_valid { Ok(Self(value)) } else { Err(MALFORMED) }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(self.0.as_bytes()).unwrap_or_default()
    }

    pub fn value(&self) -> &HeaderValue {
        &self.0
    }

    pub fn name(&self) -> &[u8] {
        split_port(self.0.as_bytes()).0
    }

    /// Empty if there is none.
    pub fn port(&self) -> &[u8] {
        split_port(self.0.as_bytes()).1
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
    let name = &host[..split_port(host.as_bytes()).0.len()];
    is_valid(host.as_bytes()).then(|| name.strip_suffix('.').unwrap_or(name))
}

static IS_IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'+');
        byte += 1;
    }
    table
};

fn is_valid(host: &[u8]) -> bool {
    let (name, port) = split_port(host);
    let has_valid_name = match name {
        [b'[', address @ .., b']'] => {
            str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok())
        }
        _ => name.iter().all(|byte| IS_IN_NAME[usize::from(*byte)]),
    };
    has_valid_name && port.iter().all(u8::is_ascii_digit)
}

fn split_port(host: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memrchr(b':', host) {
        Some(colon) if !host.ends_with(b"]") => (&host[..colon], &host[colon + 1..]),
        _ => (host, &[]),
    }
}
