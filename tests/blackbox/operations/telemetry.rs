//! Spans, logs, metrics and request IDs.

use super::fixture::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

#[tokio::test]
async fn every_kind_of_request_has_a_span_and_a_log_record() {
    let (stack, collector) = (Stack::start(), Collector::start());
    let app = stack.public(Server::echo());
    let proxy = Collector::aim(stack.proxy(), &collector.server)
        .env("OTEL_EXPORTER_OTLP_HEADERS", " x-team = a=b ,skipped,x-b=c")
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("ENVIRONMENT", "staging")
        // Only the flush at the exit can deliver them.
        .env("OTEL_BSP_SCHEDULE_DELAY", "600000")
        .env("OTEL_BLRP_SCHEDULE_DELAY", "600000");
    let proxy = proxy.start().await;
    proxy.get(DOMAIN, "/health").await.assert_status(200);
    proxy.every_kind(&app, &[]).await.assert_admitted();
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_code().await, Some(0));

    let (mut kinds, logs) = (Vec::new(), collector.logs());
    for span in collector.spans() {
        let of_span = |key| attribute(&span.attributes, key);
        kinds.push(format!("{} {}", span.name, of_span("http.response.status_code")));
        assert_eq!(of_span("boxlite.box_id"), app.sandbox.id);
        let record = logs.iter().find(|record| record.span_id == span.span_id);
        let id = attribute(&record.unwrap().attributes, "request_id");
        assert_eq!((id.len(), id), (16, of_span("boxgate.request_id")));
    }
    kinds.sort();
    assert_eq!(kinds, ["CONNECT 200", "GET 101", "GET 200"]);

    let resource = collector.resources().remove(0).resource.unwrap();
    let of_resource = |key| attribute(&resource.attributes, key);
    assert_eq!(of_resource("service.name"), "boxlite-proxy");
    assert_eq!(of_resource("deployment.environment.name"), "staging");
    assert_ne!(of_resource("service.instance.id"), "");
    for export in collector.exports() {
        assert_eq!(export.header("x-team"), Some("a=b"));
        assert_eq!(export.header("x-b"), Some("c"));
    }
}

#[tokio::test]
async fn a_clients_trace_goes_on_to_the_api() {
    let (stack, collector) = (Stack::start(), Collector::start());
    let app = stack.private(Server::echo());
    let launch = Collector::aim(stack.proxy(), &collector.server);
    let proxy = launch.env("OTEL_LOGGING_ENABLED", "false").start().await;
    app.sandbox.stop().await;
    let request = proxy
        .get(&app, "/")
        .header("traceparent", format!("00-{TRACE}-{PARENT}-00"))
        .header(BEARER_HEADER, format!("Bearer {API_KEY}"));
    request.await.assert_status(200);

    eventually(async || !collector.spans().is_empty()).await;
    let span = collector.spans().remove(0);
    assert_eq!(hex::encode(span.trace_id), TRACE);
    assert_eq!(hex::encode(span.parent_span_id), PARENT);
    let expected = format!("00-{TRACE}-{}-01", hex::encode(span.span_id));
    for call in [Call::Access, Call::Bearer, Call::ByBox, Call::EnsureReady] {
        let seen = stack.calls(call).remove(0);
        assert_eq!(seen.header("traceparent"), Some(&*expected), "{call:?}");
    }
    assert!(collector.logs().is_empty());
}

#[tokio::test]
async fn the_access_log_is_optional_and_shares_its_id_with_client_and_guest() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let quiet = stack.proxy().start().await;
    quiet.get(&app, "/page").await.assert_status(200);
    assert!(!quiet.stderr().contains("/page"));

    let launch = stack.proxy().env("LOG_LEVEL", "info");
    let proxy = launch.env("ACCESS_LOG", "true").start().await;
    let reply = proxy.post(&app, "/a%0A%22b?query").await;
    let line = proxy.wait_for_log("request").await;
    let id = reply.header("x-request-id").unwrap();
    assert_eq!(app.guest.last().header("x-request-id"), Some(id));
    let expected = serde_json::json!({
        "request_id": id, "client": "127.0.0.1", "method": "POST", "box_id": app.sandbox.id,
        "port": 3000, "path": "/a%0A%22b", "status": 200,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&line[field], value, "{field}");
    }
    assert_eq!(proxy.logs().len(), proxy.stderr().lines().count());
}

#[tokio::test]
async fn a_failure_is_logged_under_the_id_that_the_visitor_saw() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    app.guest.down().await;
    let reply = proxy.get(&app, "/").navigation().await;
    let id = reply.assert_status(502).header("x-request-id").unwrap();
    assert!(reply.text().contains(id));
    let line = proxy.wait_for_log("a request failed").await;
    assert_eq!(line["request_id"], id);
}

#[tokio::test]
async fn metrics_tell_how_requests_ended_and_which_hop_failed() {
    let stack = Stack::start();
    let (app, closed) = (stack.public(Server::echo()), stack.public(Server::echo()));
    let proxy = observed(&stack).start().await;
    proxy.every_kind(&app, &[]).await.assert_admitted();
    proxy.every_kind(app.sandbox.host(1), &[]).await;
    closed.guest.down().await;
    proxy.every_kind(&closed, &[]).await;

    for kind in ["http", "upgrade", "connect"] {
        for outcome in ["served", "refused", "failed"] {
            let series = format!("requests_total{{kind=\"{kind}\",outcome=\"{outcome}\"}}");
            assert_eq!(metric(&proxy, &series).await, 1, "{series}");
        }
    }
    for (hop, failed) in [("api", 0), ("runner", 0), ("guest", 3)] {
        assert_eq!(failures(&proxy, hop).await, failed, "{hop}");
        let timed = format!("hop_duration_seconds_count{{hop=\"{hop}\"}}");
        assert!(metric(&proxy, &timed).await >= 2, "{hop}");
    }
    let metrics = proxy.admin("/metrics").await;
    assert!(!metrics.text().contains(&app.sandbox.id));
}

#[tokio::test]
async fn an_outage_is_counted_in_full_and_logged_in_part() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = observed(&stack).start().await;
    stack.answer(Call::Access, Answer::error(500));
    for _ in 0..150 {
        proxy.get(&app, "/").await.assert_status(502);
    }
    assert_eq!(failures(&proxy, "api").await, 150);
    assert!((1..100).contains(&times_logged(&proxy, "a call failed")));
}
