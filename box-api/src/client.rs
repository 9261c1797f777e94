//! Signing requests in process, for `boxgate dev` and the benchmark.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SystemRandom, generate};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use crate::auth::HEADERS;
pub use crate::auth::Message;

pub fn generate_key() -> ssh_key::Result<PrivateKey> {
    Ok(Ed25519Keypair::from_seed(&random()?).into())
}

/// The headers that authenticate `message` once, within the next five minutes.
pub fn sign(
    key: &PrivateKey,
    identity: &str,
    message: Message<'_>,
) -> ssh_key::Result<Vec<(&'static str, String)>> {
    let timestamp = jiff::Timestamp::now().as_second().to_string();
    let nonce = hex::encode(random::<16>()?);
    let text = message.canonical(&timestamp, &nonce);
    let signature = key.sign(message.namespace(), HashAlg::Sha512, text.as_bytes())?;
    let signature = STANDARD.encode(signature.to_pem(LineEnding::LF)?);
    let values = [identity.to_owned(), timestamp, nonce, signature];
    Ok(HEADERS.into_iter().zip(values).collect())
}

fn random<const N: usize>() -> ssh_key::Result<[u8; N]> {
    let bytes = generate(&SystemRandom::new()).map_err(|_| ssh_key::Error::Crypto)?;
    Ok(bytes.expose())
}
