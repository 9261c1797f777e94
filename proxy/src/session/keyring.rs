//! Signs and verifies what browsers carry for the proxy.
//!
//! The format is unpadded base64url of: version, length of the key ID, key ID, postcard payload,
//! and an HMAC-SHA256 of all those under the key for the payload's purpose.

use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::crypto;

const VERSION: u8 = 1;
const TAG_BYTES: usize = 32;

/// Each has a key of its own, so that nothing signed for one passes for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    Session,
    LoginState,
    Handoff,
}

#[derive(Default)]
pub struct Keyring {
    keys: Vec<Key>,
    signing_id: String,
    /// Goes up whenever every key is replaced at once, which is how everyone is signed out.
    lineage: u64,
}

struct Key {
    id: String,
    /// Tells apart two secrets that were given the same ID.
    fingerprint: u64,
    by_purpose: [hmac::Key; 3],
}

/// Which key verified something, for asking later what has become of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyMark {
    fingerprint: u64,
    lineage: u64,
}

#[derive(Debug, PartialEq)]
pub enum KeyFate {
    Held,
    Removed,
    /// Removed, and with it every key that could have taken over from it.
    Abandoned,
}

pub struct Verified {
    bytes: Vec<u8>,
    payload: std::ops::Range<usize>,
    pub key: KeyMark,
}

impl Verified {
    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        postcard::from_bytes(&self.bytes[self.payload.clone()]).ok()
    }
}

impl Key {
    fn new(id: &str, secret: &str) -> Self {
        let derive = |purpose| crypto::derive::<_, hmac::Key>(secret, purpose, hmac::HMAC_SHA256);
        let fingerprint = hmac::sign(&derive("fingerprint"), id.as_bytes());
        Self {
            id: id.to_owned(),
            fingerprint: fingerprint
                .as_ref()
                .first_chunk()
                .map_or(0, |bytes| u64::from_le_bytes(*bytes)),
            by_purpose: ["session", "login state", "handoff"].map(derive),
        }
    }
}

impl Keyring {
    /// The ring of these IDs and secrets, which takes over from this one.
    pub fn succeeded_by<'a>(
        &self,
        keys: impl IntoIterator<Item = (&'a str, &'a str)>,
        signing_id: &str,
    ) -> Self {
        let keys: Vec<_> = keys.into_iter().map(|(id, secret)| Key::new(id, secret)).collect();
        let overlaps = keys.iter().any(|key| self.holds(key.fingerprint));
        Self {
            keys,
            signing_id: signing_id.to_owned(),
            lineage: self.lineage + u64::from(!overlaps),
        }
    }

    pub fn signing_id(&self) -> &str {
        &self.signing_id
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| key.id.as_str())
    }

    pub fn fate_of(&self, mark: KeyMark) -> KeyFate {
        if self.holds(mark.fingerprint) {
            KeyFate::Held
        } else if mark.lineage == self.lineage {
            KeyFate::Removed
        } else {
            KeyFate::Abandoned
        }
    }

    /// `None` while the ring is empty.
    pub fn sign(&self, purpose: Purpose, payload: &impl Serialize) -> Option<String> {
        let key = self.find(self.signing_id.as_bytes())?;
        let head = [&[VERSION, key.id.len().try_into().ok()?], key.id.as_bytes()].concat();
        let mut bytes = postcard::to_extend(payload, head).ok()?;
        let tag = hmac::sign(&key.by_purpose[purpose as usize], &bytes);
        bytes.extend(tag.as_ref());
        Some(crypto::encode(bytes))
    }

    pub fn verify(&self, purpose: Purpose, text: &[u8]) -> Option<Verified> {
        let bytes = crypto::decode(text)?;
        let (signed, tag) = bytes.split_last_chunk::<TAG_BYTES>()?;
        let [VERSION, id_length, rest @ ..] = signed else {
            return None;
        };
        let (id, payload) = rest.split_at_checked(usize::from(*id_length))?;
        let key = self.find(id)?;
        hmac::verify(&key.by_purpose[purpose as usize], signed, tag).ok()?;
        let payload = signed.len() - payload.len()..signed.len();
        Some(Verified {
            bytes,
            payload,
            key: KeyMark { fingerprint: key.fingerprint, lineage: self.lineage },
        })
    }

    fn find(&self, id: &[u8]) -> Option<&Key> {
        self.keys.iter().find(|key| key.id.as_bytes() == id)
    }

    fn holds(&self, fingerprint: u64) -> bool {
        self.keys.iter().any(|key| key.fingerprint == fingerprint)
    }
}
