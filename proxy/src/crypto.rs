//! Short names for the `ring` and `base64` calls that several modules make.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hkdf};

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> [u8; 32] {
    let digest = digest::digest(&digest::SHA256, bytes.as_ref());
    digest.as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// A key that serves one `purpose` and tells nothing about `secret` or its other keys.
pub fn derive<A, K>(secret: &str, purpose: &str, algorithm: A) -> K
where
    A: hkdf::KeyType,
    K: for<'a> From<hkdf::Okm<'a, A>>,
{
    let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"boxgate").extract(secret.as_bytes());
    root.expand(&[purpose.as_bytes()], algorithm)
        .expect("keys are far shorter than HKDF's limit")
        .into()
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn decode(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
