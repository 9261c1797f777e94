//! Kernel pipes, through which bulk bytes pass between sockets without being copied.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::readiness::poll_io;

const PIPE_BYTES: usize = 1 << 20;
const MAX_SPARE_PER_THREAD: usize = 4;
/// Stays under the 64 MiB of pipes that Linux grants a user. Further transfers copy instead.
static PIPES: Semaphore = Semaphore::const_new(32);

thread_local! {
    static SPARE: RefCell<Vec<Ends>> = const { RefCell::new(Vec::new()) };
}

struct Ends {
    read: OwnedFd,
    write: OwnedFd,
    _permit: SemaphorePermit<'static>,
}

impl Ends {
    fn open() -> Option<Self> {
        let permit = PIPES.try_acquire().ok()?;
        let (read, write) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC).ok()?;
        // A pipe of the default size works too, with more calls.
        let _ = fcntl_setpipe_size(&write, PIPE_BYTES);
        Some(Self { read, write, _permit: permit })
    }
}

pub struct Pipe {
    /// `None` only while dropping.
    ends: Option<Ends>,
    held: usize,
}

impl Pipe {
    /// An empty pipe, unless all are in use or descriptors have run out.
    pub fn borrow() -> Option<Self> {
        let ends = SPARE.with_borrow_mut(Vec::pop).or_else(Ends::open)?;
        Some(Self { ends: Some(ends), held: 0 })
    }

    /// Fills the empty pipe. Returns 0 at the end of the stream.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, from: &TcpStream) -> Poll<io::Result<usize>> {
        let ends = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let fill = || splice(from, None, &ends.write, None, PIPE_BYTES, SpliceFlags::NONBLOCK);
        self.held = ready!(poll_io(cx, from, Interest::READABLE, fill))?;
        Poll::Ready(Ok(self.held))
    }

    pub fn poll_drain(&mut self, cx: &mut Context<'_>, to: &TcpStream) -> Poll<io::Result<()>> {
        let ends = self.ends.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        while self.held > 0 {
            let drain = || splice(&ends.read, None, to, None, self.held, SpliceFlags::NONBLOCK);
            self.held -= ready!(poll_io(cx, to, Interest::WRITABLE, drain))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        // A pipe with bytes left in it is closed: they must never reach another tunnel.
        if self.held == 0 {
            SPARE.with_borrow_mut(|spare| {
                if spare.len() < MAX_SPARE_PER_THREAD {
                    spare.extend(self.ends.take());
                }
            });
        }
    }
}
