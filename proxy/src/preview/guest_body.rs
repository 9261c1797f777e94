//! A response body on its way from a guest.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use axum::BoxError;
use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

use crate::guest::Stay;
use crate::net::link::{Link, Protocol};

/// A body that came whole with its head ends the stay at once. Any other is an open stream.
pub fn of(mut body: Incoming, mut link: Link, reuse: Option<Protocol>, stay: Stay) -> Body {
    let next = match link.poll_frame(&mut body, &mut Context::from_waker(Waker::noop())) {
        Poll::Ready(None) => {
            stay.release(link, reuse);
            return Body::empty();
        }
        Poll::Ready(Some(Ok(frame))) if frame.is_data() && body.is_end_stream() => {
            stay.release(link, reuse);
            return frame.into_data().unwrap_or_default().into();
        }
        Poll::Ready(first) => first,
        Poll::Pending => None,
    };
    let on_end = Some(stay.stream(link, reuse));
    Body::new(Stream { body, next, on_end, has_let_flush: false })
}

struct Stream {
    body: Incoming,
    /// Read from `body`, and not passed on yet.
    next: Option<hyper::Result<Frame<Bytes>>>,
    /// Told when the body has been read to its end, and closed by a revocation.
    on_end: Option<oneshot::Sender<()>>,
    has_let_flush: bool,
}

impl Stream {
    fn end(&mut self) {
        if let Some(on_end) = self.on_end.take() {
            // After a revocation there is no link left to pool.
            let _ = on_end.send(());
        }
    }
}

impl hyper::body::Body for Stream {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if this.on_end.as_mut().is_some_and(|on_end| on_end.poll_closed(cx).is_ready()) {
            return Poll::Ready(Some(Err("access was revoked".into())));
        }
        let frame = match this.next.take() {
            Some(held) => Some(held),
            None => ready!(Pin::new(&mut this.body).poll_frame(cx)),
        };
        // hyper drops what it has buffered when a body fails, so let it flush first.
        if matches!(frame, Some(Err(_))) && !std::mem::replace(&mut this.has_let_flush, true) {
            this.next = frame;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let is_last = |frame: &hyper::Result<Frame<_>>| {
            frame.as_ref().is_ok_and(|frame| frame.is_trailers() || this.body.is_end_stream())
        };
        if frame.as_ref().is_none_or(is_last) {
            this.end();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let held = self
            .next
            .iter()
            .flatten()
            .filter_map(Frame::data_ref)
            .map(|data| data.len() as u64)
            .sum::<u64>();
        let left = self.body.size_hint().exact();
        left.map_or_else(SizeHint::default, |left| SizeHint::with_exact(left + held))
    }
}
