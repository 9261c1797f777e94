//! Randomness as a value, so that planning stays a pure function.

use ring::hmac;
use ring::rand::SystemRandom;

/// Good for one plan: the same purpose always gives the same text.
pub struct Seed(hmac::Key);

impl Seed {
    pub fn random() -> Self {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        Self(key.expect("the system has a random number generator"))
    }

    #[cfg(test)]
    pub fn fixed(number: usize) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, &number.to_be_bytes()))
    }

    /// 48 random bits that may be shown.
    pub fn id(&self, purpose: &str) -> String {
        self.mix(purpose, &[])[..12].to_owned()
    }

    /// `material` salted with this seed, as 64 hex digits.
    pub fn mix(&self, purpose: &str, material: &[u8]) -> String {
        hex::encode(hmac::sign(&self.0, &[purpose.as_bytes(), b"\0", material].concat()))
    }
}
