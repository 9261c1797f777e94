//! OpenSSH's `allowed_signers` file: which keys may sign as which identities.
//!
//! It is read as `ssh-keygen -Y verify` reads it, except that a byte order mark is ignored and
//! that weak keys and restricted certificates are refused.

mod line;
mod options;
mod pattern;
mod strength;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ssh_key::public::KeyData;
use ssh_key::{Certificate, HashAlg};

use line::Line;

/// The usable lines of a file, indexed by key so that a lookup never scans.
#[derive(Debug, Default)]
pub struct AllowedSigners {
    by_key: HashMap<KeyData, Vec<Line>>,
    void_lines: Vec<VoidLine>,
}

/// A line that admits nobody. It is never quoted: it may be a private key pasted by mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VoidLine {
    /// Counted from 1.
    pub number: usize,
    pub reason: &'static str,
}

impl fmt::Display for VoidLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.number, self.reason)
    }
}

impl AllowedSigners {
    /// Cannot fail: a bad line is set aside and never blocks another.
    pub fn parse(bytes: &[u8]) -> Self {
        Self::parse_in_zone(bytes, &TimeZone::system())
    }

    /// `zone` applies to the times that lack a `Z`.
    fn parse_in_zone(bytes: &[u8], zone: &TimeZone) -> Self {
        let mut signers = Self::default();
        for (text, number) in String::from_utf8_lossy(bytes).lines().zip(1..) {
            // Files joined with `cat` have a byte order mark on later lines too.
            let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r']);
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            match Line::parse(text, zone) {
                Ok((key, line)) => signers.by_key.entry(key).or_default().push(line),
                Err(reason) => signers.void_lines.push(VoidLine { number, reason }),
            }
        }
        signers
    }

    pub fn void_lines(&self) -> &[VoidLine] {
        &self.void_lines
    }

    /// Whether the file has no usable line.
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// Whether any line names this key or its certificate's authority. Does no cryptography, so
    /// it can turn strangers away before a signature is checked.
    pub fn mentions(&self, key: &KeyData) -> bool {
        let authority = key.certificate().map(Certificate::signature_key);
        self.by_key.contains_key(key) || authority.is_some_and(|ca| self.by_key.contains_key(ca))
    }

    /// Whether `key`, which may be a certificate, may sign as `identity` in `namespace`.
    pub fn admits(&self, identity: &str, namespace: &str, key: &KeyData, now: Timestamp) -> bool {
        let listed = |key: &KeyData, as_authority: bool| {
            self.by_key.get(key).into_iter().flatten().any(|line| {
                line.is_authority() == as_authority && line.covers(identity, namespace, now)
            })
        };
        listed(key, false)
            || key.certificate().is_some_and(|certificate| {
                listed(certificate.signature_key(), true) && certifies(certificate, identity, now)
            })
    }
}

/// Whether a certificate, whose authority is already trusted, vouches for `identity`.
fn certifies(certificate: &Certificate, identity: &str, now: Timestamp) -> bool {
    let authority = certificate.signature_key().fingerprint(HashAlg::Sha256);
    certificate.cert_type().is_user()
        && certificate.valid_principals().iter().any(|p| p == identity)
        && strength::check_certificate(certificate).is_ok()
        && u64::try_from(now.as_second())
            .is_ok_and(|now| certificate.validate_at(now, [&authority]).is_ok())
}
