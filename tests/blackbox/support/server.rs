//! A server on loopback: a guest, or any other peer of the proxy.

use std::sync::Arc;

use axum::extract::ws::WebSocketUpgrade;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::response::IntoResponse;
use axum::{Extension, Router};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Raw, Request, Seen};

/// A port that refuses connections and is given to nobody else, until someone binds it by number.
pub struct ReservedPort(TcpSocket);

impl ReservedPort {
    pub fn new() -> Self {
        Self(bind(0))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

fn bind(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).unwrap();
    socket
}

/// Listens from the moment it is made until its last clone is dropped.
#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    port: ReservedPort,
    serve: Box<dyn Fn(TcpListener) -> BoxFuture<'static, ()> + Send + Sync>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    /// Serves a router over HTTP/1.1 and h2c.
    pub fn router(router: Router) -> Self {
        Self::router_at(|_| router)
    }

    /// The same, for a router that must know its own URL.
    pub fn router_at(make: impl FnOnce(&str) -> Router) -> Self {
        let port = ReservedPort::new();
        let router = make(&url(&port));
        Self::start(port, move |listener| {
            boxgate_devstack::serve(listener, router.clone()).map(drop).boxed()
        })
    }

    /// Records each request (see [`Self::seen`]) and answers 200 with its body, or echoes a WebSocket.
    pub fn echo() -> Self {
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = seen.clone();
        let handler = async move |Extension(down): Extension<CancellationToken>,
                                  upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
                                  request: axum::extract::Request| {
            let (request, _) = Seen::read(request).await;
            log.lock().push(request.clone());
            let Ok(upgrade) = upgrade else {
                return request.body.into_response();
            };
            let echo = boxgate_devstack::sample::echo;
            upgrade.on_upgrade(move |socket| down.run_until_cancelled_owned(echo(socket)).map(drop))
        };
        let mut server = Self::router(Router::new().fallback(handler));
        Arc::get_mut(&mut server.0).unwrap().seen = seen;
        server
    }

    /// Runs `handle` on each connection: `Server::raw(async |mut peer| peer.send("hi").await)`.
    pub fn raw<F>(handle: impl Fn(Raw) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self::start(ReservedPort::new(), move |listener| {
            let handle = handle.clone();
            Box::pin(async move {
                let mut connections = JoinSet::new();
                while let Ok((stream, _)) = listener.accept().await {
                    connections.spawn(handle(Raw::new(stream)));
                }
            })
        })
    }

    /// Reads one request head on each connection, answers with exactly these bytes, and hangs up.
    pub fn canned(answer: impl AsRef<[u8]>) -> Self {
        let answer = answer.as_ref().to_vec();
        Self::raw(move |mut peer| {
            let answer = answer.clone();
            async move {
                peer.read_head().await;
                peer.send(answer).await;
            }
        })
    }

    fn start(
        port: ReservedPort,
        serve: impl Fn(TcpListener) -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        let inner =
            Inner { port, serve: Box::new(serve), task: Mutex::default(), seen: Arc::default() };
        let server = Self(Arc::new(inner));
        server.up();
        server
    }

    pub fn port(&self) -> u16 {
        self.0.port.number()
    }

    pub fn url(&self) -> String {
        url(&self.0.port)
    }

    /// A request straight to this server, past the proxy.
    pub fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.port(), method, format!("127.0.0.1:{}", self.port()), target)
    }

    /// Closes its connections and refuses new ones. The port stays its own.
    pub async fn down(&self) {
        let task = self.0.task.lock().take();
        if let Some(task) = task {
            task.abort();
            task.await.ok();
        }
    }

    pub fn up(&self) {
        self.0.task.lock().get_or_insert_with(|| {
            let listener = bind(self.port()).listen(4096).unwrap();
            AbortOnDropHandle::new(tokio::spawn((self.0.serve)(listener)))
        });
    }

    pub fn is_up(&self) -> bool {
        self.0.task.lock().is_some()
    }

    /// What an [`echo`](Self::echo) server has received, oldest first.
    pub fn seen(&self) -> Vec<Seen> {
        self.0.seen.lock().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Seen {
        self.seen().pop().expect("no request has reached this echo server")
    }
}

fn url(port: &ReservedPort) -> String {
    format!("http://127.0.0.1:{}", port.number())
}
