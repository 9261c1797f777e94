//! Sends each request to a preview, to one of the proxy's own routes, or away.

use std::net::IpAddr;

use axum::body::Body;
use http::header::{CONNECTION, DATE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, Version};
use tokio_util::task::AbortOnDropHandle;

use super::destination::{self, Destination};
use super::peer::Exchange;
use crate::app::Worker;
use crate::error::Error;
use crate::preview::caller::Kind;
use crate::preview::host::{Host, Target};
use crate::preview::{self, Visit, cors, warning};
use crate::session::login;
use crate::telemetry::metrics::{METRICS, Outcome};
use crate::telemetry::request_id;
use crate::telemetry::throttle::Throttle;
use crate::telemetry::trace::Record;
use crate::{Response, pages};

pub async fn route(
    worker: &'static Worker,
    request: Request<Body>,
    exchange: &Exchange,
) -> Response {
    let app = worker.app;
    let (mut head, body) = request.into_parts();
    let (kind, version) = (Kind::of(&head), head.version);
    let client = exchange.peer().client(&head.headers, &app.settings.trusted_proxies);
    let destination = destination::of(&head, kind, &app.settings.site);
    let target = match destination {
        Ok(Destination::Preview(_, target)) => Some(target),
        _ => None,
    };

    let logs = app.settings.telemetry.access_log;
    // Probes would drown everything else.
    let mut response = if (logs || app.tracer.is_some())
        && (target.is_some() || head.uri.path() != "/health")
    {
        let record = Record::begin(&mut head, &client.1, target, app.tracer.as_ref());
        Box::pin(
            record.follow(dispatch(worker, head, body, kind, destination, client, exchange), logs),
        )
        .await
    } else {
        dispatch(worker, head, body, kind, destination, client, exchange).await
    };

    if let Some(target) = target {
        account(&response, kind, &target);
    }
    // After a refused tunnel, the bytes that follow were meant for it and must not be read as a request.
    let closes = kind != Kind::Http || app.is_leaving() || exchange.is_over_limit;
    finish_head(&mut response, kind, closes && version != Version::HTTP_2);
    response
}

/// Sets the headers that concern the connection rather than the content.
fn finish_head(response: &mut Response, kind: Kind, closes: bool) {
    let opens_tunnel = response.status() == StatusCode::SWITCHING_PROTOCOLS
        || (kind == Kind::Connect && response.status().is_success());
    if opens_tunnel {
        if kind == Kind::Connect {
            response.headers_mut().clear();
        }
        return;
    }
    if closes {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if !response.headers().contains_key(DATE) {
        let date = jiff::fmt::rfc2822::DateTimePrinter::new()
            .timestamp_to_rfc9110_string(&jiff::Timestamp::now());
        response
            .headers_mut()
            .extend(date.ok().and_then(|date| date.try_into().ok()).map(|date| (DATE, date)));
    }
}

async fn dispatch(
    worker: &'static Worker,
    head: Parts,
    body: Body,
    kind: Kind,
    destination: Result<Destination, Error>,
    client: (IpAddr, HeaderValue),
    exchange: &Exchange,
) -> Response {
    let (is_over_limit, scheme) = (exchange.is_over_limit, worker.app.settings.site.scheme);
    match destination {
        Err(error) => cors::without_box(pages::error(error, &head), &head, scheme),
        // A full proxy is still alive, and must not be restarted for it.
        Ok(Destination::Own(_)) if head.method == Method::GET && head.uri.path() == "/health" => {
            let health = serde_json::json!({ "status": "ok", "version": crate::VERSION });
            cors::without_box(pages::own("application/json", health.to_string()), &head, scheme)
        }
        Ok(_) if is_over_limit => pages::error(Error::Overloaded, &head),
        Ok(Destination::Own(None)) => pages::error(Error::NoSuchRoute, &head),
        Ok(Destination::Own(Some(host)) | Destination::Preview(host, _))
            if head.method == Method::POST && head.uri.path() == warning::ACCEPT_PATH =>
        {
            Box::pin(warning::accept(&head, body, &host, &worker.app.settings.site)).await
        }
        Ok(Destination::Own(Some(host))) => {
            Box::pin(own_route(worker, head, body, host, client)).await
        }
        Ok(Destination::Preview(host, target)) => {
            let visit = Visit { head, kind, host, target, client: client.1 };
            if preview::ends_sign_in(&visit.head) {
                Box::pin(login::finish(worker, &visit)).await
            } else {
                preview::serve(worker, &visit, body, exchange).await
            }
        }
    }
}

async fn own_route(
    worker: &'static Worker,
    head: Parts,
    body: Body,
    host: Host,
    client: (IpAddr, HeaderValue),
) -> Response {
    let app = worker.app;
    match (&head.method, head.uri.path()) {
        (&Method::GET, login::AUTHORIZE_PATH) => login::authorize(worker, &head, &host).await,
        (&Method::GET, login::CALLBACK_PATH) => {
            login::callback(worker, &head, &host, client.1).await
        }
        (_, path) if app.box_api.serves(path) => {
            // Off this thread, so that verifying signatures never holds up a preview.
            let lookup =
                app.services.spawn(app.box_api.handle(Request::from_parts(head, body), client.0));
            // A caller who hangs up gives back their place in a queue, and their backend process.
            let response = AbortOnDropHandle::new(lookup)
                .await
                .unwrap_or_else(|_| pages::empty(StatusCode::INTERNAL_SERVER_ERROR));
            METRICS.count_box_api(response.status());
            response
        }
        _ => cors::without_box(
            pages::error(Error::NoSuchRoute, &head),
            &head,
            app.settings.site.scheme,
        ),
    }
}

/// Counts a preview request, and logs a failed one under the ID that its visitor was shown.
fn account(response: &Response, kind: Kind, target: &Target) {
    static LOG: Throttle = Throttle::new();
    let error = response.extensions().get::<Error>();
    let outcome = error.map_or(Outcome::Served, |error| error.outcome());
    METRICS.count_request(kind, outcome);
    if matches!(outcome, Outcome::Failed | Outcome::Overloaded) && LOG.admits() {
        tracing::warn!(
            request_id = response.headers().get(request_id::HEADER).and_then(|id| id.to_str().ok()),
            box_id = %target.box_id,
            port = target.port,
            status = response.status().as_u16(),
            error = error.map(|error| error.describe().message),
            "a request failed",
        );
    }
}
