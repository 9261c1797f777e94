//! Boxes and their tunnels.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use boxgate_devstack::{DialError, Machine, Platform, Sandbox, StartError, preview_host, secret};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::{API_KEY, DOMAIN, Server, USER};

#[derive(Default)]
struct Guests(Mutex<State>);

#[derive(Default)]
struct State {
    stopped: bool,
    refusal: Option<StartError>,
    ports: HashMap<u16, Server>,
}

impl Machine for Guests {
    fn dial(&self, port: u16) -> BoxFuture<'_, Result<TcpStream, DialError>> {
        let state = self.0.lock();
        let (stopped, guest) = (state.stopped, state.ports.get(&port).map(Server::port));
        Box::pin(async move {
            if stopped {
                return Err(DialError::NotRunning);
            }
            let guest = guest.ok_or(io::Error::from(ErrorKind::ConnectionRefused))?;
            Ok(TcpStream::connect(("127.0.0.1", guest)).await?)
        })
    }

    fn ensure_ready(&self) -> BoxFuture<'_, Result<(), StartError>> {
        let mut state = self.0.lock();
        state.stopped &= state.refusal.is_some();
        Box::pin(std::future::ready(state.refusal.map_or(Ok(()), Err)))
    }
}

#[derive(Clone)]
pub struct TestBox {
    pub id: String,
    platform: Platform,
    guests: Arc<Guests>,
}

impl TestBox {
    pub(super) fn create(platform: &Platform, id: &str) -> Self {
        let guests = Arc::<Guests>::default();
        let mut sandbox = Sandbox::new(guests.clone());
        sandbox.members.extend([USER.into(), API_KEY.into()]);
        platform.records().boxes.insert(id.into(), sandbox);
        Self { id: id.into(), platform: platform.clone(), guests }
    }

    /// Declares a public tunnel. On a port that had one, this starts a new generation.
    pub fn public(&self, port: u16, guest: Server) -> Preview {
        self.declare(port, guest, None)
    }

    /// Declares a private tunnel with a new token.
    pub fn private(&self, port: u16, guest: Server) -> Preview {
        self.declare(port, guest, Some(secret::token()))
    }

    fn declare(&self, port: u16, guest: Server, token: Option<String>) -> Preview {
        self.guests.0.lock().ports.insert(port, guest.clone());
        self.edit(|sandbox| sandbox.declare(port, token.clone()));
        let token = token.unwrap_or_default();
        Preview { host: self.host(port), port, token, guest, sandbox: self.clone() }
    }

    /// The preview host of a port, declared or not.
    pub fn host(&self, port: u16) -> String {
        preview_host(&self.id, port, DOMAIN)
    }

    pub fn set_inbound(&self, enabled: bool) {
        self.edit(|sandbox| sandbox.inbound = enabled);
    }

    pub fn remove_member(&self, name: &str) {
        self.edit(|sandbox| sandbox.members.remove(name));
    }

    /// Cuts the guests' connections. The runner says `box_not_running` until an ensure-ready.
    /// For a service that is slow to listen after that, take its guest [`down`](Server::down).
    pub async fn stop(&self) {
        self.guests.0.lock().stopped = true;
        let guests: Vec<_> = self.guests.0.lock().ports.values().cloned().collect();
        for guest in guests.into_iter().filter(Server::is_up) {
            guest.down().await;
            guest.up();
        }
    }

    /// Starts the box behind the proxy's back.
    pub fn start(&self) {
        self.guests.0.lock().stopped = false;
    }

    pub fn is_running(&self) -> bool {
        !self.guests.0.lock().stopped
    }

    /// Makes ensure-ready fail for this reason, or work again.
    pub fn refuse_wake(&self, refusal: Option<StartError>) {
        self.guests.0.lock().refusal = refusal;
    }

    pub fn destroy(&self) {
        self.platform.records().boxes.remove(&self.id);
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Sandbox) -> T) -> T {
        change(self.platform.records().boxes.get_mut(&self.id).unwrap())
    }
}

/// A declared tunnel. It stands for its host wherever one is asked for.
#[derive(Clone)]
pub struct Preview {
    /// Without the proxy's port.
    pub host: String,
    pub port: u16,
    /// Empty on a public tunnel.
    pub token: String,
    pub guest: Server,
    pub sandbox: TestBox,
}

impl Preview {
    /// `/?boxlite-access-token=<token>`
    pub fn token_path(&self) -> String {
        format!("/?boxlite-access-token={}", self.token)
    }

    /// The origin that a proxy with `PROXY_PROTOCOL=http` expects with [`Self::host`].
    pub fn origin(&self) -> String {
        format!("http://{}", self.host)
    }

    pub fn revoke(&self) {
        self.sandbox.edit(|sandbox| sandbox.revoke(self.port));
    }
}

impl AsRef<str> for Preview {
    fn as_ref(&self) -> &str {
        &self.host
    }
}
