//! Runs an HTTP/1 client connection inside the task that uses it.
//!
//! hyper expects each connection to have a task of its own. Doing without saves several task
//! switches on every exchange, and lets a small response leave in one write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;

/// Polls an HTTP/1 connection on behalf of whichever task holds the link.
pub struct Driver {
    connection: Option<BoxFuture<'static, hyper::Result<()>>>,
    signal: Arc<Signal>,
    waker: Waker,
}

struct Signal {
    woken: AtomicBool,
    /// Empty while the link is idle or being polled: a wake then only sets the flag.
    holder: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.holder.wake();
    }
}

impl Driver {
    pub fn new(connection: BoxFuture<'static, hyper::Result<()>>) -> Self {
        let signal = Arc::new(Signal { woken: AtomicBool::new(true), holder: AtomicWaker::new() });
        Self { connection: Some(connection), waker: Waker::from(signal.clone()), signal }
    }

    fn is_woken(&self) -> bool {
        self.signal.woken.load(Ordering::Acquire)
    }

    /// Polls the connection if anything has happened to it.
    pub fn catch_up(&mut self) {
        if self.is_woken()
            && self.signal.woken.swap(false, Ordering::AcqRel)
            && let Some(connection) = &mut self.connection
            // Its errors reach the response or the body.
            && connection.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.connection = None;
        }
    }

    /// Runs the connection until it has closed.
    pub async fn finish(self) {
        if let Some(connection) = self.connection {
            // The exchange is over, so a failure here has nobody to be told to.
            let _ = connection.await;
        }
    }

    /// Drives the connection until `poll` is ready. Only the connection can make it so, which is
    /// why `poll` needs no waker.
    pub fn poll_with<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            self.signal.holder.take();
            self.catch_up();
            if let Poll::Ready(output) = poll(&mut Context::from_waker(Waker::noop())) {
                return Poll::Ready(output);
            }
            self.signal.holder.register(cx.waker());
            if !self.is_woken() {
                return Poll::Pending;
            }
        }
    }
}
