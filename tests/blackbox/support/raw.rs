//! A TCP connection, for saying exactly these bytes.

use std::io::ErrorKind;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::patiently;

pub struct Raw {
    pub stream: TcpStream,
    /// Received, but not yet returned.
    pub unread: Vec<u8>,
}

impl Raw {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).ok();
        Self { stream, unread: Vec::new() }
    }

    pub async fn connect(port: u16) -> Self {
        Self::new(TcpStream::connect(("127.0.0.1", port)).await.unwrap())
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        patiently(self.stream.write_all(bytes.as_ref())).await.unwrap();
    }

    /// Half-closes: nothing more will be sent.
    pub async fn finish(&mut self) {
        self.stream.shutdown().await.unwrap();
    }

    /// Reads up to and including `end`.
    pub async fn read_until(&mut self, end: &str) -> String {
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, end.as_bytes()) {
                return self.take(at + end.len());
            }
            assert!(self.fill().await, "closed before {end:?}, after {:?}", self.take_all());
        }
    }

    /// Reads the head of an HTTP message.
    pub async fn read_head(&mut self) -> String {
        self.read_until("\r\n\r\n").await
    }

    /// Reads until the peer closes or resets the connection.
    pub async fn read_to_end(&mut self) -> String {
        while self.fill().await {}
        self.take_all()
    }

    /// Sends everything back, then half-closes. `Server::raw(Raw::echo)` is a TCP echo server.
    pub async fn echo(mut self) {
        let (mut reader, mut writer) = self.stream.split();
        tokio::io::copy(&mut self.unread.as_slice().chain(&mut reader), &mut writer).await.ok();
    }

    async fn fill(&mut self) -> bool {
        self.unread.reserve(16 * 1024);
        match patiently(self.stream.read_buf(&mut self.unread)).await {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => false,
            read => read.unwrap() > 0,
        }
    }

    fn take(&mut self, length: usize) -> String {
        String::from_utf8_lossy(self.unread.drain(..length).as_slice()).into_owned()
    }

    fn take_all(&mut self) -> String {
        self.take(self.unread.len())
    }
}
