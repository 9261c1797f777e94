//! Waking a stopped box.

use std::time::{Duration, Instant};

use boxgate_devstack::StartError;
use futures_util::future::join_all;

use crate::support::*;

async fn asleep(stack: &Stack) -> Preview {
    let app = stack.public(Server::echo());
    app.sandbox.stop().await;
    app
}

/// Waits for the poll to go round a few more times.
async fn polled(stack: &Stack) {
    let before = stack.count(Call::Dial);
    eventually(async || stack.count(Call::Dial) >= before + 3).await;
}

#[tokio::test]
async fn the_first_request_of_any_kind_succeeds_each_time_the_box_has_stopped() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    for (wakes, (request, status)) in (1..).zip([
        (proxy.post(&app, "/").body("kept"), 200),
        (proxy.get(&app, "/").upgrade(), 101),
        (proxy.connect(&app), 200),
        (proxy.get(&app, "/"), 200),
    ]) {
        app.sandbox.stop().await;
        request.await.assert_status(status);
        assert_eq!(stack.count(Call::EnsureReady), wakes);
    }
    assert_eq!(app.guest.seen()[0].body, "kept");
}

#[tokio::test]
async fn two_hundred_requests_on_two_ports_cause_one_ensure_ready() {
    let stack = Stack::start();
    let first = asleep(&stack).await;
    let apps = [first.sandbox.public(3001, Server::echo()), first];
    let proxy = stack.proxy().start().await;

    // The box stays stopped while the requests gather.
    stack.answer(Call::EnsureReady, Answer::text(204, ""));
    let requests: Vec<_> = (0..200).map(|n| proxy.get(&apps[n % 2], "/").spawn()).collect();
    eventually(async || stack.count(Call::Dial) >= 200).await;
    polled(&stack).await;
    apps[0].sandbox.start();
    for reply in join_all(requests).await {
        reply.unwrap().assert_status(200);
    }
    assert_eq!(stack.count(Call::EnsureReady), 1);
}

#[tokio::test]
async fn the_poll_runs_beside_ensure_ready_and_hands_over_its_connection() {
    let stack = Stack::start();
    // Like `nc -l`, this guest has only its first connection to give.
    let first = std::sync::Arc::new(std::sync::Once::new());
    let app = stack.public(Server::raw(move |mut peer| {
        let mut greeting = "too late";
        first.call_once(|| greeting = "first");
        async move { peer.send(greeting).await }
    }));
    app.sandbox.stop().await;
    let proxy = stack.proxy().start().await;

    let _unanswered = stack.hold(Call::EnsureReady);
    assert_eq!(proxy.connect(&app).tunnel().await.read_to_end().await, "first");
}

#[tokio::test]
async fn a_wake_outlives_its_request_and_each_port_joins_it_until_it_has_answered() {
    let stack = Stack::start();
    let app = asleep(&stack).await;
    let slower = app.sandbox.public(3001, Server::echo());
    app.guest.down().await;
    slower.guest.down().await;
    let proxy = stack.proxy().start().await;

    let mut client = proxy.raw().await;
    client.send(format!("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", app.host)).await;
    eventually(async || app.sandbox.is_running()).await;
    drop(client);

    // The runner now says 502, which outside a wake is final.
    for app in [&app, &slower] {
        let mut late = proxy.get(app, "/").spawn();
        assert!(still_pending(&mut late).await);
        polled(&stack).await;
        app.guest.up();
        late.await.unwrap().assert_status(200);
    }
    app.guest.down().await;
    proxy.every_kind(&app, &[]).await.assert_refused(502, "BAD_GATEWAY");
    assert_eq!(stack.count(Call::EnsureReady), 1);
}

