//! HTTP as somebody else's server and client speak it arrives as it was meant.

mod grpc;
mod http2;
mod needs_openssh;
mod requests;
mod responses;
mod stale_connections;
mod upgrades;
mod uploads;

use tokio::sync::mpsc;

use crate::support::*;

/// A public preview behind one replica, which has one pool of connections.
async fn serve(guest: Server) -> (Stack, Preview, Proxy) {
    let stack = Stack::start();
    let app = stack.public(guest);
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    (stack, app, proxy)
}

/// A preview whose guest is played by the test, byte by byte.
struct Wire {
    stack: Stack,
    app: Preview,
    proxy: Proxy,
    connections: mpsc::UnboundedReceiver<Raw>,
}

impl Wire {
    async fn start() -> Self {
        let (accepted, connections) = mpsc::unbounded_channel();
        let guest = Server::raw(move |peer| {
            accepted.send(peer).ok();
            async {}
        });
        let (stack, app, proxy) = serve(guest).await;
        Self { stack, app, proxy, connections }
    }

    /// A client that has sent a request's line, `Host`, and then `rest`.
    async fn client(&self, line: &str, rest: &str) -> Raw {
        let mut client = self.proxy.raw().await;
        let host = &self.app.host;
        client.send(format!("{line}\r\nHost: {host}\r\n{rest}")).await;
        client
    }

    fn request(&self, method: &str) -> Request {
        self.proxy.request(method, &self.app, "/")
    }

    /// The guest's side of its next connection, and the first head on it.
    async fn guest(&mut self) -> (Raw, String) {
        let mut guest = patiently(self.connections.recv()).await.unwrap();
        let head = guest.read_head().await;
        (guest, head)
    }
}

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// The value of a header in a head, whatever the case of its name.
fn header_in<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = head.lines().filter_map(|line| line.split_once(": "));
    let found = lines.find(|(found, _)| found.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value)
}

#[track_caller]
fn assert_starts(text: &str, prefix: &str) {
    assert!(text.starts_with(prefix), "{text:?} is no {prefix:?}");
}
