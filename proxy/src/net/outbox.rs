//! TCP whose small writes leave together, once the tasks that are ready have all run.
//!
//! A send costs more than all the proxy's own work on a message, and pushes that work's code out
//! of the processor's caches. Sends that follow each other keep the kernel's code warm instead,
//! and wake a peer on the same machine once. No timer is involved: a lone write leaves at once.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Past this, a copy costs more than waiting saves.
const MAX_QUEUED_BYTES: usize = 8 * 1024;

thread_local! {
    static OUTBOX: RefCell<Vec<Arc<Shared>>> = const { RefCell::new(Vec::new()) };
}

pub struct Tcp(Arc<Shared>);

type Shared = Mutex<Inner>;

struct Inner {
    stream: TcpStream,
    queued: Vec<u8>,
    /// The outbox could not send it all, so the owner must: it can wait, and hears of errors.
    is_stuck: bool,
    owner: Option<Waker>,
}

impl Tcp {
    pub fn new(stream: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Inner {
            stream,
            queued: Vec::new(),
            is_stuck: false,
            owner: None,
        })))
    }

    /// The stream itself, unless bytes are queued for it.
    pub fn bare(&self) -> Option<MappedMutexGuard<'_, TcpStream>> {
        MutexGuard::try_map(self.0.lock(), |inner| {
            inner.queued.is_empty().then_some(&mut inner.stream)
        })
        .ok()
    }
}

impl Inner {
    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.queued.is_empty() {
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, &self.queued))?;
            self.queued.drain(..written);
        }
        self.settle();
        Poll::Ready(Ok(()))
    }

    /// An idle connection holds no buffer.
    fn settle(&mut self) {
        (self.queued, self.is_stuck, self.owner) = (Vec::new(), false, None);
    }
}

fn post(socket: Arc<Shared>) {
    OUTBOX.with_borrow_mut(|outbox| {
        if outbox.is_empty() {
            tokio::spawn(async { send_all() });
        }
        outbox.push(socket);
    });
}

fn send_all() {
    for socket in OUTBOX.take() {
        let inner = &mut *socket.lock();
        if inner.queued.is_empty() {
            continue;
        }
        let written = inner.stream.try_write(&inner.queued).unwrap_or(0);
        if written == inner.queued.len() {
            inner.settle();
        } else {
            inner.queued.drain(..written);
            inner.is_stuck = true;
            if let Some(owner) = inner.owner.take() {
                owner.wake();
            }
        }
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let inner = &mut *self.0.lock();
        let length: usize = bufs.iter().map(|buf| buf.len()).sum();
        if inner.is_stuck || inner.queued.len() + length > MAX_QUEUED_BYTES {
            ready!(inner.poll_drain(cx))?;
            return Pin::new(&mut inner.stream).poll_write_vectored(cx, bufs);
        }
        if inner.queued.is_empty() && length > 0 {
            post(self.0.clone());
        }
        inner.queued.reserve(length);
        for buf in bufs {
            inner.queued.extend_from_slice(buf);
        }
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// What is in the outbox counts as flushed. Should it get stuck, the caller is woken to flush again.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let inner = &mut *self.0.lock();
        if inner.is_stuck {
            return inner.poll_drain(cx);
        }
        if !inner.queued.is_empty()
            && !inner.owner.as_ref().is_some_and(|owner| owner.will_wake(cx.waker()))
        {
            inner.owner = Some(cx.waker().clone());
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let inner = &mut *self.0.lock();
        ready!(inner.poll_drain(cx))?;
        Pin::new(&mut inner.stream).poll_shutdown(cx)
    }
}
