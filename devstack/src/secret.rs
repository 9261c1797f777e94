//! Making and comparing credentials.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};

/// 256 random bits, as 43 base64url characters.
pub fn random() -> String {
    let bytes = generate::<[u8; 32]>(&SystemRandom::new()).expect("the system has randomness");
    URL_SAFE_NO_PAD.encode(bytes.expose())
}

/// A new access token for a private tunnel.
pub fn token() -> String {
    format!("blt_{}", random())
}

/// The SHA-256 of `text`, as 43 base64url characters.
pub fn hash(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
}

/// Compares hashes, so that the time taken says nothing about either secret.
pub(crate) fn same(a: &str, b: &str) -> bool {
    hash(a) == hash(b)
}

/// The credential in a `Bearer` header.
pub(crate) fn bearer<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()?.strip_prefix("Bearer ")
}
