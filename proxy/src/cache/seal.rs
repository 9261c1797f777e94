//! Encrypts what is secret before it goes to Redis.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};

use crate::crypto;

pub struct Seal(LessSafeKey);

impl Seal {
    /// Whoever holds the API key can ask the API for the same secrets.
    pub fn new(api_key: &str) -> Self {
        Self(LessSafeKey::new(crypto::derive(api_key, "shared cache", &CHACHA20_POLY1305)))
    }

    /// The value opens only under the same `name`, so entries cannot be swapped between boxes.
    pub fn close(&self, name: &str, mut value: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = crypto::random::<NONCE_LEN>();
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(name),
                &mut value,
            )
            .ok()?;
        value.extend(nonce);
        Some(crypto::encode(value).into_bytes())
    }

    pub fn open(&self, name: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let mut sealed = crypto::decode(sealed)?;
        let (value, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let opened =
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), value);
        opened.ok().map(|value| value.to_vec())
    }
}
