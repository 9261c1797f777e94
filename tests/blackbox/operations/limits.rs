//! What passes under each limit, what is refused over it, and that the proxy then carries on.

use std::fs;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::fixture::*;

#[track_caller]
fn assert_overloaded(replies: &Replies) {
    for reply in replies.assert_refused(503, "OVERLOADED").each() {
        assert_eq!(reply.header("retry-after"), Some("3"));
    }
}

#[tokio::test]
async fn large_heads_pass_and_huge_ones_get_431() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    for (lines, bytes, expected) in
        [(1, 65_536, 200), (200, 330, 200), (1, 140_000, 431), (300, 1, 431), (100, 10_000, 431)]
    {
        let value = "v".repeat(bytes);
        let names = || (0..lines).map(|line| format!("x-line-{line}"));
        let head: Vec<_> = names().map(|name| format!("{name}: {value}\r\n")).collect();
        let (mut raw, before) = (proxy.raw().await, app.guest.seen().len());
        let request = open_head(&app, "/") + &head.concat() + "\r\n";
        raw.send(request).await;
        let answer = raw.read_head().await;
        assert_eq!(answer[9..12], expected.to_string(), "{lines} of {bytes}");

        let request = http::Request::get(app.origin());
        let request = names().fold(request, |request, name| request.header(name, &value));
        let response = patiently(Http2::to(&proxy).await.send(request).await.unwrap()).await;
        // Far over the limit, HTTP/2 closes the connection instead.
        let status = response.map_or(431, |response| response.status().as_u16());
        assert_eq!(status, expected, "{lines} of {bytes} over HTTP/2");
        let reached = app.guest.seen().len() - before;
        assert_eq!(reached, if expected == 200 { 2 } else { 0 });
    }
}

#[tokio::test]
async fn a_full_proxy_says_so_stays_healthy_and_recovers() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let launch = observed(&stack).env("MAX_CONNECTIONS_PER_BOX", "100");
    let proxy = launch.env("MAX_CONNECTIONS", "8").start().await;
    let mut sockets = join_all((0..8).map(|_| proxy.get(&app, "/").websocket())).await;
    stack.forget_calls();
    assert_overloaded(&proxy.every_kind(&app, &[]).await);
    assert_eq!(stack.count(Call::Access), 0);
    proxy.get(DOMAIN, "/health").await.assert_status(200);
    proxy.admin("/readyz").await.assert_status(200);
    assert_echoes(&mut sockets[0]).await;

    drop(sockets);
    eventually(async || metric(&proxy, "connections").await == 0).await;
    proxy.every_kind(&app, &[]).await.assert_admitted();
}

#[tokio::test]
async fn one_box_cannot_take_every_connection() {
    let stack = Stack::start();
    let (busy, other) = (stack.public(Server::echo()), stack.public(Server::echo()));
    let second_port = busy.sandbox.public(3001, Server::echo());
    let proxy = observed(&stack).env("MAX_CONNECTIONS", "32").start().await;
    let mut sockets = join_all((0..28).map(|_| proxy.get(&busy, "/").websocket())).await;
    assert_overloaded(&proxy.every_kind(&second_port, &[]).await);
    eventually(async || metric(&proxy, "connections").await == 28).await;
    proxy.every_kind(&other, &[]).await.assert_admitted();
    sockets.pop();
    eventually(async || proxy.get(&busy, "/").await.status == 200).await;
}

#[tokio::test]
async fn streams_that_share_connections_cannot_use_up_the_descriptors() {
    let stack = Stack::start();
    let proxy = with_descriptors(&stack, 400).start().await;
    let mut held = Vec::new();
    for _ in 0..4 {
        let (app, client) = (stack.public(streaming_guest()), Http2::to(&proxy).await);
        let responses = join_all((0..120).map(|_| client.get(&app, "/events"))).await;
        for response in &responses {
            let status = response.as_ref().unwrap().status();
            assert!(status == 200 || status == 503, "{status}");
        }
        held.push((app, responses));
    }
    proxy.get(DOMAIN, "/health").await.assert_status(200);
    proxy.admin("/livez").await.assert_status(200);
}

