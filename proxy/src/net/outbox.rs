//! Small writes leave together, once the tasks that are ready have all run.
//!
//! A send costs more than all the proxy's own work on a message, and pushes that work's code out
//! of the processor's caches. Sends that follow each other keep the kernel's code warm instead,
//! and wake a peer on the same machine once. No timer is involved: a lone write leaves at once.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use rustix::net::SendFlags;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::readiness::poll_io;

/// Past this, a copy costs more than waiting saves.
const MAX_LETTER_BYTES: usize = 8 * 1024;
const MAX_SPARE_BUFFERS: usize = 128;

thread_local! {
    static OUTBOX: RefCell<Outbox> =
        const { RefCell::new(Outbox { letters: Vec::new(), spare: Vec::new() }) };
}

struct Outbox {
    letters: Vec<Letter>,
    spare: Vec<Vec<u8>>,
}

/// All that one stream has been given since the outbox was last emptied.
struct Letter {
    to: Arc<Shared>,
    bytes: Vec<u8>,
    writer: Waker,
}

struct Shared {
    stream: TcpStream,
    /// Bytes that have left the outbox unsent. The writer sends them: it can wait, and hears of errors.
    returned: Mutex<Vec<u8>>,
    has_returned: AtomicBool,
}

/// A stream whose small writes go through the outbox of the thread that makes them. It may move
/// to another thread only once its peer has answered all that was written.
pub struct Sender {
    shared: Arc<Shared>,
    /// Where its letter is, if it has one.
    place: usize,
}

impl Sender {
    pub fn new(stream: TcpStream) -> Self {
        let shared = Shared { stream, returned: Mutex::default(), has_returned: false.into() };
        Self { shared: Arc::new(shared), place: 0 }
    }

    pub fn stream(&self) -> &TcpStream {
        &self.shared.stream
    }

    pub fn is_all_sent(&self) -> bool {
        !self.has_returned() && self.with_letter(|letter| letter.bytes.len()).unwrap_or(0) == 0
    }

    pub fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = bufs.iter().map(|buf| buf.len()).sum();
        let posted = self.with_letter(|letter| letter.bytes.len());
        if self.has_returned() || posted.unwrap_or(0) + length > MAX_LETTER_BYTES {
            ready!(self.poll_send_now(cx, SendFlags::empty()))?;
            let write = || rustix::io::writev(self.stream(), bufs);
            return poll_io(cx, self.stream(), Interest::WRITABLE, write);
        }
        OUTBOX.with_borrow_mut(|outbox| {
            if posted.is_none() {
                self.place = outbox.post(self.shared.clone(), cx.waker().clone());
            }
            let bytes = &mut outbox.letters[self.place].bytes;
            bytes.reserve(length);
            for buf in bufs {
                bytes.extend_from_slice(buf);
            }
        });
        Poll::Ready(Ok(length))
    }

    /// What is in the outbox counts as flushed. Should it come back, the caller is woken to flush again.
    pub fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.has_returned() {
            return self.poll_send_now(cx, SendFlags::empty());
        }
        self.with_letter(|letter| letter.writer.clone_from(cx.waker()));
        Poll::Ready(Ok(()))
    }

    /// Sends all that has been written, without waiting for the outbox.
    pub fn poll_send_now(&self, cx: &mut Context<'_>, flags: SendFlags) -> Poll<io::Result<()>> {
        self.with_letter(Letter::give_back);
        if self.has_returned() {
            let bytes = &mut *self.shared.returned.lock();
            while !bytes.is_empty() {
                let send = || rustix::net::send(self.stream(), bytes, flags);
                let written = ready!(poll_io(cx, self.stream(), Interest::WRITABLE, send))?;
                bytes.drain(..written);
            }
            // An idle connection holds no buffer.
            *bytes = Vec::new();
            self.shared.has_returned.store(false, Ordering::Relaxed);
        }
        Poll::Ready(Ok(()))
    }

    fn has_returned(&self) -> bool {
        self.shared.has_returned.load(Ordering::Relaxed)
    }

    fn with_letter<T>(&self, action: impl FnOnce(&mut Letter) -> T) -> Option<T> {
        OUTBOX.with_borrow_mut(|outbox| {
            let letter = outbox.letters.get_mut(self.place);
            letter.filter(|letter| Arc::ptr_eq(&letter.to, &self.shared)).map(action)
        })
    }
}

impl Letter {
    fn give_back(&mut self) {
        if !self.bytes.is_empty() {
            self.to.returned.lock().append(&mut self.bytes);
            self.to.has_returned.store(true, Ordering::Relaxed);
        }
    }
}

impl Outbox {
    /// Adds an empty letter, and returns its place.
    fn post(&mut self, to: Arc<Shared>, writer: Waker) -> usize {
        if self.letters.is_empty() {
            // A second task also comes after those that the ready ones wake, as a check does its requests.
            let send_all = async { OUTBOX.with_borrow_mut(Self::send_all) };
            tokio::spawn(async { drop(tokio::spawn(send_all)) });
        }
        self.letters.push(Letter { to, bytes: self.spare.pop().unwrap_or_default(), writer });
        self.letters.len() - 1
    }

    fn send_all(&mut self) {
        for mut letter in self.letters.drain(..) {
            if !letter.bytes.is_empty() {
                let sent = rustix::net::send(&letter.to.stream, &letter.bytes, SendFlags::empty());
                letter.bytes.drain(..sent.unwrap_or(0));
            }
            if !letter.bytes.is_empty() {
                letter.give_back();
                letter.writer.wake();
            }
            if self.spare.len() < MAX_SPARE_BUFFERS {
                self.spare.push(letter.bytes);
            }
        }
    }
}
