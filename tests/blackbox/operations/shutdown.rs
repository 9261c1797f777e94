//! From the first signal to the exit.

use http_body_util::BodyExt;
use tokio::net::TcpStream;

use super::fixture::*;

async fn stops_accepting(proxy: &Proxy) {
    eventually(async || TcpStream::connect(("127.0.0.1", proxy.port)).await.is_err()).await;
}

#[tokio::test]
async fn the_delay_fails_readiness_and_keeps_serving_until_a_second_signal() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let launch = observed(&stack).env("SHUTDOWN_DELAY_SEC", "600");
    let proxy = launch.start().await;
    proxy.signal(Signal::TERM);
    eventually(async || proxy.admin("/readyz").await.status == 503).await;
    proxy.admin("/livez").await.assert_status(200);
    proxy.get(DOMAIN, "/health").await.assert_status(200);
    let replies = proxy.every_kind(&app, &[]).await;
    let http = &replies.assert_admitted().http;
    assert_eq!(http.header("connection"), Some("close"));

    pause(0.2).await;
    proxy.signal(Signal::INT);
    assert_eq!(proxy.exit_code().await, Some(1));
    assert!(proxy.stderr().contains("second signal"));
}

#[tokio::test]
async fn idle_connections_do_not_hold_up_the_exit() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().env("SHUTDOWN_DELAY_SEC", "1").start().await;
    let (mut http1, http2) = (proxy.connection().await, Http2::to(&proxy).await);
    http1.send(proxy.get(&app, "/")).await.assert_status(200);
    assert_eq!(http2.get(&app, "/").await.unwrap().status(), 200);
    let _silent = proxy.raw().await;

    let signalled = std::time::Instant::now();
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_code().await, Some(0));
    assert!(signalled.elapsed().as_secs() >= 1);
}

#[tokio::test]
async fn the_drain_waits_for_each_kind_of_stream() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let tcp = stack.public(Server::raw(Raw::echo));
    let mut proxies = Vec::new();
    for _ in 0..4 {
        proxies.push(observed(&stack).start().await);
    }
    let mut socket = proxies[0].get(&app, "/ws").websocket().await;
    let mut tunnel = proxies[1].connect(&tcp).tunnel().await;
    let mut events = proxies[2].get(&app, "/events").stream().await;
    let http2 = Http2::to(&proxies[3]).await;
    let mut multiplexed = http2.get(&app, "/events").await.unwrap();
    for proxy in &proxies {
        proxy.signal(Signal::TERM);
        stops_accepting(proxy).await;
    }

    // Past the five seconds that a closing connection is given.
    for _ in 0..8 {
        patiently(events.frame()).await.unwrap().unwrap();
        let tick = patiently(multiplexed.body_mut().data()).await;
        tick.unwrap().unwrap();
    }
    assert_echoes(&mut socket).await;
    tunnel.send("still here").await;
    tunnel.read_until("still here").await;
    assert!(http2.get(&app, "/").await.unwrap_err().is_go_away());
    for proxy in &proxies {
        proxy.admin("/livez").await.assert_status(200);
    }

    drop((socket, tunnel, events, multiplexed));
    for proxy in &proxies {
        assert_eq!(proxy.exit_code().await, Some(0));
    }
}

#[tokio::test]
async fn requests_under_way_are_answered() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    app.sandbox.stop().await;
    app.guest.down().await;
    let waking = proxy.post(&app, "/").body("kept").spawn();
    eventually(async || stack.count(Call::EnsureReady) == 1).await;
    proxy.signal(Signal::TERM);
    stops_accepting(&proxy).await;
    app.guest.up();
    assert_eq!(waking.await.unwrap().assert_status(200).text(), "kept");
    assert_eq!(proxy.exit_code().await, Some(0));
}

#[tokio::test]
async fn one_stop_delivered_twice_is_one_signal() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut socket = proxy.get(&app, "/").websocket().await;
    // Stopped, so that the two arrive together however busy the machine is.
    for signal in [Signal::STOP, Signal::TERM, Signal::INT, Signal::CONT] {
        proxy.signal(signal);
    }
    stops_accepting(&proxy).await;
    assert_echoes(&mut socket).await;
    drop(socket);
    assert_eq!(proxy.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_drain_that_outlasts_its_limit_is_a_failure() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().env("SHUTDOWN_TIMEOUT_SEC", "1").start().await;
    let _socket = proxy.get(&app, "/").websocket().await;
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_code().await, Some(1));
    assert!(proxy.stderr().contains("SHUTDOWN_TIMEOUT_SEC"));
}
