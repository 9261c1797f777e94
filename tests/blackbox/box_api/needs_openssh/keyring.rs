//! Keys and certificates made by `ssh-keygen`, and both verifiers' verdicts on their signatures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA256, SHA512, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};

use super::*;

/// One signed request, not yet tied to an identity.
#[derive(Clone)]
pub struct Sample {
    pub armor: String,
    timestamp: i64,
    nonce: String,
}

impl Sample {
    fn unsigned() -> Self {
        Self { armor: String::new(), timestamp: now(), nonce: fresh_nonce() }
    }

    fn text(&self) -> String {
        format!("GET\n{UNREAD}\n\n{}\n{}", self.timestamp, self.nonce)
    }

    /// `key` is a file in the fleet's folder, perhaps followed by options of `ssh-keygen`.
    pub async fn signed_with(fleet: &Fleet, key: &str) -> Self {
        let mut sample = Self::unsigned();
        fleet.write("text", sample.text());
        let script = format!("ssh-keygen -q -Y sign -n box-api -f {key} < text");
        sample.armor = output_of(fleet, &script).await;
        sample
    }

    /// Plays a hardware token, and returns its public key's line too.
    pub fn from_security_key(ecdsa: bool) -> (String, Self) {
        let mut sample = Self::unsigned();
        let header = strings(&[b"box-api", b"", b"sha512"]);
        let hash = strings(&[digest(&SHA512, sample.text().as_bytes()).as_ref()]);
        let inner = digest(&SHA256, &[b"SSHSIG", &header[..], &hash].concat());
        let flags_and_counter = [1, 0, 0, 0, 7];
        let application = digest(&SHA256, b"ssh:");
        let signed = [application.as_ref(), &flags_and_counter, inner.as_ref()].concat();

        let (kind, public, signature) = if ecdsa {
            let (public, signature) = sign_p256(&signed);
            ("sk-ecdsa-sha2-nistp256@openssh.com", public, signature)
        } else {
            let pair = Ed25519KeyPair::from_seed_unchecked(&[9; 32]).unwrap();
            let public = strings(&[pair.public_key().as_ref()]);
            ("sk-ssh-ed25519@openssh.com", public, pair.sign(&signed).as_ref().into())
        };
        let public = [strings(&[kind.as_bytes()]), public, strings(&[b"ssh:"])].concat();
        let signature = [strings(&[kind.as_bytes(), &signature]), flags_and_counter.into()];
        let (key, signature) = (strings(&[&public]), strings(&[&signature.concat()]));
        sample.set_blob(&[b"SSHSIG\0\0\0\x01", &key[..], &header, &signature].concat());
        (format!("{kind} {}", STANDARD.encode(public)), sample)
    }

    pub fn blob(&self) -> Vec<u8> {
        let lines = self.armor.lines().filter(|line| !line.starts_with('-'));
        STANDARD.decode(lines.collect::<String>()).unwrap()
    }

    pub fn set_blob(&mut self, blob: &[u8]) {
        let base64 = STANDARD.encode(blob);
        self.armor =
            format!("-----BEGIN SSH SIGNATURE-----\n{base64}\n-----END SSH SIGNATURE-----\n");
    }

    pub fn request(&self, proxy: &Proxy, identity: &str) -> Request {
        let (timestamp, nonce) = (self.timestamp.to_string(), self.nonce.clone());
        let headers = signature_headers(identity, timestamp, nonce, &self.armor);
        proxy.get(DOMAIN, UNREAD).headers(&headers)
    }

    /// Whether OpenSSH and Boxgate accept it. The nonce is looked at only after the signature, so
    /// a refused replay counts as accepted and a sample can be used again.
    pub async fn verdicts(&self, fleet: &Fleet, proxy: &Proxy, identity: &str) -> (bool, bool) {
        fleet.write("text", self.text());
        fleet.write("signature", &self.armor);
        let verify = "ssh-keygen -Y verify -f signers -n box-api -s signature";
        let openssh = shell(fleet, &format!("TZ={ZONE} {verify} -I '{identity}' < text")).await;
        assert!(matches!(openssh.status.code(), Some(0 | 255)), "{openssh:?}");
        let reply = self.request(proxy, identity).await;
        assert!(matches!(reply.status.as_u16(), 200 | 401), "{reply:?}");
        let ours = reply.status == 200 || reply.json()["code"] == "NONCE_REUSED";
        (openssh.status.success(), ours)
    }
}

/// Five hours east of UTC, and in summer time on all but one day of the year.
pub const ZONE: &str = "AAA-5BBB,J1/12,J365/12";

fn sign_p256(message: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (algorithm, random) = (&ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
    let secret = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
    let pair = EcdsaKeyPair::from_pkcs8(algorithm, secret.as_ref(), &random).unwrap();
    let signature = pair.sign(&random, message).unwrap();
    let mpint = |number| {
        let number = ssh_key::encoding::Mpint::from_bytes(number).unwrap();
        ssh_key::encoding::Encode::encode_vec(&number).unwrap()
    };
    let public = strings(&[b"nistp256", pair.public_key().as_ref()]);
    (public, signature.as_ref().chunks(32).flat_map(mpint).collect())
}

/// SSH's wire format: each part after its length.
pub fn strings(parts: &[&[u8]]) -> Vec<u8> {
    let length = |part: &[u8]| u32::try_from(part.len()).unwrap().to_be_bytes();
    let prefixed = |part: &&[u8]| [&length(part), *part].concat();
    parts.iter().flat_map(prefixed).collect()
}

/// Makes a key in the fleet's folder, and returns its type and base64.
pub async fn generate(fleet: &Fleet, name: &str, options: &str) -> String {
    let script = format!("ssh-keygen -q -N '' -C '' -f {name} {options}; cat {name}.pub");
    output_of(fleet, &script).await.trim().into()
}

/// Has `ca` certify the key `name`, and signs with the certificate.
pub async fn certified(fleet: &Fleet, name: &str, ca: &str, options: &str) -> Sample {
    let script = format!("ssh-keygen -q -s {ca} -I id {options} {name}.pub");
    output_of(fleet, &script).await;
    Sample::signed_with(fleet, &format!("{name}-cert.pub")).await
}
