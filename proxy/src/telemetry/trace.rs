//! One span and one access log line per request. Neither holds a query, a header or a cookie.

use std::time::Instant;

use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use opentelemetry::context::FutureExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

use super::request_id::{self, RequestId};
use crate::Response;
use crate::error::Error;
use crate::preview::host::Target;

/// Longer paths are cut, so that a request cannot make a record of any size.
const MAX_PATH_BYTES: usize = 1024;

/// Adds the current request's trace context to a call.
pub fn inject(headers: &mut HeaderMap) {
    Context::map_current(|context| {
        if context.has_active_span() {
            TraceContextPropagator::new().inject_context(context, &mut HeaderInjector(headers));
        }
    });
}

/// What is recorded of a request. It ends with the response head.
pub struct Record {
    id: RequestId,
    method: http::Method,
    path: String,
    client: HeaderValue,
    target: Option<Target>,
    started: Instant,
    context: Context,
}

impl Record {
    /// Also gives the request its ID, and the guest too unless the client sent one.
    pub fn begin(
        request: &mut Parts,
        client: &HeaderValue,
        target: Option<Target>,
        tracer: Option<&SdkTracer>,
    ) -> Self {
        let id = RequestId::new();
        request.extensions.insert(id);
        request.headers.entry(request_id::HEADER).or_insert_with(|| id.into());
        let path = request.uri.path();
        let mut record = Self {
            id,
            method: request.method.clone(),
            path: path[..path.floor_char_boundary(MAX_PATH_BYTES)].to_owned(),
            client: client.clone(),
            target,
            started: Instant::now(),
            context: Context::new(),
        };
        if let Some(tracer) = tracer {
            let parent = TraceContextPropagator::new()
                .extract_with_context(&record.context, &HeaderExtractor(&request.headers));
            let span = tracer
                .span_builder(record.span_name())
                .with_kind(SpanKind::Server)
                .with_attributes(record.attributes());
            record.context = parent.with_span(span.start_with_context(tracer, &parent));
        }
        record
    }

    pub async fn follow(self, serve: impl Future<Output = Response>, logs: bool) -> Response {
        let mut response = serve.with_context(self.context.clone()).await;
        response.headers_mut().entry(request_id::HEADER).or_insert_with(|| self.id.into());
        let status = response.status();
        let error = response.extensions().get::<Error>().map(|error| error.describe());
        if logs {
            let _in_trace = self.context.clone().attach();
            tracing::info!(
                target: "access",
                request_id = self.id.as_str(),
                client = self.client.to_str().ok(),
                method = self.method.as_str(),
                box_id = self.target.as_ref().map(|target| target.box_id.as_str()),
                port = self.target.map(|target| target.port),
                path = self.path,
                status = status.as_u16(),
                error = error.as_ref().map(|error| error.message),
                duration_ms = self.started.elapsed().as_secs_f64() * 1000.0,
                "request",
            );
        }
        let span = self.context.span();
        span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
        if status.is_server_error() {
            span.set_status(Status::error(error.map_or("", |error| error.message)));
        }
        span.end();
        response
    }

    /// Span names must be few, and clients can make methods up.
    fn span_name(&self) -> &'static str {
        const KNOWN: [&str; 8] =
            ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT"];
        KNOWN.into_iter().find(|known| self.method == *known).unwrap_or("HTTP")
    }

    fn attributes(&self) -> Vec<KeyValue> {
        let mut attributes = Vec::with_capacity(7);
        attributes.extend([
            KeyValue::new("http.request.method", self.span_name()),
            KeyValue::new("url.path", self.path.clone()),
            KeyValue::new("client.address", self.client.to_str().unwrap_or_default().to_owned()),
            KeyValue::new("boxgate.request_id", self.id.as_str().to_owned()),
        ]);
        if let Some(target) = self.target {
            attributes.push(KeyValue::new("boxlite.box_id", target.box_id.as_str().to_owned()));
            attributes.push(KeyValue::new("boxlite.port", i64::from(target.port)));
        }
        attributes
    }
}
