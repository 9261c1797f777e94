//! Runs an HTTP/1 client connection inside the task that uses it.
//!
//! hyper expects each connection to have a task of its own. Doing without saves several task
//! switches on every exchange, and lets a small response leave in one write.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use axum::body::Body;
use futures_util::task::AtomicWaker;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::link_io::LinkIo;

type Connection = http1::Connection<TokioIo<LinkIo>, Body>;
pub type Parts = http1::Parts<TokioIo<LinkIo>>;

/// Polls an HTTP/1 connection on behalf of whichever task holds the link.
pub struct Driver {
    connection: Option<Box<Connection>>,
    /// What is left of a connection that has ended, for the case that it did so at an upgrade.
    remains: Option<Box<Parts>>,
    signal: Arc<Signal>,
    waker: Waker,
}

struct Signal {
    state: AtomicU8,
    holder: AtomicWaker,
}

/// No task has waited since the last wake, so the next concerns none.
const UNWATCHED: u8 = 0;
const WATCHED: u8 = 1;
const WOKEN: u8 = 2;

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == WATCHED {
            self.holder.wake();
        }
    }
}

impl Driver {
    pub fn new(connection: Connection) -> Self {
        let signal = Arc::new(Signal { state: AtomicU8::new(WOKEN), holder: AtomicWaker::new() });
        let waker = Waker::from(signal.clone());
        Self { connection: Some(Box::new(connection)), remains: None, signal, waker }
    }

    /// Polls the connection if anything has happened to it.
    pub fn catch_up(&mut self) {
        if self.signal.state.load(Ordering::Relaxed) == WOKEN
            && self.signal.state.swap(UNWATCHED, Ordering::AcqRel) == WOKEN
            && let Some(connection) = &mut self.connection
            && let Poll::Ready(outcome) =
                Pin::new(connection).poll(&mut Context::from_waker(&self.waker))
        {
            // Its errors reach the response or the body.
            let ended = self.connection.take().filter(|_| outcome.is_ok());
            self.remains = ended.map(|connection| Box::new(connection.into_parts()));
        }
    }

    /// Runs the connection until it has closed or switched protocols.
    pub async fn finish(mut self) -> Option<Box<Parts>> {
        let has_ended = |driver: &Self| {
            if driver.connection.is_none() { Poll::Ready(()) } else { Poll::Pending }
        };
        poll_fn(|cx| self.poll_until(cx, has_ended)).await;
        self.remains
    }

    /// Takes apart a connection that is still open.
    pub fn into_parts(self) -> Option<Parts> {
        self.connection.map(|connection| connection.into_parts())
    }

    /// Drives the connection until `poll` is ready. Only the connection can make it so, which is
    /// why `poll` needs no waker.
    pub fn poll_with<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.poll_until(cx, |_| poll(&mut Context::from_waker(Waker::noop())))
    }

    fn poll_until<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut check: impl FnMut(&Self) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            self.catch_up();
            if let Poll::Ready(output) = check(self) {
                return Poll::Ready(output);
            }
            let Signal { state, holder } = &*self.signal;
            holder.register(cx.waker());
            let was =
                state.compare_exchange(UNWATCHED, WATCHED, Ordering::AcqRel, Ordering::Acquire);
            if was != Err(WOKEN) {
                return Poll::Pending;
            }
        }
    }
}
