//! A TCP stream that is cheap to poll in vain, as hyper does several times for each message.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, ThreadId};

use rustix::net::SendFlags;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::coop;

use super::outbox::Sender;

/// Holds the last bytes back, so that they share a packet with the FIN.
#[cfg(target_os = "linux")]
const BEFORE_FIN: SendFlags = SendFlags::MORE;
#[cfg(not(target_os = "linux"))]
const BEFORE_FIN: SendFlags = SendFlags::empty();

thread_local! {
    static THREAD: ThreadId = thread::current().id();
}

pub struct Tcp {
    sender: Sender,
    /// The last to wait for bytes.
    reader: Waker,
    /// tokio holds `reader`, unless the stream has become readable.
    is_awaited: bool,
    /// The thread whose runtime watches the stream.
    home: ThreadId,
}

impl Tcp {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            sender: Sender::new(stream),
            reader: Waker::noop().clone(),
            is_awaited: false,
            home: THREAD.with(|id| *id),
        }
    }

    /// The stream itself, unless bytes are queued for it.
    pub fn bare(&mut self) -> Option<&TcpStream> {
        self.is_awaited = false;
        self.sender.is_all_sent().then(|| self.sender.stream())
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { sender, reader, is_awaited, home } = self.get_mut();
        let stream = sender.stream();
        if *is_awaited
            && reader.will_wake(cx.waker())
            && stream.try_io(Interest::READABLE, || Ok(())).is_err()
        {
            return Poll::Pending;
        }
        *is_awaited = false;
        loop {
            if stream.poll_read_ready(cx)?.is_pending() {
                // A task that has spent its budget is turned away before its waker is stored.
                // Another thread may yet take the waker, for bytes that have been read already.
                *is_awaited = coop::has_budget_remaining() && THREAD.with(|id| id == home);
                reader.clone_from(cx.waker());
                return Poll::Pending;
            }
            if let Some(read) = try_read(stream, buf) {
                return Poll::Ready(read);
            }
        }
    }
}

/// `None` if there was nothing to read after all.
fn try_read(stream: &TcpStream, buf: &mut ReadBuf<'_>) -> Option<io::Result<()>> {
    let before = buf.filled().len();
    let read = stream.try_io(Interest::READABLE, || {
        // A short read has emptied the socket. Telling tokio so saves the call that would find out.
        let is_short = stream.try_read_buf(buf)? > 0 && buf.remaining() > 0;
        if is_short { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
    });
    match read {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            (buf.filled().len() > before).then_some(Ok(()))
        }
        other => Some(other),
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
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.sender.poll_write(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.sender.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.sender.poll_send_now(cx, BEFORE_FIN))?;
        Poll::Ready(match SockRef::from(self.sender.stream()).shutdown(Shutdown::Write) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Ok(()),
            other => other,
        })
    }
}
