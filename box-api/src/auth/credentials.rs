//! The four `X-Box-*` headers.

use http::HeaderMap;
use jiff::Timestamp;

use super::Message;
use super::proof::Proof;
use crate::error::Error;

pub(crate) const HEADERS: [&str; 4] =
    ["X-Box-Identity", "X-Box-Timestamp", "X-Box-Nonce", "X-Box-Signature"];

/// How far, in seconds, a timestamp may be from our clock.
pub(crate) const CLOCK_WINDOW: i64 = 300;
const MAX_IDENTITY: usize = 256;
/// Twice the size of a certificate with 8192-bit RSA on both sides.
const MAX_SIGNATURE: usize = 20 * 1024;

/// Well-formed, but not yet verified.
pub(crate) struct Credentials<'a> {
    pub identity: &'a str,
    pub timestamp: i64,
    pub nonce: &'a str,
    /// As it was sent, and therefore signed.
    timestamp_text: &'a str,
    signature: &'a str,
}

impl<'a> Credentials<'a> {
    /// `None` only if there is no `X-Box-*` header at all: a broken signature must never fall
    /// back to a cookie, which may see more.
    pub fn from_headers(headers: &'a HeaderMap) -> Result<Option<Self>, Error> {
        if !headers.keys().any(|k| k.as_str().starts_with("x-box-")) {
            return Ok(None);
        }
        let [identity, timestamp, nonce, signature] = HEADERS;
        let fault = |name: &str, reason| Error::Credentials(format!("{name} must be {reason}"));
        let read = |name: &str, reason, is_valid: fn(&str) -> bool| {
            let mut values = headers.get_all(name).iter();
            let (Some(value), None) = (values.next(), values.next()) else {
                return Err(fault(name, "sent exactly once"));
            };
            let text = str::from_utf8(value.as_bytes()).ok();
            text.filter(|text| is_valid(text)).ok_or_else(|| fault(name, reason))
        };
        let identity = read(identity, "1 to 256 bytes of text", |text| {
            (1..=MAX_IDENTITY).contains(&text.len())
        })?;
        let timestamp_text = read(timestamp, "Unix seconds", |text| {
            !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
        })?;
        Ok(Some(Self {
            identity,
            timestamp: timestamp_text.parse().map_err(|_| Error::Stale)?,
            timestamp_text,
            nonce: read(nonce, "16 to 128 hex digits", |text| {
                (16..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_hexdigit())
            })?,
            signature: read(signature, "at most 20 KiB", |s| s.len() <= MAX_SIGNATURE)?,
        }))
    }

    pub fn check_clock(&self, now: Timestamp) -> Result<(), Error> {
        let window = now.as_second() - CLOCK_WINDOW..=now.as_second() + CLOCK_WINDOW;
        let within = window.contains(&self.timestamp);
        within.then_some(()).ok_or(Error::Stale)
    }

    pub fn proof(&self, message: Message<'_>) -> Result<Proof, Error> {
        let text = message.canonical(self.timestamp_text, self.nonce);
        Proof::new(self.identity, message.namespace(), text, self.signature)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_edges_of_the_window_are_inside_it() {
        let accepts = |timestamp| {
            let credentials = Credentials {
                identity: "",
                timestamp,
                nonce: "",
                timestamp_text: "",
                signature: "",
            };
            let late_in_the_second = Timestamp::constant(1000, 999_999_999);
            credentials.check_clock(late_in_the_second).is_ok()
        };
        let verdicts = [699, 700, 1300, 1301, i64::MAX].map(accepts);
        assert_eq!(verdicts, [false, true, true, false, false]);
    }
}
