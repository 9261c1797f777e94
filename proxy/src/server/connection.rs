//! Serves one client connection, from the PROXY preamble and TLS to the last request.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use axum::body::Body;
use http::{Method, Request, Version};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use hyper::service::service_fn;
use hyper_util::rt::TokioExecutor;
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::client_io::ClientIo;
use super::peer::{self, Exchange, Peer};
use super::watchdog::{Order, Watchdog};
use super::{preamble, router};
use crate::app::{App, Worker};
use crate::limits::{HEAD_TIMEOUT, MAX_HEADER_BYTES, MAX_HEADER_LINES, MAX_STREAMS};
use crate::net::socket::Socket;
use crate::settings::Settings;

static HTTP: LazyLock<auto::Builder<TokioExecutor>> = LazyLock::new(|| {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .header_read_timeout(None)
        .preserve_header_case(true)
        // The answer to CONNECT has no headers. The router dates the others.
        .auto_date_header(false)
        .max_headers(MAX_HEADER_LINES);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES)
        // Twice a stream's window, so that one upload that its guest ignores does not block the others.
        .initial_connection_window_size(2 << 20)
        .initial_stream_window_size(1 << 20)
        .max_pending_accept_reset_streams(2 * MAX_STREAMS as usize);
    builder
});

/// A connection that has been counted and not yet read from.
pub struct Arrival {
    pub address: IpAddr,
    pub is_over_limit: bool,
    pub slot: TaskTrackerToken,
}

pub async fn serve(worker: &'static Worker, stream: TcpStream, arrival: Arrival) {
    let app = worker.app;
    let (mut socket, mut address) = (Socket::tcp(stream), arrival.address);
    if app.settings.expects_preamble || app.settings.certificate.is_some() {
        let opening = tokio::time::timeout(HEAD_TIMEOUT, open(socket, address, &app.settings));
        (socket, address) = match Box::pin(opening).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(opened) => opened,
            Err(error) => {
                return tracing::debug!(%address, %error, "a connection ended before its first request");
            }
        };
    }
    let peer = Peer::new(address, arrival.is_over_limit, arrival.slot);
    let service = service_fn(|request| {
        let (request, exchange) = begin_exchange(app, &peer, request);
        async move {
            let response = router::route(worker, request, &exchange).await;
            Ok::<_, Infallible>(response.map(|body| Counted { body, _exchange: exchange }))
        }
    });
    let mut connection =
        pin!(HTTP.serve_connection_with_upgrades(ClientIo::new(socket, peer.clone()), service));
    let mut watchdog = Watchdog::new();
    let mut draining = pin!(app.draining.cancelled());
    let mut hears_drain = false;
    poll_fn(|cx| {
        // A client that breaks off is no news.
        if connection.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        // Polling takes a lock that all threads share. Once is enough until a signal has come.
        let is_draining =
            (!hears_drain || app.is_leaving()) && draining.as_mut().poll(cx).is_ready();
        hears_drain = true;
        match watchdog.check(cx, &peer.traffic, app, is_draining) {
            Order::CarryOn => {}
            Order::Close => connection.as_mut().graceful_shutdown(),
            Order::Drop => return Poll::Ready(()),
        }
        Poll::Pending
    })
    .await;
}

async fn open(
    mut socket: Socket,
    mut address: IpAddr,
    settings: &Settings,
) -> io::Result<(Socket, IpAddr)> {
    if settings.expects_preamble && peer::is_trusted(address, &settings.trusted_proxies) {
        let source;
        (socket, source) = preamble::read(socket).await?;
        address = source.unwrap_or(address);
    }
    if let Some(certificate) = &settings.certificate {
        socket = Socket::layered(certificate.acceptor().accept(socket).await?);
    }
    Ok((socket, address))
}

fn begin_exchange(
    app: &App,
    peer: &Arc<Peer>,
    request: Request<Incoming>,
) -> (Request<Body>, Exchange) {
    let traffic = &peer.traffic;
    let has_body = !request.body().is_end_stream();
    let is_connect = request.method() == Method::CONNECT;
    if !traffic.is_busy() {
        traffic.bytes.store(0, Relaxed);
    }
    traffic.count_request();
    traffic.has_partial_head.set(false);
    traffic.may_have_unread_body.set(has_body || is_connect);
    traffic.is_connecting.set(is_connect);
    traffic.is_http2.set(request.version() == Version::HTTP_2);
    let counted = |body| {
        if has_body {
            Body::new(Counted { body, _exchange: Exchange::new(peer) })
        } else {
            Body::empty()
        }
    };
    let exchange =
        if traffic.is_http2.get() { Exchange::of_stream(peer, app) } else { Exchange::new(peer) };
    (request.map(counted), exchange)
}

/// A body that keeps its connection busy.
struct Counted<B> {
    body: B,
    _exchange: Exchange,
}

impl<B: hyper::body::Body + Unpin> hyper::body::Body for Counted<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
