//! An HTTP client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::Either;
use http::{Request, Response};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::coop::unconstrained;

use super::driver::Driver;
use super::link_io::LinkIo;
use super::socket::Socket;
use crate::limits::{MAX_HEADER_BYTES, MAX_HEADER_LINES};

/// How often a busy HTTP/2 connection is pinged, and how long the answer may take. gRPC servers
/// hang up on clients that ping more often than every five minutes.
const HTTP2_PING: (Duration, Duration) = (Duration::from_secs(330), Duration::from_secs(20));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http1,
    /// HTTP/1.1 that keeps the letter case of header names, which some WebSocket peers rely on.
    Http1Verbatim,
    Http2,
}

pub type SendError = TrySendError<Request<Body>>;

pub enum Link {
    Http1(http1::SendRequest<Body>, Driver),
    Http2(http2::SendRequest<Body>),
}

/// The socket of an idle [`Protocol::Http1`] link, without hyper's buffers.
pub struct Parked(Socket);

impl Parked {
    /// If the socket has closed meanwhile, `send` gives the request back.
    pub fn resume(self) -> Link {
        Link::http1(self.0, false)
    }

    /// Whatever arrives on an idle link ends it. Also sends on what the outbox could not.
    pub fn is_open(&mut self) -> bool {
        let has_failed = matches!(unconstrained(self.0.flush()).now_or_never(), Some(Err(_)));
        !has_failed && unconstrained(self.0.read_u8()).now_or_never().is_none()
    }
}

impl Link {
    pub async fn open(socket: Socket, protocol: Protocol) -> hyper::Result<Self> {
        if protocol != Protocol::Http2 {
            return Ok(Self::http1(socket, protocol == Protocol::Http1Verbatim));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(HTTP2_PING.0)
            .keep_alive_timeout(HTTP2_PING.1)
            .initial_stream_window_size(1 << 20)
            .max_header_list_size(MAX_HEADER_BYTES);
        let (sender, connection) = Box::pin(builder.handshake(LinkIo::new(socket))).await?;
        tokio::spawn(connection);
        Ok(Self::Http2(sender))
    }

    fn http1(socket: Socket, is_verbatim: bool) -> Self {
        let handshake = http1::Builder::new()
            .preserve_header_case(is_verbatim)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .max_headers(MAX_HEADER_LINES)
            .max_header_size(MAX_HEADER_BYTES as usize)
            .handshake(LinkIo::new(socket));
        let opened = handshake.now_or_never().and_then(Result::ok);
        let (sender, connection) = opened.expect("HTTP/1 has no handshake to wait for or fail");
        Self::Http1(sender, Driver::new(connection))
    }

    /// For a ready HTTP/1 link. `None` if that would lose bytes in either direction.
    pub fn park(self) -> Option<Parked> {
        let Self::Http1(_, driver) = self else { return None };
        let parts = driver.into_parts().filter(|parts| parts.read_buf.is_empty())?;
        let io = parts.io.into_inner();
        (!io.is_write_blocked).then_some(Parked(io.socket))
    }

    /// Another handle on the same connection, if it can carry several exchanges at once.
    pub fn share(&self) -> Option<Self> {
        match self {
            Self::Http1(..) => None,
            Self::Http2(sender) => Some(Self::Http2(sender.clone())),
        }
    }

    /// The error gives the request back if none of it was written.
    pub fn send(
        &mut self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Incoming>, Box<SendError>>> {
        // The request is queued before the future is made, which keeps it out of the future.
        let queued = match self {
            Self::Http1(sender, driver) => {
                Either::Left((Box::pin(sender.try_send_request(request)), driver))
            }
            Self::Http2(sender) => Either::Right(Box::pin(sender.try_send_request(request))),
        };
        async move {
            match queued {
                Either::Left((response, driver)) => {
                    // A spent task budget would otherwise park the task on the driver's no-op waker.
                    let mut response = pin!(unconstrained(response));
                    poll_fn(|cx| driver.poll_with(cx, |cx| response.as_mut().poll(cx))).await
                }
                Either::Right(response) => response.await,
            }
            .map_err(Box::new)
        }
    }

    /// Reads from the body of the response that this link returned last.
    pub fn poll_frame(
        &mut self,
        body: &mut Incoming,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match self {
            Self::Http1(_, driver) => {
                driver.poll_with(cx, |cx| Pin::new(&mut *body).poll_frame(cx))
            }
            Self::Http2(_) => Pin::new(body).poll_frame(cx),
        }
    }

    /// Keeps the connection going, for a body that another task reads.
    pub async fn drive(&mut self) -> Infallible {
        poll_fn(|cx| match self {
            Self::Http1(_, driver) => driver.poll_with(cx, |_| Poll::Pending),
            Self::Http2(_) => Poll::Pending,
        })
        .await
    }

    /// Reads a whole body of at most `limit` bytes.
    pub async fn collect(&mut self, mut body: Incoming, limit: usize) -> io::Result<Bytes> {
        let mut collected = BytesMut::new();
        while let Some(frame) = poll_fn(|cx| self.poll_frame(&mut body, cx)).await {
            let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
            if collected.len() + data.len() > limit {
                return Err(io::Error::other(format!("the answer is over {limit} bytes")));
            }
            if collected.is_empty() && body.is_end_stream() {
                return Ok(data);
            }
            collected.extend_from_slice(&data);
        }
        Ok(collected.freeze())
    }

    /// Takes the socket out of a link whose response switched protocols.
    pub async fn into_socket(self) -> io::Result<Socket> {
        let Self::Http1(_sender, driver) = self else {
            return Err(io::Error::other("HTTP/2 cannot switch protocols"));
        };
        let parts = driver.finish().await.ok_or(io::ErrorKind::ConnectionAborted)?;
        Ok(parts.io.into_inner().socket.put_back(&parts.read_buf))
    }

    /// Whether the link can take a request. If it has just closed, `send` gives the request back.
    pub fn is_ready(&mut self) -> bool {
        match self {
            Self::Http1(sender, _) => sender.is_ready() || self.is_surely_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    /// The same, after taking in what has happened to the connection meanwhile.
    pub fn is_surely_ready(&mut self) -> bool {
        match self {
            Self::Http1(sender, driver) => {
                driver.catch_up();
                sender.is_ready()
            }
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender, _) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }

    /// Finishes sending a request body that outlasts its response, then closes. Only closing in
    /// good order waits for the bytes that are still in the outbox.
    pub async fn finish_upload(self) {
        if let Self::Http1(sender, driver) = self {
            drop(sender);
            driver.finish().await;
        }
    }
}
