//! An SSH signature and what it claims, checked as `ssh-keygen -Y verify` would.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use boxgate_crds::signers::AllowedSigners;
use jiff::Timestamp;
use ssh_key::encoding::{Decode, Decoder};
use ssh_key::public::KeyData;
use ssh_key::{Certificate, Fingerprint, HashAlg, PublicKey, SshSig};

use crate::error::Error;

pub(crate) struct Proof {
    identity: String,
    namespace: &'static str,
    text: String,
    signature: SshSig,
}

impl Proof {
    pub(super) fn new(
        identity: &str,
        namespace: &'static str,
        text: String,
        header: &str,
    ) -> Result<Self, Error> {
        let malformed = Error::Signature("X-Box-Signature is not base64 of an SSH signature");
        Ok(Self {
            identity: identity.into(),
            namespace,
            text,
            signature: decode(header).ok_or(malformed)?,
        })
    }

    /// A bare key, or a certificate.
    pub(super) fn presented_key(&self) -> &KeyData {
        self.signature.public_key()
    }

    fn signing_key(&self) -> &KeyData {
        let key = self.presented_key();
        key.certificate().map_or(key, Certificate::public_key)
    }

    /// What `ssh-keygen -l` prints for the key, with or without a certificate.
    pub fn fingerprint(&self) -> Fingerprint {
        self.signing_key().fingerprint(HashAlg::Sha256)
    }

    /// The identity is looked at last, so that timing does not tell which names a key has.
    pub(super) fn check(&self, signers: &AllowedSigners, now: Timestamp) -> Result<(), Error> {
        let wrong = "the signature does not match the request or its namespace";
        self.verify().map_err(|_| Error::Signature(wrong))?;
        let admitted = signers.admits(&self.identity, self.namespace, self.presented_key(), now);
        let unlisted = "no line admits this key for this identity, namespace and time";
        admitted.then_some(()).ok_or(Error::Signature(unlisted))
    }

    fn verify(&self) -> ssh_key::Result<()> {
        // The library verifies for bare keys only. Rebuilding the signature also empties its
        // reserved field, which OpenSSH ignores.
        let (key, sent) = (self.signing_key(), &self.signature);
        let (hash, signature) = (sent.hash_alg(), sent.signature().clone());
        let bare = SshSig::new(key.clone(), sent.namespace(), hash, signature)?;
        PublicKey::from(key.clone()).verify(self.namespace, self.text.as_bytes(), &bare)
    }
}

/// The library's PEM reader accepts armor that OpenSSH refuses, and the reverse.
fn decode(header: &str) -> Option<SshSig> {
    let armor = STANDARD_PAD_INDIFFERENT.decode(header).ok()?;
    let armor = String::from_utf8_lossy(&armor);
    let (inside, _) = armor
        .strip_prefix("-----BEGIN SSH SIGNATURE-----")
        .filter(|rest| rest.starts_with('\n') || rest.starts_with("\r\n"))?
        .split_once("\n-----END SSH SIGNATURE-----")?;
    let base64: String = inside.split_ascii_whitespace().collect();
    let blob = STANDARD.decode(base64).ok()?;
    let mut decoder = Decoder::from_bytes(&blob).ok()?;
    let signature = SshSig::decode(&mut decoder).ok()?;
    decoder.finish(signature).ok()
}
