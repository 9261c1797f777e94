//! Sends one HTTP request to a guest and returns its response.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use http::header::{CONNECTION, HOST};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request, StatusCode, Uri, Version};
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;

use super::caller::{Caller, Kind};
use super::upload::{self, Progress};
use super::{Visit, guest_body, scrub};
use crate::Response;
use crate::error::Error;
use crate::guest::Stay;
use crate::headers::is_grpc;
use crate::limits::RESPONSE_HEAD_TIMEOUT;
use crate::net::link::{Link, Protocol};
use crate::telemetry::metrics::{Hop, METRICS};

/// An answer that comes sooner than this never costs the bookkeeping of an open stream.
const PROMPT: Duration = Duration::from_secs(1);

/// A response head, with the link that its body is still on.
pub struct Answer {
    pub response: http::Response<Incoming>,
    pub link: Link,
    /// What the link may be pooled as, if at all.
    pub reuse: Option<Protocol>,
}

pub async fn request(
    mut stay: Stay,
    visit: &Visit,
    caller: &Caller,
    body: Body,
) -> Result<Response, Error> {
    let answer = exchange(&mut stay, visit, caller, body).await?;
    respond(stay, visit, answer)
}

/// Turns a guest's ordinary answer into the client's.
pub fn respond(stay: Stay, visit: &Visit, answer: Answer) -> Result<Response, Error> {
    let (mut head, body) = answer.response.into_parts();
    let scrubbed = scrub::guest_response(&mut head.headers, visit, false);
    if head.status == StatusCode::SWITCHING_PROTOCOLS || scrubbed.is_err() {
        return Err(fail(
            &stay,
            &"it switched protocols unasked, or used a transfer coding other than chunked",
        ));
    }
    head.version = Version::HTTP_11;
    if answer.reuse.is_none() && visit.head.version != Version::HTTP_2 {
        // What the client sends next may be the body that was declined.
        head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(Response::from_parts(head, guest_body::of(body, answer.link, answer.reuse, stay)))
}

pub async fn exchange(
    stay: &mut Stay,
    visit: &Visit,
    caller: &Caller,
    body: Body,
) -> Result<Answer, Error> {
    let protocol = protocol_for(visit);
    let mut request = guest_request(stay, visit, caller, protocol)?;
    let upload = (!body.is_end_stream()).then(|| upload::attach(&mut request, body));
    if protocol == Protocol::Http2 && upload.is_some() {
        request = request.map(|body| stay.until_revoked(body));
    }
    let mut pooled = stay.idle_link(protocol);
    loop {
        let may_be_stale = pooled.is_some();
        let mut link = match pooled.take() {
            Some(link) => link,
            None => Box::pin(open_link(stay, protocol)).await?,
        };
        let started = Instant::now();
        let sent = {
            let mut sending = pin!(link.send(request));
            match tokio::time::timeout_at((started + PROMPT).into(), &mut sending).await {
                Ok(sent) => sent,
                Err(_) => Box::pin(wait_long(stay, sending, upload.as_ref())).await?,
            }
        };
        let mut error = match sent {
            Ok(response) => {
                METRICS.observe(Hop::Guest, started);
                let is_declined =
                    upload.is_some_and(|upload| upload.is_declined_by(response.status()));
                // After a refused upgrade, nobody can tell what the guest takes the next bytes for.
                let reuse = (caller.kind == Kind::Http && !is_declined).then_some(protocol);
                return Ok(Answer { response, link, reuse });
            }
            Err(error) => error,
        };
        let is_repeatable =
            upload.is_none() && visit.head.method.is_idempotent() && !error.error().is_parse();
        request = match error.take_message() {
            Some(unwritten) if may_be_stale => {
                pooled = stay.idle_link(protocol);
                unwritten
            }
            None if may_be_stale && is_repeatable => guest_request(stay, visit, caller, protocol)?,
            _ if upload.is_some_and(|upload| upload.is_broken()) => {
                return Err(Error::MalformedRequest(
                    "The request body is malformed or incomplete.",
                ));
            }
            _ => return Err(fail(stay, error.error())),
        };
    }
}

fn protocol_for(visit: &Visit) -> Protocol {
    match visit.kind {
        Kind::Upgrade => Protocol::Http1Verbatim,
        _ if is_grpc(&visit.head.headers) => Protocol::Http2,
        _ => Protocol::Http1,
    }
}

fn guest_request(
    stay: &Stay,
    visit: &Visit,
    caller: &Caller,
    protocol: Protocol,
) -> Result<Request<Body>, Error> {
    let mut request = Request::new(Body::empty());
    *request.method_mut() = visit.head.method.clone();
    *request.uri_mut() = scrub::guest_uri(visit, caller)?;
    *request.headers_mut() =
        scrub::guest_headers(visit, caller, stay.grant(), &stay.worker().app.settings.site);
    match protocol {
        Protocol::Http1 => {}
        Protocol::Http1Verbatim => {
            // hyper keeps the spelling of header names in an extension of a private type.
            *request.extensions_mut() = visit.head.extensions.clone();
            request.extensions_mut().remove::<OnUpgrade>();
        }
        Protocol::Http2 => {
            let mut uri = request.uri().clone().into_parts();
            uri.scheme = Some(Scheme::HTTP);
            uri.authority = request
                .headers_mut()
                .remove(HOST)
                .and_then(|host| Authority::try_from(host.as_bytes()).ok());
            *request.uri_mut() = Uri::from_parts(uri)
                .map_err(|_| Error::MalformedRequest("The host is not valid."))?;
        }
    }
    Ok(request)
}

async fn open_link(stay: &Stay, protocol: Protocol) -> Result<Link, Error> {
    Link::open(stay.connect().await?, protocol).await.map_err(|error| fail(stay, &error))
}

async fn wait_long<F: Future>(
    stay: &mut Stay,
    sending: Pin<&mut F>,
    upload: Option<&Arc<Progress>>,
) -> Result<F::Output, Error> {
    let silence = async {
        tokio::time::sleep(RESPONSE_HEAD_TIMEOUT).await;
        while let Some(left) = upload
            .and_then(|upload| RESPONSE_HEAD_TIMEOUT.checked_sub(upload.last_read().elapsed()))
        {
            tokio::time::sleep(left).await;
        }
    };
    tokio::select! {
        sent = sending => Ok(sent),
        () = stay.revoked() => Err(Error::Revoked),
        () = silence => Err(fail(stay, &"no response in time")),
    }
}

pub fn fail(stay: &Stay, cause: &dyn std::fmt::Display) -> Error {
    METRICS.fail_for(Hop::Guest, stay.grant().target(), cause);
    Error::GuestFailed
}
