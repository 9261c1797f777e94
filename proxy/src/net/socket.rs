//! One stream type for plain TCP and for whatever is layered on it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use socket2::TcpKeepalive;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::tcp::Tcp;

/// Probes come sooner than the 60 s after which some load balancers forget a quiet flow.
pub const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(15));

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Socket {
    /// Bytes that arrived together with a head or preamble, and belong to what follows it.
    unread: Bytes,
    transport: Transport,
}

enum Transport {
    Tcp(Tcp),
    /// TLS, or a stream of an HTTP/2 connection.
    Layered(Box<dyn Stream>),
}

/// Calls a method on either transport, without a virtual call for plain TCP.
macro_rules! on_transport {
    ($socket:expr, $method:ident($($argument:expr),*)) => {
        match &mut $socket.transport {
            Transport::Tcp(stream) => Pin::new(stream).$method($($argument),*),
            Transport::Layered(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl Socket {
    pub fn tcp(stream: TcpStream) -> Self {
        Self { unread: Bytes::new(), transport: Transport::Tcp(Tcp::new(stream)) }
    }

    pub fn layered(stream: impl Stream + 'static) -> Self {
        Self { unread: Bytes::new(), transport: Transport::Layered(Box::new(stream)) }
    }

    /// Makes `bytes` the next to be read. They are copied, so that an idle tunnel does not
    /// keep alive the read buffer that they are a slice of.
    pub fn put_back(mut self, bytes: &[u8]) -> Self {
        if !bytes.is_empty() {
            self.unread = [bytes, &self.unread].concat().into();
        }
        self
    }

    /// The TCP stream, if nothing is encrypted or held back in either direction.
    pub fn as_bare_tcp(&mut self) -> Option<&TcpStream> {
        match &mut self.transport {
            Transport::Tcp(stream) if self.unread.is_empty() => stream.bare(),
            _ => None,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return on_transport!(self, poll_read(cx, buf));
        }
        let count = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread[..count]);
        self.unread.advance(count);
        if self.unread.is_empty() {
            self.unread = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_transport!(self, poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_transport!(self, poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_transport!(self, poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_transport!(self, poll_shutdown(cx))
    }
}
