//! An agent named pip, who signs lookups with the real `ssh-keygen`.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use reqwest::header::HeaderMap;
use tempfile::TempDir;

use super::shell::{line, run};
use super::visitor::{get, status};

pub const PATH: &str = "/api/box/unread";

pub struct Signer {
    key: String,
    _folder: TempDir,
}

impl Signer {
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let key = folder.path().join("key").display().to_string();
        run(&["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", &key], "").await.unwrap();
        Self { key, _folder: folder }
    }

    pub fn allowed_line(&self) -> String {
        format!("pip {}", std::fs::read_to_string(format!("{}.pub", self.key)).unwrap())
    }

    pub async fn sign(&self) -> HeaderMap {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let (time, nonce) = (now.as_secs().to_string(), format!("{:032x}", now.as_nanos()));
        let command = format!("ssh-keygen -Y sign -n box-api -f {}", self.key);
        let armor = line(&command, &format!("GET\n{PATH}\n\n{time}\n{nonce}")).await;
        let values = [
            ("identity", "pip".to_owned()),
            ("timestamp", time),
            ("nonce", nonce),
            ("signature", BASE64_STANDARD.encode(armor)),
        ];
        values
            .into_iter()
            .map(|(name, value)| (format!("x-box-{name}").parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    pub async fn look_up(&self, address: &str) -> Result<u16, String> {
        status(lookup(address, self.sign().await)).await
    }
}

pub fn lookup(address: &str, signed: HeaderMap) -> reqwest::RequestBuilder {
    get(address, "localhost", PATH).headers(signed)
}
