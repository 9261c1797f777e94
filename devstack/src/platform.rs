//! The records that the control plane, the runner and the sign-in share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use crate::Machine;

/// A shared handle on the [`Records`].
#[derive(Clone)]
pub struct Platform(Arc<Mutex<Records>>);

impl Platform {
    pub fn new(proxy_key: &str, runner_url: &str) -> Self {
        Self(Arc::new(Mutex::new(Records {
            proxy_keys: vec![proxy_key.to_owned()],
            runner_url: runner_url.to_owned(),
            runner_key: crate::secret::random(),
            oidc: Oidc::default(),
            boxes: HashMap::new(),
            bearers: HashMap::new(),
        })))
    }

    /// A change made here applies to the very next call.
    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock()
    }
}

pub struct Records {
    /// Each of these is accepted as `PROXY_API_KEY`.
    pub proxy_keys: Vec<String>,
    pub runner_url: String,
    pub runner_key: String,
    pub oidc: Oidc,
    /// By box ID.
    pub boxes: HashMap<String, Sandbox>,
    /// Valid API keys and access tokens.
    pub bearers: HashMap<String, Principal>,
}

/// What `/config` says about sign-in. All empty means that there is none.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub audience: String,
}

/// Whom a bearer stands for, by the name under which [`Sandbox::members`] lists them.
#[derive(Clone)]
pub enum Principal {
    ApiKey(String),
    User(String),
}

pub struct Sandbox {
    pub machine: Arc<dyn Machine>,
    pub inbound: bool,
    /// The users and API keys of the box's organization.
    pub members: HashSet<String>,
    /// Every port ever declared.
    pub tunnels: HashMap<u16, Tunnel>,
}

#[derive(Default)]
pub struct Tunnel {
    pub active: bool,
    pub generation: u64,
    /// `None` on a public tunnel.
    pub token: Option<String>,
}

impl Sandbox {
    pub fn new(machine: Arc<dyn Machine>) -> Self {
        Self { machine, inbound: true, members: HashSet::new(), tunnels: HashMap::new() }
    }

    /// Opens a tunnel, private if it has a token. Whatever the port had before is revoked.
    pub fn declare(&mut self, port: u16, token: Option<String>) {
        self.revoke(port);
        let tunnel = self.tunnels.entry(port).or_default();
        *tunnel = Tunnel { active: true, generation: tunnel.generation + 1, token };
    }

    pub fn revoke(&mut self, port: u16) {
        if let Some(tunnel) = self.tunnels.get_mut(&port).filter(|tunnel| tunnel.active) {
            tunnel.active = false;
            tunnel.generation += 1;
        }
    }

    pub(crate) fn open_tunnel(&self, port: u16) -> Option<&Tunnel> {
        self.tunnels.get(&port).filter(|tunnel| tunnel.active && self.inbound)
    }
}

/// The preview host of a box's port. The ID is in hex because host names lose their letter case.
pub fn preview_host(box_id: &str, port: u16, domain: &str) -> String {
    format!("{port}-d-{}.{domain}", hex::encode(box_id))
}
