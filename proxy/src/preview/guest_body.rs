//! A response body on its way from a guest. Its link goes back to the pool when it ends.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::BoxError;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::guest::Stay;
use crate::net::link::{Link, Protocol};

/// A body of more frames than this, or one that has to be waited for, is an open stream.
const FEW_FRAMES: u8 = 2;

pub struct GuestBody {
    body: Incoming,
    /// `None` only while dropping.
    source: Option<(Box<Link>, Stay)>,
    reuse: Option<Protocol>,
    frames: u8,
    has_ended: bool,
    failure: Option<hyper::Error>,
}

impl GuestBody {
    pub fn new(body: Incoming, link: Box<Link>, reuse: Option<Protocol>, stay: Stay) -> Self {
        Self {
            body,
            source: Some((link, stay)),
            reuse,
            frames: 0,
            has_ended: false,
            failure: None,
        }
    }
}

impl Body for GuestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let (None, Some((link, stay))) = (&this.failure, &mut this.source) else {
            return Poll::Ready(this.failure.take().map(|error| Err(error.into())));
        };
        let polled = link.poll_frame(&mut this.body, cx);
        this.frames = this.frames.saturating_add(1);
        if (polled.is_pending() || this.frames > FEW_FRAMES)
            && stay.revoked().as_mut().poll(cx).is_ready()
        {
            // Even after the last frame, the link must not go on with an upload.
            this.reuse = None;
            return Poll::Ready(Some(Err("access was revoked".into())));
        }
        match polled {
            Poll::Ready(Some(Err(error))) => {
                // hyper drops what it has buffered when a body fails, so let it flush first.
                this.failure = Some(error);
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Poll::Ready(Some(Ok(frame))) => {
                this.has_ended = frame.is_trailers();
                Poll::Ready(Some(Ok(frame)))
            }
            Poll::Ready(None) => {
                this.has_ended = true;
                Poll::Ready(None)
            }
            Poll::Pending => Poll::Pending,
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for GuestBody {
    fn drop(&mut self) {
        if (self.has_ended || self.is_end_stream())
            && let (Some((link, stay)), Some(protocol)) = (self.source.take(), self.reuse)
        {
            stay.release(link, protocol);
        }
    }
}
