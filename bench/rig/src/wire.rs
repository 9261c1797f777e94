//! Just enough HTTP/1.1 to be cheaper than the proxy under test: keep-alive,
//! and bodies framed by `Content-Length`.

use std::io;
use std::mem::MaybeUninit;

use httparse::{Header, Request, Response, Status};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const MAX_HEADERS: usize = 48;
/// Size of one read or write when streaming.
pub const CHUNK: usize = 256 * 1024;

/// A TCP stream, with or without TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A connection with a read buffer.
pub struct Wire {
    stream: Box<dyn Socket>,
    buffer: Vec<u8>,
}

/// The parts of a response head that the clients check.
pub struct Reply {
    pub status: u16,
    pub length: usize,
}

impl Wire {
    pub fn new(stream: Box<dyn Socket>) -> Self {
        Self { stream, buffer: Vec::with_capacity(4096) }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// Reads one request, and returns what `route` made of its head and its body.
    pub async fn whole_request<T>(
        &mut self,
        mut route: impl FnMut(&Request, &[u8]) -> T,
    ) -> io::Result<T> {
        self.head(|bytes| {
            parse_request(bytes, |request, size, length| {
                let body = bytes.get(size..size + length)?;
                Some((size + length, route(request, body)))
            })
        })
        .await
    }

    /// Reads one request, discards its body, and returns what `route` made of its head.
    pub async fn request<T>(&mut self, mut route: impl FnMut(&Request) -> T) -> io::Result<T> {
        let (routed, length) = self
            .head(|bytes| {
                parse_request(bytes, |request, size, length| Some((size, (route(request), length))))
            })
            .await?;
        self.skip(length).await?;
        Ok(routed)
    }

    /// Reads one response head, and leaves its body unread.
    pub async fn reply(&mut self) -> io::Result<Reply> {
        self.head(|bytes| {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut response = Response::new(&mut headers);
            let Status::Complete(size) = response.parse(bytes).map_err(invalid)? else {
                return Ok(None);
            };
            let status = response.code.unwrap_or_default();
            let length = if status == 200 { body_length(response.headers)? } else { 0 };
            Ok(Some((size, Reply { status, length })))
        })
        .await
    }

    /// Reads and discards exactly `count` bytes.
    pub async fn skip(&mut self, mut count: usize) -> io::Result<()> {
        while count > self.buffer.len() {
            count -= self.buffer.len();
            self.buffer.clear();
            self.buffer.reserve(count.min(CHUNK));
            self.fill().await?;
        }
        self.buffer.drain(..count);
        Ok(())
    }

    /// Waits for the peer to close, and fails if it sends anything first.
    pub async fn closed(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() && self.fill().await.is_err() {
            return Ok(());
        }
        Err(invalid("got bytes after the end of the response"))
    }

    /// Sends back whatever arrives, until the peer closes.
    pub async fn echo(&mut self) -> io::Result<()> {
        loop {
            self.stream.write_all(&self.buffer).await?;
            self.buffer.clear();
            self.fill().await?;
        }
    }

    /// Reads until `parse` finds a whole head and returns its size and meaning.
    async fn head<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> io::Result<Option<(usize, T)>>,
    ) -> io::Result<T> {
        loop {
            if !self.buffer.is_empty()
                && let Some((size, head)) = parse(&self.buffer)?
            {
                self.buffer.drain(..size);
                return Ok(head);
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        match self.stream.read_buf(&mut self.buffer).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

/// Once `bytes` hold a whole head, gives it to `read` with its size and the length of its body.
fn parse_request<T>(
    bytes: &[u8],
    read: impl FnOnce(&Request, usize, usize) -> Option<T>,
) -> io::Result<Option<T>> {
    let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut request = Request::new(&mut []);
    match request.parse_with_uninit_headers(bytes, &mut headers).map_err(invalid)? {
        Status::Complete(size) => Ok(read(&request, size, body_length(request.headers)?)),
        Status::Partial => Ok(None),
    }
}

pub fn header<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a str> {
    let found = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
    std::str::from_utf8(found.value).ok()
}

fn body_length(headers: &[Header]) -> io::Result<usize> {
    if header(headers, "transfer-encoding").is_some() {
        return Err(invalid("chunked bodies are not supported"));
    }
    header(headers, "content-length").map_or(Ok(0), |text| text.parse().map_err(invalid))
}

fn invalid(error: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.to_string())
}