#[tokio::test]
async fn waiters_share_one_poll_until_the_deadline() {
    const WAITERS: usize = 30;
    let stack = Stack::start();
    let app = asleep(&stack).await;
    stack.answer(Call::EnsureReady, Answer::Silence);
    let proxy = stack.proxy().env("WAKE_TIMEOUT_SEC", "2").start().await;

    let began = Instant::now();
    for replies in join_all((0..WAITERS / 3).map(|_| proxy.every_kind(&app, &[]))).await {
        replies.assert_refused(503, "BOX_STARTING");
        assert_eq!(replies.each().map(|reply| reply.header("retry-after")), [Some("3"); 3]);
    }
    assert!(began.elapsed() >= Duration::from_secs(2));
    let polls = usize::try_from(began.elapsed().as_millis() / 50).unwrap();
    assert!(stack.count(Call::Dial) <= WAITERS + 2 * polls, "{} dials", stack.count(Call::Dial));

    // A request's own deadline comes just before the wake's, so the next may join its last moment.
    stack.restore(Call::EnsureReady);
    eventually(async || proxy.get(&app, "/").await.status == 200).await;
}

#[tokio::test]
async fn a_refused_wake_fails_at_once_and_is_not_remembered() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for (refusal, status, code) in [
        (StartError::AutoResumeOff, 503, "BOX_STOPPED"),
        (StartError::Failed, 409, "BOX_UNAVAILABLE"),
        (StartError::Suspended, 409, "BOX_UNAVAILABLE"),
    ] {
        let app = asleep(&stack).await;
        app.sandbox.refuse_wake(Some(refusal));
        let replies = proxy.every_kind(&app, &[]).await;
        replies.assert_refused(status, code);
        assert_eq!(replies.each().map(|reply| reply.header("retry-after")), [None; 3]);
        app.sandbox.refuse_wake(None);
        proxy.every_kind(&app, &[]).await.assert_admitted();
    }
    stack.answer(Call::EnsureReady, Answer::error(404));
    proxy.every_kind(asleep(&stack).await, &[]).await.assert_refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn any_other_answer_leaves_the_poll_running() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for answer in [
        Answer::text(200, "{}"),
        Answer::error(408),
        Answer::error(429),
        Answer::error(500),
        Answer::HangUp,
    ] {
        stack.answer(Call::EnsureReady, answer.clone());
        let app = asleep(&stack).await;
        let request = proxy.get(&app, "/").spawn();
        polled(&stack).await;
        app.sandbox.start();
        assert_eq!(request.await.unwrap().status, 200, "{answer:?}");
    }
}

#[tokio::test]
async fn a_runner_fault_ends_the_wake() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for fault in [Answer::error(500), Answer::HangUp] {
        let app = asleep(&stack).await;
        app.guest.down().await;
        let request = proxy.get(&app, "/").spawn();
        eventually(async || app.sandbox.is_running()).await;
        stack.answer(Call::Dial, fault);
        request.await.unwrap().assert_error(502, "BAD_GATEWAY");
        stack.restore(Call::Dial);
    }
}

#[tokio::test]
async fn a_box_may_wake_on_another_runner() {
    let stack = Stack::start();
    let app = asleep(&stack).await;
    // The code decides, whatever the status.
    let body = r#"{"error":"stopped","code":"box_not_running"}"#;
    let old =
        Server::canned(format!("HTTP/1.1 503 No\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    stack.platform.records().runner_url = old.url();
    let proxy = stack.proxy().start().await;

    let request = proxy.get(&app, "/").spawn();
    eventually(async || app.sandbox.is_running()).await;
    stack.platform.records().runner_url = stack.runner.url();
    request.await.unwrap().assert_status(200);
}

#[tokio::test]
async fn slow_wakes_leave_an_http2_api_free_for_access_checks() {
    // As many as the streams that the API allows on one connection.
    const BOXES: usize = 200;
    raise_descriptor_limit();
    let stack = Stack::start();
    let launch = stack.proxy().env("BOXLITE_API_H2C", "true");
    let launch = launch.env("WAKE_TIMEOUT_SEC", "120");
    let proxy = launch.env("WORKER_THREADS", "1").start().await;
    let mut starting = stack.hold(Call::EnsureReady);
    let running = stack.public(Server::echo());
    proxy.get(&running, "/").await.assert_status(200);
    for woken in 1..=BOXES {
        let app = asleep(&stack).await;
        let _visitor = proxy.get(&app, "/").spawn();
        starting.reached(woken).await;
    }
    proxy.get(&running, "/").await.assert_status(200);
}
