//! A client's socket as hyper sees it. It tells the watchdog what passes, and smooths two edges.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::peer::Peer;
use crate::net::socket::Socket;

pub struct ClientIo {
    socket: Socket,
    peer: Arc<Peer>,
    is_shut_down: bool,
}

impl ClientIo {
    pub fn new(socket: Socket, peer: Arc<Peer>) -> TokioIo<Self> {
        TokioIo::new(Self { socket, peer, is_shut_down: false })
    }
}

/// The bare socket of an HTTP/1 connection, or else the stream of an HTTP/2 one.
pub fn into_socket(upgraded: Upgraded) -> Socket {
    match auto::upgrade::downcast::<TokioIo<ClientIo>>(upgraded) {
        Ok(parts) => parts.io.into_inner().socket.put_back(&parts.read_buf),
        Err(stream) => Socket::layered(TokioIo::new(stream)),
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, peer, .. } = self.get_mut();
        let traffic = &peer.traffic;
        let before = buf.filled().len();
        match ready!(Pin::new(socket).poll_read(cx, buf)) {
            // Many TLS clients end their half with a bare FIN. HTTP's framing shows a cut body.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            other => other?,
        }
        traffic.count_bytes(buf.filled().len() - before);
        let has_ended = buf.filled().len() == before;
        if traffic.is_http2.get() {
            // Its frames are not heads, and it half-closes streams, not connections.
        } else if has_ended && (traffic.is_busy() || traffic.is_write_blocked.get()) {
            // hyper would drop the request, or the end of the response that it still holds. The
            // client may only have closed its sending half, so the watchdog decides.
            traffic.has_hung_up.set(true);
            return Poll::Pending;
        } else if !has_ended && !traffic.is_busy() {
            traffic.has_partial_head.set(true);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, bufs);
        let traffic = &self.peer.traffic;
        traffic.count_write();
        traffic.is_write_blocked.set(written.is_pending());
        if let Poll::Ready(Ok(bytes)) = written {
            traffic.count_bytes(bytes);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// TLS and the outbox take the end of a response without blocking, and block here instead.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.socket).poll_flush(cx);
        self.peer.traffic.is_write_blocked.set(flushed.is_pending());
        flushed
    }

    /// Closing a socket with unread input resets it, and the client then loses an early answer.
    /// So input is discarded until the client closes too, or the watchdog's head timeout ends.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, peer, is_shut_down } = self.get_mut();
        if !*is_shut_down {
            ready!(Pin::new(&mut *socket).poll_shutdown(cx))?;
            *is_shut_down = true;
        }
        let traffic = &peer.traffic;
        if traffic.is_http2.get()
            || !(traffic.may_have_unread_body.get() || traffic.has_partial_head.get())
        {
            return Poll::Ready(Ok(()));
        }
        traffic.has_partial_head.set(true);
        let mut discarded = [MaybeUninit::uninit(); 16 * 1024];
        loop {
            let mut buf = ReadBuf::uninit(&mut discarded);
            if ready!(Pin::new(&mut *socket).poll_read(cx, &mut buf)).is_err()
                || buf.filled().is_empty()
            {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
