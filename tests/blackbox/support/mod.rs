//! The harness: the built program in front of `boxgate-devstack`, with every peer under control.
//!
//! ```ignore
//! use crate::support::*;
//!
//! #[tokio::test]
//! async fn a_revoked_tunnel_is_refused() {
//!     let stack = Stack::start();
//!     let app = stack.private(Server::echo());
//!     let proxy = stack.proxy().env("WAKE_TIMEOUT_SEC", "5").start().await;
//!
//!     let jar = Jar::default();
//!     proxy.get(&app, &app.token_path()).jar(&jar).await.assert_status(200);
//!     assert_eq!(app.guest.last().header("cookie"), None);
//!
//!     app.revoke();
//!     proxy.get(&app, "/").jar(&jar).await.assert_error(404, "TUNNEL_ACCESS_DENIED");
//!     assert_eq!(stack.count(Call::Dial), 1);
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | make boxes and tunnels; revoke, stop, wake; change members | [`Stack`], [`TestBox`], [`Preview`] |
//! | see, hold, delay or replace calls to the API, runner and IdP | [`Call`], [`Calls`], [`Answer`] |
//! | be a guest or any other peer; take one down and bring it back | [`Server`] |
//! | run `boxgate`, one replica or several; read its log; signal it | [`Launch`], [`Program`], [`Proxy`] |
//! | speak HTTP/1.1, WebSocket or CONNECT | [`Request`], [`Reply`], [`Jar`] |
//! | speak HTTP/2 | [`Http2Connection`] |
//! | try one thing as HTTP, WebSocket and CONNECT at once | [`Proxy::every_kind`] |
//! | speak bytes | [`Raw`] |
//! | wait | [`eventually`], [`patiently`], [`still_pending`] |
//!
//! The stack runs on the test's own runtime, so never block it: run tools with `tokio::process`.
//! Every wait fails after [`PATIENCE`], and a failing test prints the program's output.

mod access;
mod boxes;
mod calls;
mod client;
mod http2;
mod jar;
mod program;
mod raw;
mod server;
mod stack;

use std::time::Duration;

pub use access::Replies;
pub use boxes::{Preview, TestBox};
pub use calls::{Answer, Call, Calls, Seen};
pub use client::{Connection, Reply, Request, WebSocket, assert_echoes};
pub use http2::Http2Connection;
pub use jar::Jar;
pub use program::{Launch, Program, Proxy};
pub use raw::Raw;
pub use rustix::process::Signal;
pub use server::{ReservedPort, Server};
pub use stack::{API_KEY, DOMAIN, PROXY_KEY, Stack, USER, USER_TOKEN};

pub const SESSION_COOKIE: &str = "__Host-boxlite-tunnel-session";
pub const TOKEN_HEADER: &str = "x-boxlite-access-token";
pub const BEARER_HEADER: &str = "x-boxlite-authorization";
/// The `code` of every refusal that concerns a tunnel or a credential.
pub const DENIED: &str = "TUNNEL_ACCESS_DENIED";

/// Long, because it only bounds a failing test on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Awaits `future`, failing the test if that takes over [`PATIENCE`].
#[track_caller]
pub fn patiently<T>(future: impl IntoFuture<Output = T>) -> impl Future<Output = T> {
    let caller = std::panic::Location::caller();
    let limited = tokio::time::timeout(PATIENCE, future);
    async move { limited.await.unwrap_or_else(|_| panic!("gave up waiting at {caller}")) }
}

/// Waits until `condition` holds: `eventually(async || stack.count(Call::Dial) == 2).await`.
#[track_caller]
pub fn eventually(mut condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    patiently(async move {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
}

/// Whether `future` is unfinished a moment from now. Load can make this true, but never false.
pub async fn still_pending(future: impl IntoFuture) -> bool {
    tokio::time::timeout(Duration::from_millis(200), future).await.is_err()
}

/// For a test that opens thousands of sockets.
pub fn raise_descriptor_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
}

/// A body that never pauses and never ends.
pub fn endless_body() -> axum::body::Body {
    let block = Ok::<&[u8], std::convert::Infallible>(&[b'x'; 16 * 1024]);
    axum::body::Body::from_stream(futures_util::stream::repeat(block))
}

/// A header's value, which must not be repeated.
#[track_caller]
fn only_header<'a>(headers: &'a http::HeaderMap, name: &str) -> Option<&'a str> {
    assert!(headers.get_all(name).iter().count() <= 1, "{name} is repeated in {headers:?}");
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
}