#[tokio::test]
async fn thousands_wait_for_a_wake_and_those_past_the_limit_are_told_to_retry() {
    const WAITERS: usize = 4096;
    raise_descriptor_limit();
    let stack = Stack::start();
    let app = stack.public(Server::canned("HTTP/1.1 204 No Content\r\n\r\n"));
    let proxy =
        stack.proxy().env("WAKE_TIMEOUT_SEC", "300").env("MAX_CONNECTIONS", "10000").start().await;
    app.sandbox.stop().await;
    app.guest.down().await;

    let mut clients = Vec::new();
    for _ in 0..=WAITERS / 128 {
        let client = Http2::to(&proxy).await;
        let (dials, mut responses) = (stack.count(Call::Dial), Vec::new());
        for _ in 0..128 {
            responses.push(client.send(http::Request::get(app.origin())).await.unwrap());
        }
        eventually(async || stack.count(Call::Dial) >= dials + 128).await;
        clients.extend(responses);
    }
    let mut waiting: FuturesUnordered<_> = clients.into_iter().collect();
    while waiting.len() > WAITERS {
        let refusal = patiently(waiting.next()).await.unwrap().unwrap();
        assert_eq!(refusal.status(), 503);
        assert!(refusal.headers().contains_key("retry-after"));
    }

    // The others give up, to spare the test's own descriptors.
    let mut waiting: FuturesUnordered<_> = waiting.into_iter().take(2000).collect();
    app.guest.up();
    while let Some(response) = patiently(waiting.next()).await {
        assert_eq!(response.unwrap().status(), 204);
    }
    assert_eq!(stack.count(Call::EnsureReady), 1);
}

#[tokio::test]
async fn a_flood_of_resets_ends_its_connection_and_a_cancelled_page_load_does_not() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let proxy = observed(&stack).start().await;
    let browser = Http2::to(&proxy).await;
    for _ in 0..3 {
        browser.get(&app, "/").await.unwrap();
        let load = (0..250).map(|_| browser.send(http::Request::get(app.origin() + "/silent")));
        drop(join_all(load).await);
    }
    assert_eq!(browser.get(&app, "/").await.unwrap().status(), 200);

    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
        [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    // GET, http and / from the static table, then the authority as a literal.
    let start = [0x82, 0x86, 0x84, 0x01, app.host.len().try_into().unwrap()];
    let head = [&start, app.host.as_bytes()].concat();
    let mut flood = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, &[])].concat();
    for stream in (1..40_000).step_by(2) {
        flood.extend(frame(1, 5, stream, &head));
        flood.extend(frame(3, 0, stream, &8_u32.to_be_bytes()));
    }
    let (mut raw, dials) = (proxy.raw().await, stack.count(Call::Dial));
    drop(patiently(tokio::io::AsyncWriteExt::write_all(&mut raw.stream, &flood)).await);
    raw.read_to_end().await;
    assert!(stack.count(Call::Dial) - dials < 2000);
    proxy.get(&app, "/").await.assert_status(200);
    eventually(async || status(&proxy).await["openStreams"] == 0).await;
}

#[tokio::test]
async fn running_out_of_descriptors_is_survived_and_loses_no_reload() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let launch = with_descriptors(&stack, 100)
        .env("MAX_CONNECTIONS", "1000")
        .env("BOXGATE_CONFIG", "live.yaml");
    let proxy = launch.file("live.yaml", "revision: old").start().await;
    let mut socket = proxy.get(&app, "/").websocket().await;
    let crowd = join_all((0..200).map(|_| proxy.raw())).await;
    proxy.wait_for_log("connections cannot be accepted").await;
    assert_echoes(&mut socket).await;
    fs::write(proxy.path("live.yaml"), "revision: new").unwrap();
    pause(1.0).await;

    drop(crowd);
    eventually(async || descriptors(&proxy) < 50).await;
    eventually(async || proxy.get(&app, "/").await.status == 200).await;
    eventually(async || status(&proxy).await["revision"] == "new").await;
}

#[tokio::test]
async fn a_body_that_the_proxy_collects_is_bounded() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let mut raw = proxy.raw().await;
    let head = "POST /accept-boxlite-preview-warning HTTP/1.1\r\nHost: localhost\r\n";
    let form = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 1000000000";
    let start = "x".repeat(300_000);
    raw.send(format!("{head}{form}\r\n\r\n{start}")).await;
    let answer = raw.read_head().await;
    assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
}
