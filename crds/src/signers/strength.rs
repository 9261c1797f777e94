//! Keys and certificates that `ssh-keygen` would accept and we do not.

use ssh_key::public::KeyData;
use ssh_key::{Algorithm, Certificate};

pub(super) fn check_key(key: &KeyData) -> Result<(), &'static str> {
    match key {
        KeyData::Ed25519(_)
        | KeyData::Ecdsa(_)
        | KeyData::SkEd25519(_)
        | KeyData::SkEcdsaSha2NistP256(_) => Ok(()),
        KeyData::Rsa(rsa) => {
            // `key_size` rounds up to whole bytes, which would let 2,041 bits through.
            let top_byte = rsa.n().as_bytes().first();
            let unused_bits = top_byte.map_or(0, |byte| byte.leading_zeros());
            match rsa.key_size().saturating_sub(unused_bits) {
                2048..=8192 => Ok(()),
                _ => Err("an RSA key must have 2048 to 8192 bits"),
            }
        }
        KeyData::Certificate(certificate) => check_certificate(certificate),
        _ => Err("the key is not Ed25519, ECDSA or RSA"),
    }
}

pub(super) fn check_certificate(certificate: &Certificate) -> Result<(), &'static str> {
    // We cannot honour `source-address` or `force-command`, and ignoring them widens the grant.
    if !certificate.critical_options().is_empty() {
        return Err("the certificate has critical options");
    }
    if certificate.signature().algorithm() == (Algorithm::Rsa { hash: None }) {
        return Err("the certificate is signed with SHA-1");
    }
    check_key(certificate.public_key())?;
    check_key(certificate.signature_key())
}
