//! Sends one call to the control plane, over a pooled connection.

use std::io;
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use parking_lot::Mutex;
use tokio_rustls::TlsConnector;

use crate::headers::X_FORWARDED_FOR;
use crate::net::link::{Link, Protocol};
use crate::net::pool::Pool;
use crate::settings::ApiAddress;
use crate::telemetry::metrics::{Hop, METRICS};
use crate::telemetry::trace;

const MAX_ANSWER_BYTES: usize = 256 * 1024;

pub struct Call {
    pub method: Method,
    pub uri: Uri,
    /// JSON, or empty for no body.
    pub body: Bytes,
    /// Goes with a visitor's credential, so that the API counts failures against the visitor.
    pub visitor: Option<HeaderValue>,
    pub timeout: Duration,
    /// A call that blocks by design stays out of the API's latency figures, and off the shared
    /// HTTP/2 connection, where a hundred of them would leave no stream for access checks.
    pub blocks: bool,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

pub struct Transport {
    address: &'static ApiAddress,
    tls: TlsConnector,
    pub idle: Pool<()>,
    /// An HTTP/2 connection, on which the calls for many boxes share writes.
    multiplexed: Mutex<Option<Link>>,
}

impl Transport {
    pub fn new(address: &'static ApiAddress) -> Self {
        Self {
            address,
            tls: crate::tls::connector(&["h2", "http/1.1"]),
            idle: Pool::new(),
            multiplexed: Mutex::default(),
        }
    }

    /// A call without a body to the path that `parts` spell.
    pub fn call(&self, method: Method, parts: &[&str]) -> Call {
        let mut path = String::with_capacity(128);
        path.push_str(&self.address.base_path);
        path.extend(parts.iter().copied());
        Call {
            method,
            uri: Uri::try_from(path).expect("the base URL and box IDs are validated"),
            body: Bytes::new(),
            visitor: None,
            timeout: Duration::from_secs(10),
            blocks: false,
        }
    }

    pub async fn send(&self, call: &Call, authorization: &HeaderValue) -> io::Result<Answer> {
        let started = Instant::now();
        let attempts = async {
            let mut reused = self.reusable_link(call);
            loop {
                let is_fresh = reused.is_none();
                let mut link = match reused.take() {
                    Some(link) => link,
                    None => Box::pin(self.connect(call)).await?,
                };
                let request = self.request(call, authorization, &link)?;
                let (status, body) = match link.send(request).await {
                    Ok(response) => (response.status(), response.into_body()),
                    // The API may have closed the connection while it was idle. Every call is safe to repeat.
                    Err(error) if !is_fresh && !error.error().is_parse() => continue,
                    Err(error) => return Err(io::Error::other(error.into_error())),
                };
                let body = link.collect(body, MAX_ANSWER_BYTES).await?;
                if matches!(link, Link::Http1(..)) && link.is_ready() {
                    self.idle.put((), link);
                }
                return Ok(Answer { status, body });
            }
        };
        let answer = tokio::time::timeout_at((started + call.timeout).into(), attempts).await;
        if !call.blocks {
            METRICS.observe(Hop::Api, started);
            if answer.is_err() {
                // A connection that has gone silent would take every later call with it.
                *self.multiplexed.lock() = None;
            }
        }
        answer?
    }

    fn reusable_link(&self, call: &Call) -> Option<Link> {
        self.idle.take(&()).or_else(|| {
            if call.blocks {
                return None;
            }
            let mut link = self.multiplexed.lock().as_ref()?.share()?;
            link.is_ready().then_some(link)
        })
    }

    async fn connect(&self, call: &Call) -> io::Result<Link> {
        let ApiAddress { endpoint, cleartext_http2, .. } = self.address;
        let (socket, negotiated) = endpoint.connect(&self.tls).await?;
        let protocol =
            if *cleartext_http2 && !endpoint.uses_tls { Protocol::Http2 } else { negotiated };
        let link = Link::open(socket, protocol).await.map_err(io::Error::other)?;
        if !call.blocks {
            *self.multiplexed.lock() = link.share();
        }
        Ok(link)
    }

    fn request(
        &self,
        call: &Call,
        authorization: &HeaderValue,
        link: &Link,
    ) -> io::Result<Request<Body>> {
        let endpoint = &self.address.endpoint;
        let mut headers = HeaderMap::with_capacity(6);
        let mut uri = call.uri.clone();
        match link {
            Link::Http1(..) => drop(headers.insert(HOST, endpoint.authority.clone())),
            Link::Http2(_) => {
                let mut parts = uri.into_parts();
                parts.scheme = Some(if endpoint.uses_tls { Scheme::HTTPS } else { Scheme::HTTP });
                parts.authority = Authority::try_from(endpoint.authority.as_bytes()).ok();
                uri = Uri::from_parts(parts).map_err(io::Error::other)?;
            }
        }
        headers.insert(AUTHORIZATION, authorization.clone());
        if let Some(visitor) = &call.visitor {
            headers.insert(X_FORWARDED_FOR, visitor.clone());
        }
        if !call.body.is_empty() {
            headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        } else if call.method == Method::POST {
            // Google's front end answers 411 to a POST that states no length.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        trace::inject(&mut headers);
        let mut request = Request::new(Body::from(call.body.clone()));
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = uri;
        *request.headers_mut() = headers;
        Ok(request)
    }
}
