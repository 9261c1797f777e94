//! A small fleet, and a client that signs by the specification without the server's code.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};
use tempfile::TempDir;

pub use crate::support::*;

pub const UNREAD: &str = "/api/box/unread";
pub const ROUTES: [&str; 4] = ["/api/box/fleet", "/api/box/threads", UNREAD, "/api/box/dm/log"];

/// Its folder holds the signers and the data. `pip`, `opm` and the fleet reader `boss` each have
/// a key, good for their name with and without `operator-`.
pub struct Fleet {
    pub stack: Stack,
    folder: TempDir,
}

impl Fleet {
    pub fn new() -> Self {
        let fleet = Self { stack: Stack::start(), folder: TempDir::new().unwrap() };
        let line = |name| Signer::new(name).line(&format!("{name},operator-{name}"));
        fleet.write("signers", ["pip", "opm", "boss"].map(line).concat());
        let rows = |owner: &str| json!([{owner: "pip", "n": 1}, {owner: "opm", "n": 2}]);
        for (file, list, owner) in [
            ("fleet.json", "fleet", "node"),
            ("unread.json", "nodes", "node"),
            ("threads.json", "threads", "agent"),
        ] {
            fleet.write(file, json!({"ok": true, list: rows(owner)}).to_string());
        }
        let log = [(1, "opm", "pip"), (2, "pip", "646"), (3, "opm", "646")];
        fleet.write("dm-log.jsonl", log.map(dm).concat());
        fleet
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn proxy(&self) -> Launch {
        self.proxy_with("BOX_API_DATA_DIR", self.path("").to_str().unwrap())
    }

    pub fn proxy_with(&self, backend: &str, value: &str) -> Launch {
        (self.stack.proxy())
            .env("BOX_API_ALLOWED_SIGNERS", self.path("signers"))
            .env("BOX_API_FLEET_READERS", "nobody, boss")
            .env(backend, value)
    }

    /// A proxy whose backend is this shell script, which finds the fleet's folder in `$FLEET`.
    pub fn proxy_running(&self, script: &str) -> Launch {
        self.write("my backend", script);
        let command = format!("sh '{}'", self.path("my backend").display());
        self.proxy_with("BOX_API_COMMAND", &command).env("FLEET", self.path(""))
    }
}

/// A backend script that answers `{"args": [its arguments]}`.
pub const ECHO_ARGS: &str =
    r#"args=$(printf '"%s",' "$@"); printf '{"fleet": [], "args": [%s]}' "${args%,}""#;

pub fn dm((n, from, to): (u32, &str, &str)) -> String {
    json!({"n": n, "agent": from, "to": to}).to_string() + "\n"
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn fresh_nonce() -> String {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    format!("{:032x}", SERIAL.fetch_add(1, Ordering::Relaxed))
}

/// Change its fields to sign in other ways.
#[derive(Clone)]
pub struct Signer {
    pub key: PrivateKey,
    pub identity: String,
    /// By default the present, a fresh nonce, and the route's own namespace.
    pub timestamp: Option<String>,
    pub nonce: Option<String>,
    pub namespace: Option<&'static str>,
}

impl Signer {
    /// The key follows from the name.
    pub fn new(name: &str) -> Self {
        let seed = digest(&SHA256, name.as_bytes());
        Self {
            key: Ed25519Keypair::from_seed(seed.as_ref().try_into().unwrap()).into(),
            identity: name.into(),
            timestamp: None,
            nonce: None,
            namespace: None,
        }
    }

    pub fn named(mut self, identity: &str) -> Self {
        self.identity = identity.into();
        self
    }

    pub fn at(mut self, timestamp: impl std::fmt::Display) -> Self {
        self.timestamp = Some(timestamp.to_string());
        self
    }

    /// Its line for a signers file.
    pub fn line(&self, principals: &str) -> String {
        let key = self.key.public_key().to_openssh().unwrap();
        format!("{principals} {key}\n")
    }

    /// Signs the query as it is given, so that must be sorted.
    pub fn sign(&self, target: &str) -> Signed {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Signed {
            target: target.into(),
            body: None,
            headers: self.headers("box-api", &format!("GET\n{path}\n{query}")),
        }
    }

    pub fn sign_exec(&self, body: impl std::fmt::Display) -> Signed {
        let body = body.to_string();
        let hash = hex::encode(digest(&SHA256, body.as_bytes()));
        Signed {
            target: "/exec".into(),
            body: Some(body),
            headers: self.headers("exec-constrained", &format!("POST\n/exec\n{hash}")),
        }
    }

    pub fn get(&self, proxy: &Proxy, target: &str) -> Request {
        self.sign(target).to(proxy)
    }

    pub fn exec(&self, proxy: &Proxy, op: &str, args: &Value) -> Request {
        self.sign_exec(json!({"op": op, "args": args})).to(proxy)
    }

    fn headers(&self, namespace: &str, request: &str) -> Vec<(&'static str, String)> {
        let timestamp = self.timestamp.clone().unwrap_or_else(|| now().to_string());
        let nonce = self.nonce.clone().unwrap_or_else(fresh_nonce);
        let text = format!("{request}\n{timestamp}\n{nonce}");
        let namespace = self.namespace.unwrap_or(namespace);
        let signature = self.key.sign(namespace, HashAlg::Sha512, text.as_bytes());
        let armor = signature.unwrap().to_pem(LineEnding::LF).unwrap();
        signature_headers(&self.identity, timestamp, nonce, armor)
    }
}

pub fn signature_headers(
    identity: &str,
    timestamp: String,
    nonce: String,
    armor: impl AsRef<[u8]>,
) -> Vec<(&'static str, String)> {
    vec![
        ("x-box-identity", identity.into()),
        ("x-box-timestamp", timestamp),
        ("x-box-nonce", nonce),
        ("x-box-signature", STANDARD.encode(armor)),
    ]
}

/// A request that can be altered, and sent any number of times.
#[derive(Clone)]
pub struct Signed {
    pub target: String,
    pub body: Option<String>,
    pub headers: Vec<(&'static str, String)>,
}

impl Signed {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        let header = self.headers.iter_mut().find(|(key, _)| *key == name);
        header.unwrap().1 = value.into();
        self
    }

    pub fn to(&self, proxy: &Proxy) -> Request {
        let request = match &self.body {
            Some(body) => proxy.post(DOMAIN, &self.target).body(body.clone()),
            None => proxy.get(DOMAIN, &self.target),
        };
        request.headers(&self.headers)
    }
}

pub fn pip() -> Signer {
    Signer::new("pip")
}

pub fn boss() -> Signer {
    Signer::new("boss")
}

impl Reply {
    /// Checks that this is a box-api error, and returns its text.
    #[track_caller]
    pub fn refused(&self, status: u16) -> String {
        let body = self.assert_status(status).json();
        assert!(body["ok"] == false && body["code"].is_string(), "{self:?}");
        assert_eq!(self.header("cache-control"), Some("no-store"));
        assert_eq!(self.header("retry-after").is_some(), status == 503);
        body["error"].as_str().unwrap().into()
    }

    /// The `n` of each row in a successful answer's list.
    #[track_caller]
    pub fn rows(&self, list: &str) -> Vec<u64> {
        let body = self.assert_status(200).json();
        let rows = body[list].as_array().unwrap().iter();
        rows.map(|row| row["n"].as_u64().unwrap()).collect()
    }
}

/// Sends 50 copies of one request at once, spread over the replicas.
pub async fn assert_served_exactly_once(replicas: &[&Proxy]) {
    for proxy in replicas {
        eventually(async || pip().get(proxy, UNREAD).await.status == 200).await;
    }
    let signed = pip().sign(UNREAD);
    let copies = replicas.iter().cycle().take(50);
    let replies = futures_util::future::join_all(copies.map(|p| signed.to(p).into_future())).await;
    let count = |status: u16| replies.iter().filter(|r| r.status == status).count();
    assert_eq!((count(200), count(401)), (1, 49));
}

/// With `BOX_API_MAX_NONCES=20`.
pub async fn assert_one_signer_cannot_fill_the_store(proxy: &Proxy) {
    let first = pip().sign(UNREAD);
    first.to(proxy).await.assert_status(200);
    for _ in 0..9 {
        pip().get(proxy, UNREAD).await.assert_status(200);
    }
    let alias = pip().named("operator-pip");
    assert!(alias.get(proxy, UNREAD).await.refused(503).contains("full"));
    first.to(proxy).await.refused(401);
    boss().get(proxy, UNREAD).await.assert_status(200);
}

/// What `/status` lists.
pub async fn problems(proxy: &Proxy) -> Vec<String> {
    serde_json::from_value(proxy.admin("/status").await.json()["problems"].take()).unwrap()
}
