//! An HTTP/1.1 client that sends only the headers it is given, and follows no redirect.

use axum::body::{Body, Bytes};
use cookie::Cookie;
use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::jar::set_cookies;
use super::{Jar, Raw, only_header, patiently};

pub type WebSocket = WebSocketStream<TcpStream>;

/// Await it for the whole [`Reply`], or end with `spawn`, `stream`, `websocket` or `tunnel`.
#[must_use]
pub struct Request {
    port: u16,
    host: String,
    message: http::Request<Body>,
    jar: Option<Jar>,
}

impl Request {
    pub fn new(port: u16, method: &str, host: impl AsRef<str>, target: &str) -> Self {
        let host = host.as_ref().to_owned();
        let message = http::Request::builder().method(method).uri(target).header("host", &host);
        Self { port, message: message.body(Body::empty()).unwrap(), host, jar: None }
    }

    /// Adds a header line, beside any of the same name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.message.headers_mut().append(HeaderName::try_from(name).unwrap(), value);
        self
    }

    pub fn headers(self, lines: &[(&str, impl AsRef<[u8]>)]) -> Self {
        lines.iter().fold(self, |request, (name, value)| request.header(name, value))
    }

    /// Looks like a browser's top-level navigation from the address bar.
    pub fn navigation(self) -> Self {
        self.headers(&[
            ("accept", "text/html,*/*;q=0.8"),
            ("sec-fetch-mode", "navigate"),
            ("sec-fetch-dest", "document"),
            ("sec-fetch-site", "none"),
        ])
    }

    /// Asks for a WebSocket, for a test that wants the HTTP answer itself.
    pub fn upgrade(self) -> Self {
        self.headers(&[
            ("connection", "Upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "MDEyMzQ1Njc4OWFiY2RlZg=="),
        ])
    }

    pub fn body(mut self, body: impl Into<Body>) -> Self {
        *self.message.body_mut() = body.into();
        self
    }

    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.header("content-type", "application/x-www-form-urlencoded").body(body)
    }

    /// Sends the jar's cookies for this host, and stores those of the answer.
    pub fn jar(mut self, jar: &Jar) -> Self {
        self.jar = Some(jar.clone());
        match jar.header(&self.host) {
            Some(cookies) => self.header("cookie", cookies),
            None => self,
        }
    }

    pub(super) fn into_message(self) -> http::Request<Body> {
        self.message
    }

    /// Sends it in the background.
    pub fn spawn(self) -> tokio::task::JoinHandle<Reply> {
        tokio::spawn(self.into_future())
    }

    /// Returns as soon as the head has arrived.
    pub async fn stream(self) -> Response<Incoming> {
        Connection::open(self.port).await.stream(self).await.unwrap()
    }

    /// Opens a WebSocket, which must be accepted.
    pub async fn websocket(self) -> WebSocket {
        let Raw { stream, unread } = self.upgrade().switch(101).await;
        WebSocketStream::from_partially_read(stream, unread, Role::Client, None).await
    }

    /// Finishes a `CONNECT`, which must be accepted.
    pub async fn tunnel(self) -> Raw {
        self.switch(200).await
    }

    async fn switch(self, status: u16) -> Raw {
        let response = self.stream().await;
        assert!(
            response.status() == status,
            "expected {status}, got {:?}",
            Reply::read(response).await
        );
        let upgraded = hyper::upgrade::on(response).await.unwrap();
        let parts = upgraded.downcast::<TokioIo<TcpStream>>().unwrap();
        Raw { stream: parts.io.into_inner(), unread: parts.read_buf.into() }
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Reply::read(self.stream().await).await })
    }
}

pub struct Connection(SendRequest<Body>);

impl Connection {
    pub async fn open(port: u16) -> Self {
        let stream = TokioIo::new(Raw::connect(port).await.stream);
        let (sender, driver) = Builder::new().max_headers(1024).handshake(stream).await.unwrap();
        tokio::spawn(driver.with_upgrades());
        Self(sender)
    }

    pub async fn send(&mut self, request: Request) -> Reply {
        Reply::read(self.stream(request).await.unwrap()).await
    }

    /// Fails if the connection closes before an answer's head.
    pub async fn stream(&mut self, request: Request) -> hyper::Result<Response<Incoming>> {
        self.0.ready().await?;
        let response = patiently(self.0.send_request(request.message)).await?;
        if let Some(jar) = request.jar {
            jar.store(&request.host, response.headers());
        }
        Ok(response)
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub async fn read(response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        let body = patiently(body.collect()).await.unwrap().to_bytes();
        Self { status: head.status, headers: head.headers, body }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        only_header(&self.headers, name)
    }

    /// Every line of a header that may be repeated.
    pub fn all(&self, name: &str) -> Vec<&str> {
        let lines = self.headers.get_all(name).iter();
        lines.map(|line| str::from_utf8(line.as_bytes()).unwrap()).collect()
    }

    #[track_caller]
    pub fn location(&self) -> &str {
        self.header("location").unwrap_or_else(|| panic!("not a redirect: {self:?}"))
    }

    /// The cookie of this name that it sets.
    pub fn cookie(&self, name: &str) -> Option<Cookie<'static>> {
        set_cookies(&self.headers).find(|cookie| cookie.name() == name)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn assert_status(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Checks that this is one of the proxy's own JSON errors.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str) -> &Self {
        let body = self.assert_status(status).json();
        assert!(body["statusCode"] == status && body["code"] == code, "not {code}: {self:?}");
        self
    }
}

/// Checks that a message makes the round trip.
pub async fn assert_echoes(socket: &mut WebSocket) {
    socket.send(Message::text("hello")).await.unwrap();
    assert_eq!(patiently(socket.next()).await.unwrap().unwrap(), Message::text("hello"));
}
