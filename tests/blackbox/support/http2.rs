//! An HTTP/2 client by prior knowledge, for the same [`Request`]s as the HTTP/1.1 one.

use axum::body::Body;
use http::{Method, Response};
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::{Raw, Reply, Request, patiently};

#[derive(Clone)]
pub struct Http2Connection(SendRequest<Body>);

impl Http2Connection {
    pub async fn open(port: u16) -> Self {
        let stream = TokioIo::new(Raw::connect(port).await.stream);
        let (sender, driver) = handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(driver);
        Self(sender)
    }

    pub async fn send(&self, request: Request) -> Reply {
        Reply::read(self.stream(request).await.unwrap()).await
    }

    /// Fails if the stream is reset before an answer's head.
    pub async fn stream(&self, request: Request) -> hyper::Result<Response<Incoming>> {
        let mut message = request.into_message();
        let host = message.headers_mut().remove("host").unwrap();
        if message.method() != Method::CONNECT {
            let url = format!("http://{}{}", host.to_str().unwrap(), message.uri());
            *message.uri_mut() = url.parse().unwrap();
        }
        patiently(self.0.clone().send_request(message)).await
    }
}
