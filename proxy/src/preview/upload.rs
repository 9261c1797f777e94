//! A request body on its way to a guest.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, EXPECT, TRAILER, TRANSFER_ENCODING};
use http::{HeaderValue, Request, StatusCode};
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::scrub;
use crate::headers;

/// How long a guest that may not know `Expect` is waited for.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// What the sender of a request can learn about its body, and tell it.
pub struct Progress {
    last_read: Mutex<Instant>,
    /// Whether the guest wants the body. hyper tells the client to go on when it is first read.
    wanted: SetOnce<bool>,
    is_broken: AtomicBool,
    has_ended: AtomicBool,
}

impl Progress {
    pub fn last_read(&self) -> Instant {
        *self.last_read.lock()
    }

    /// Whether the client, rather than the guest, failed the exchange.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }

    /// Takes note of the guest's answer. Returns whether it turned down the rest of the body.
    pub fn is_declined_by(&self, status: StatusCode) -> bool {
        // A guest that has refused may read no more, and a browser shows nothing while it sends.
        let is_refusal = status.is_client_error() || status.is_server_error();
        !self.decide(status.is_success()) || (is_refusal && !self.has_ended.load(Ordering::Relaxed))
    }

    /// The first decision stands.
    fn decide(&self, wanted: bool) -> bool {
        let _ = self.wanted.set(wanted);
        self.wanted.get() == Some(&true)
    }
}

/// Gives the request its body, framed in exactly one way.
pub fn attach(request: &mut Request<Body>, body: Body) -> Arc<Progress> {
    // HTTP/2 allows trailers after a body of known length, and HTTP/1.1 only after chunks.
    if body.size_hint().exact().is_none() || request.headers().contains_key(TRAILER) {
        // Stated outright, because hyper takes a GET of unknown length to have no body.
        request.headers_mut().remove(CONTENT_LENGTH);
        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let expects = headers::lists(request.headers(), EXPECT, "100-continue");
    let progress = Arc::new(Progress {
        last_read: Mutex::new(Instant::now()),
        wanted: SetOnce::new_with((!expects).then_some(true)),
        is_broken: AtomicBool::new(false),
        has_ended: AtomicBool::new(false),
    });
    let gate = expects.then(|| {
        let told = progress.clone();
        hyper::ext::on_informational(request, move |response| {
            if response.status() == StatusCode::CONTINUE {
                told.decide(true);
            }
        });
        Box::pin(until_wanted(progress.clone())) as BoxFuture<()>
    });
    *request.body_mut() = Body::new(Upload { body, gate, progress: progress.clone() });
    progress
}

async fn until_wanted(progress: Arc<Progress>) {
    let _ = tokio::time::timeout(CONTINUE_TIMEOUT, progress.wanted.wait()).await;
    if !progress.decide(true) {
        std::future::pending::<()>().await;
    }
}

struct Upload {
    body: Body,
    gate: Option<BoxFuture<'static, ()>>,
    progress: Arc<Progress>,
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        if let Some(gate) = &mut self.gate {
            ready!(gate.as_mut().poll(cx));
            self.gate = None;
        }
        let mut frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        *self.progress.last_read.lock() = Instant::now();
        let is_last = |frame: &Result<Frame<_>, _>| frame.as_ref().is_ok_and(Frame::is_trailers);
        if frame.as_ref().is_none_or(is_last) || self.body.is_end_stream() {
            self.progress.has_ended.store(true, Ordering::Relaxed);
        }
        match frame.as_mut().map(|frame| frame.as_mut().map(Frame::trailers_mut)) {
            Some(Ok(Some(trailers))) => {
                let withheld: Vec<_> = trailers
                    .keys()
                    .filter(|name| scrub::is_withheld(name.as_str()) || *name == "cookie")
                    .cloned()
                    .collect();
                for name in withheld {
                    trailers.remove(name);
                }
            }
            Some(Err(_)) => self.progress.is_broken.store(true, Ordering::Relaxed),
            Some(Ok(None)) | None => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
