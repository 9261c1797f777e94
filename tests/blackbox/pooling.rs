//! Runner tunnels: how they are asked for, reused and kept apart.

use axum::Router;

use crate::support::*;

fn guest_saying(text: &str) -> Server {
    let text = text.to_owned();
    Server::router(Router::new().fallback(async move || text))
}

#[tokio::test]
async fn requests_on_a_connection_reuse_one_tunnel() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    let mut connection = proxy.connection().await;
    for _ in 0..10 {
        assert_eq!(connection.send(proxy.post(&app, "/").body("sent")).await.text(), "sent");
        proxy.get(&app, "/").await.assert_status(200);
    }
    // A request can arrive just before the previous one's tunnel is handed back.
    assert!(stack.count(Call::Dial) <= 2, "{} dials", stack.count(Call::Dial));

    let dial = &stack.calls(Call::Dial)[0];
    assert_eq!(dial.target, format!("/v1/boxes/{}/network/tunnel?port=3000", app.sandbox.id));
    assert_eq!(dial.header("host"), stack.runner.url().strip_prefix("http://"));
    let key = format!("Bearer {}", stack.platform.records().runner_key);
    assert_eq!(dial.header(BEARER_HEADER), Some(key.as_str()));
}

#[tokio::test]
async fn boxes_that_differ_only_in_case_never_share_a_tunnel_and_nor_do_ports() {
    let stack = Stack::start();
    let (upper, lower) = (stack.add_box_named("ABCDEF123456"), stack.add_box_named("abcdef123456"));
    let guests = [(&upper, 3000, "upper"), (&lower, 3000, "lower"), (&lower, 3001, "other port")];
    for (sandbox, port, name) in guests {
        sandbox.public(port, guest_saying(name));
    }
    let proxy = stack.proxy().start().await;
    let mut connection = proxy.connection().await;
    for (sandbox, port, name) in guests.repeat(3) {
        for host in [sandbox.host(port), format!("{port}-{}.{DOMAIN}", sandbox.id)] {
            assert_eq!(connection.send(proxy.get(&host, "/")).await.text(), name, "{host}");
        }
    }
    assert_eq!(stack.count(Call::ByBox), 2);
}

#[tokio::test]
async fn each_of_many_boxes_keeps_its_own_tunnel() {
    let stack = Stack::start();
    // More than the pool counts as busy, so that every tunnel is parked between its requests.
    let names: Vec<_> = (0..80).map(|number| format!("guest {number}")).collect();
    let apps: Vec<_> = names.iter().map(|name| stack.public(guest_saying(name))).collect();
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    let mut connection = proxy.connection().await;
    for (app, name) in apps.iter().zip(&names).cycle().take(3 * apps.len()) {
        assert_eq!(connection.send(proxy.post(app, "/")).await.text(), *name);
    }
    assert_eq!(stack.count(Call::Dial), apps.len());
}

#[tokio::test]
async fn an_abandoned_response_never_reaches_the_next_client() {
    let stack = Stack::start();
    let app = stack.public(Server::raw(async |mut peer| {
        if peer.read_head().await.starts_with("GET /endless") {
            peer.send("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nfirst").await;
            peer.read_to_end().await;
        } else {
            peer.send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecond").await;
        }
    }));
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    let mut client = proxy.raw().await;
    client.send(format!("GET /endless HTTP/1.1\r\nHost: {}\r\n\r\n", app.host)).await;
    client.read_until("first").await;
    drop(client);
    assert_eq!(proxy.get(&app, "/").await.text(), "second");
}

#[tokio::test]
async fn restarts_of_the_api_the_runner_and_the_guest_go_unnoticed() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut connection = proxy.connection().await;
    for peer in [&stack.api, &stack.runner, &app.guest].repeat(3) {
        connection.send(proxy.get(&app, "/")).await.assert_status(200);
        peer.down().await;
        peer.up();
    }
}
