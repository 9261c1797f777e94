//! Moves bytes both ways between two sockets, holding memory only while bytes are in it.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use super::socket::Socket;
#[cfg(target_os = "linux")]
use super::splice::Pipe;
use crate::limits::HALF_CLOSED_TIMEOUT;
use crate::memory;
use crate::telemetry::metrics::METRICS;

/// A read of this size marks a bulk transfer, for which splicing is cheaper than copying.
const BULK: usize = 16 * 1024;
/// Also the most that a stalled direction holds.
const SCRATCH_BYTES: usize = 64 * 1024;

thread_local! {
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; SCRATCH_BYTES].into());
}

/// Resolves when both directions have ended, or either has failed.
pub struct Relay {
    sockets: [Socket; 2],
    flows: [Flow; 2],
    half_closed: Option<Pin<Box<Sleep>>>,
}

impl Relay {
    pub fn new(a: Socket, b: Socket) -> Self {
        Self { sockets: [a, b], flows: Default::default(), half_closed: None }
    }
}

impl Future for Relay {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { sockets: [a, b], flows: [a_to_b, b_to_a], half_closed } = self.get_mut();
        let ended = [a_to_b.poll(cx, a, b)?.is_ready(), b_to_a.poll(cx, b, a)?.is_ready()];
        match ended {
            [true, true] => Poll::Ready(Ok(())),
            [false, false] => Poll::Pending,
            _ => {
                let silence = half_closed
                    .get_or_insert_with(|| Box::pin(tokio::time::sleep(HALF_CLOSED_TIMEOUT)));
                if std::mem::take(&mut a_to_b.moved) | std::mem::take(&mut b_to_a.moved) {
                    silence.as_mut().reset(Instant::now() + HALF_CLOSED_TIMEOUT);
                }
                silence.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
            }
        }
    }
}

#[derive(Default)]
struct Flow {
    held: Held,
    stage: Stage,
    moved: bool,
}

/// What has been read and not yet written.
#[derive(Default)]
enum Held {
    #[default]
    Nothing,
    Bytes(Bytes),
    #[cfg(target_os = "linux")]
    Pipe(Pipe),
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Trickle,
    Bulk,
    Closing,
    Closed,
}

impl Flow {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Socket,
        to: &mut Socket,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.poll_write_held(cx, to))?;
            match self.stage {
                Stage::Closed => return Poll::Ready(Ok(())),
                Stage::Closing => {
                    ready!(Pin::new(&mut *to).poll_shutdown(cx))?;
                    self.stage = Stage::Closed;
                }
                Stage::Trickle | Stage::Bulk => {
                    let Poll::Ready(count) = self.poll_transfer(cx, from, to)? else {
                        ready!(Pin::new(to).poll_flush(cx))?;
                        return Poll::Pending;
                    };
                    self.moved = true;
                    self.stage = match count {
                        0 => Stage::Closing,
                        1..BULK => Stage::Trickle,
                        _ => Stage::Bulk,
                    };
                }
            }
        }
    }

    fn poll_write_held(&mut self, cx: &mut Context<'_>, to: &mut Socket) -> Poll<io::Result<()>> {
        match &mut self.held {
            Held::Nothing => return Poll::Ready(Ok(())),
            Held::Bytes(bytes) => {
                while !bytes.is_empty() {
                    match ready!(Pin::new(&mut *to).poll_write(cx, bytes))? {
                        0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                        written => bytes.advance(written),
                    }
                }
            }
            #[cfg(target_os = "linux")]
            Held::Pipe(pipe) => {
                let to = to.as_bare_tcp().ok_or(io::ErrorKind::Unsupported)?;
                ready!(pipe.poll_drain(cx, to))?;
            }
        }
        self.held = Held::Nothing;
        Poll::Ready(Ok(()))
    }

    /// Reads once, and writes or holds what came. Returns how much that was.
    fn poll_transfer(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Socket,
        to: &mut Socket,
    ) -> Poll<io::Result<usize>> {
        #[cfg(target_os = "linux")]
        if self.stage == Stage::Bulk
            && let (Some(from), Some(_)) = (from.as_bare_tcp(), to.as_bare_tcp())
            && let Some(mut pipe) = Pipe::borrow()
        {
            let count = ready!(pipe.poll_fill(cx, from))?;
            self.held = Held::Pipe(pipe);
            return Poll::Ready(Ok(count));
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buf = ReadBuf::new(scratch);
            match ready!(Pin::new(from).poll_read(cx, &mut buf)) {
                // Many TLS peers end their half with a bare FIN.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                other => other?,
            }
            let read = buf.filled();
            if !read.is_empty() {
                let written = match Pin::new(to).poll_write(cx, read)? {
                    Poll::Ready(written) => written,
                    Poll::Pending => 0,
                };
                if written < read.len() {
                    if memory::is_short() {
                        METRICS.transfers_shed.inc();
                        return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
                    }
                    self.held = Held::Bytes(Bytes::copy_from_slice(&read[written..]));
                }
            }
            Poll::Ready(Ok(read.len()))
        })
    }
}
