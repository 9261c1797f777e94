//! A key that is made and used in process, so that `boxgate dev` starts without `ssh-keygen`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SystemRandom, generate};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use crate::auth::{HEADERS, Message};

pub struct ThrowawayKey(PrivateKey);

impl ThrowawayKey {
    pub fn generate() -> ssh_key::Result<Self> {
        Ok(Self(Ed25519Keypair::from_seed(&random()?).into()))
    }

    /// Writes the private key for `ssh-keygen -Y sign`, readable by its owner alone.
    pub fn save(&self, path: &std::path::Path) -> ssh_key::Result<()> {
        self.0.write_openssh_file(path, LineEnding::LF)
    }

    /// The key as an allowed signers line has it.
    pub fn public(&self) -> ssh_key::Result<String> {
        self.0.public_key().to_openssh()
    }

    /// The header lines that authenticate one `GET` of `path`, within the next five minutes.
    pub fn sign(&self, identity: &str, path: &str) -> ssh_key::Result<Vec<String>> {
        let timestamp = jiff::Timestamp::now().as_second().to_string();
        let nonce = hex::encode(random::<16>()?);
        let message = Message::Rest { path, query: "" };
        let text = message.canonical(&timestamp, &nonce);
        let signature = (self.0).sign(message.namespace(), HashAlg::Sha512, text.as_bytes())?;
        let signature = STANDARD.encode(signature.to_pem(LineEnding::LF)?);
        let lines = HEADERS.iter().zip([identity, &timestamp, &nonce, &signature]);
        Ok(lines.map(|(name, value)| format!("{name}: {value}")).collect())
    }
}

fn random<const N: usize>() -> ssh_key::Result<[u8; N]> {
    let bytes = generate(&SystemRandom::new()).map_err(|_| ssh_key::Error::Crypto)?;
    Ok(bytes.expose())
}
