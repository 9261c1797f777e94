//! The cookie key ring. A key is published, then signs, then retires, and each step waits for
//! evidence from every replica, so that no cookie ever meets a replica that lacks its key.

use boxgate_crds::live::{CookieKey, CookieKeys};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::notice::Notice;
use crate::replica::Report;
use crate::seed::Seed;

/// How far the clock of the replica that signed a cookie may be ahead.
const CLOCK_SKEW_SEC: i64 = 60;
/// Assumed while no replica has reported its own.
const DEFAULT_SESSION_LIFETIME_SEC: i64 = 3600;
/// A schedule much shorter than the session lifetime waits here rather than overfill the Secret.
const MAX_RETIRING_KEYS: usize = 256;
/// A shorter key of the user's own is salted, as it could be guessed from a cookie.
const STRONG_KEY_BYTES: usize = 32;
/// A replica that takes longer than this to load a key is in the way, not just slow.
const PATIENCE_SEC: i64 = 15;

/// Where keys should come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Generated {
        every_sec: i64,
    },
    Own(&'a [u8]),
    /// The input is bad or missing, so no new rotation starts.
    Unavailable,
}

/// Times are Unix seconds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ring {
    epoch: i64,
    /// Once everyone has been signed out, the user's own key is never again used as it is.
    salted: bool,
    signing: Key,
    next: Option<Key>,
    retiring: Vec<Retiring>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Key {
    id: String,
    secret: String,
    /// The digest of the user's own key, if this one was made from it.
    origin: Option<String>,
    /// When the key was published or, once it signs, promoted.
    since: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retiring {
    key: Key,
    /// The longest that any replica has reported since the key was replaced.
    session_lifetime_sec: Option<i64>,
    /// When every replica was first seen to sign with some other key.
    unused_since: Option<i64>,
}

impl Source<'_> {
    fn origin(self) -> Option<String> {
        match self {
            Self::Own(key) => Some(hex::encode(digest(&SHA256, key))),
            Self::Generated { .. } | Self::Unavailable => None,
        }
    }

    fn make_key(self, salted: bool, seed: &Seed, now: i64) -> Key {
        let own = if let Self::Own(key) = self { key } else { &[] };
        let as_it_is =
            !salted && own.len() >= STRONG_KEY_BYTES && own.iter().all(u8::is_ascii_graphic);
        Key {
            id: format!("k{}", seed.id("key id")),
            secret: if as_it_is {
                String::from_utf8_lossy(own).into_owned()
            } else {
                seed.mix("key", own)
            },
            origin: self.origin(),
            since: now,
        }
    }
}

impl Retiring {
    fn is_due(&self, now: i64) -> bool {
        let lifetime = self.session_lifetime_sec.unwrap_or(DEFAULT_SESSION_LIFETIME_SEC);
        self.unused_since.is_some_and(|since| now - since - CLOCK_SKEW_SEC > lifetime)
    }
}

impl Ring {
    /// A ring whose only key signs at once.
    pub fn new(source: Source, epoch: i64, salted: bool, seed: &Seed, now: i64) -> Self {
        let signing = source.make_key(salted, seed, now);
        Self { epoch, salted, signing, next: None, retiring: Vec::new() }
    }

    /// Follows the resource: signs everyone out, or publishes a key for verifying only.
    pub fn follow(&mut self, source: Source, epoch: i64, seed: &Seed, now: i64) -> Option<Notice> {
        if epoch != self.epoch {
            *self = Self::new(source, epoch, true, seed, now);
            let message =
                format!("The epoch is now {epoch}: only key {} is accepted", self.signing.id);
            return Some(Notice::normal("SessionsRevoked", message));
        }
        let origin = source.origin();
        let due = match source {
            Source::Unavailable => return None,
            Source::Own(_) => false,
            Source::Generated { every_sec } => {
                now - self.signing.since >= every_sec && self.retiring.len() < MAX_RETIRING_KEYS
            }
        };
        // A key that has never signed can be withdrawn at any time.
        self.next.take_if(|next| next.origin != origin);
        if self.next.is_some() || (self.signing.origin == origin && !due) {
            return None;
        }
        let next = self.next.insert(source.make_key(self.salted, seed, now));
        let message = format!("Key {} will sign once every replica has it", next.id);
        Some(Notice::normal("KeyPublished", message))
    }

    /// Promotes and retires keys as far as the replicas' reports allow.
    pub fn advance(&mut self, reports: &[Report], now: i64) -> Vec<Notice> {
        let answers = || reports.iter().filter_map(|report| report.status.as_ref().ok());
        let all_answered = answers().count() == reports.len();
        let longest = answers().map(|status| status.session_lifetime_sec).max();
        let longest = longest.map(|seconds| i64::try_from(seconds).unwrap_or(i64::MAX));
        let mut notices = Vec::new();

        self.retiring.retain_mut(|old| {
            old.session_lifetime_sec = old.session_lifetime_sec.max(longest);
            if answers().any(|status| status.signing_key == old.key.id) {
                old.unused_since = None;
            } else if all_answered {
                old.unused_since.get_or_insert(now);
            }
            let retire = all_answered && old.is_due(now);
            if retire {
                let message = format!("Every cookie of key {} has expired", old.key.id);
                notices.push(Notice::normal("KeyRetired", message));
            }
            !retire
        });

        let everywhere =
            |next: &mut Key| all_answered && answers().all(|status| status.keys.contains(&next.id));
        if let Some(next) = self.next.take_if(everywhere) {
            notices.push(Notice::normal("KeyPromoted", format!("Key {} now signs", next.id)));
            let key = std::mem::replace(&mut self.signing, Key { since: now, ..next });
            self.retiring.push(Retiring { key, session_lifetime_sec: longest, unused_since: None });
        }
        notices
    }

    /// Why this replica holds up a promotion or a retirement, if it does.
    pub fn blocked_by(&self, report: &Report, now: i64) -> Option<String> {
        let overdue = |key: &Key| now - key.since > PATIENCE_SEC;
        let fault = match &report.status {
            Err(fault) => {
                let waits = |old: &Retiring| old.unused_since.is_none() || old.is_due(now);
                (self.next.is_some() || self.retiring.iter().any(waits)).then(|| fault.to_string())
            }
            Ok(status) => match &self.next {
                Some(next) if overdue(next) && !status.keys.contains(&next.id) => {
                    Some(format!("has not loaded key {}", next.id))
                }
                _ => (overdue(&self.signing)
                    && self.retiring.iter().any(|old| old.key.id == status.signing_key))
                .then(|| format!("still signs with key {}", status.signing_key)),
            },
        };
        fault.map(|fault| format!("Pod {} {fault}", report.pod))
    }

    pub fn signing_since(&self) -> i64 {
        self.signing.since
    }

    /// The ring as replicas load it, oldest key first.
    pub fn published(&self) -> CookieKeys {
        let keys =
            self.retiring.iter().map(|old| &old.key).chain([&self.signing]).chain(&self.next);
        CookieKeys {
            sign_with: self.signing.id.clone(),
            keys: keys
                .map(|key| CookieKey { id: key.id.clone(), secret: key.secret.clone() })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests;
