//! An HTTP client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures_util::future::Either;
use http::{Request, Response};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::driver::Driver;
use super::reads_to_the_end::ReadsToTheEnd;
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

impl Link {
    pub async fn open(socket: Socket, protocol: Protocol) -> hyper::Result<Box<Self>> {
        let io = TokioIo::new(ReadsToTheEnd(socket));
        if protocol == Protocol::Http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(HTTP2_PING.0)
                .keep_alive_timeout(HTTP2_PING.1)
                .initial_stream_window_size(1 << 20)
                .max_header_list_size(MAX_HEADER_BYTES);
            let (sender, connection) = Box::pin(builder.handshake(io)).await?;
            tokio::spawn(connection);
            return Ok(Box::new(Self::Http2(sender)));
        }
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(protocol == Protocol::Http1Verbatim)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .max_headers(MAX_HEADER_LINES)
            .max_header_size(MAX_HEADER_BYTES as usize)
            .handshake(io)
            .await?;
        let driver = Driver::new(Box::pin(connection.with_upgrades()));
        Ok(Box::new(Self::Http1(sender, driver)))
    }

    /// Another handle on the same connection, if it can carry several exchanges at once.
    pub fn share(&self) -> Option<Box<Self>> {
        match self {
            Self::Http1(..) => None,
            Self::Http2(sender) => Some(Box::new(Self::Http2(sender.clone()))),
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
                    let mut response = pin!(tokio::task::coop::unconstrained(response));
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
    pub async fn into_socket(
        mut self: Box<Self>,
        response: &mut Response<Incoming>,
    ) -> io::Result<Socket> {
        let Self::Http1(_, driver) = &mut *self else {
            return Err(io::Error::other("HTTP/2 cannot switch protocols"));
        };
        let mut upgrade = pin!(tokio::task::coop::unconstrained(hyper::upgrade::on(response)));
        let upgraded = poll_fn(|cx| driver.poll_with(cx, |cx| upgrade.as_mut().poll(cx))).await;
        let parts = upgraded
            .map_err(io::Error::other)?
            .downcast::<TokioIo<ReadsToTheEnd>>()
            .map_err(|_| io::Error::other("the upgraded stream is not the link's socket"))?;
        Ok(parts.io.into_inner().0.put_back(&parts.read_buf))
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
