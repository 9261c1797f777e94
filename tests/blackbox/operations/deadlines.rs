//! Clients that say nothing, say it slowly, or go away.

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::fixture::*;

/// Sends `start`, then `drip` twice a second, and checks that the proxy hangs up, but not early.
async fn assert_dropped(port: u16, start: &str, drip: &str) {
    let began = Instant::now();
    let mut raw = Raw::connect(port).await;
    raw.send(start).await;
    let (mut reader, mut writer) = raw.stream.split();
    let dripping = async {
        while writer.write_all(drip.as_bytes()).await.is_ok() {
            pause(0.5).await;
        }
    };
    let mut heard = Vec::new();
    let ended = async {
        tokio::select! {
            _ = reader.read_to_end(&mut heard) => {}
            () = dripping => {}
        }
    };
    let limited = tokio::time::timeout(PATIENCE, ended).await;
    assert!(limited.is_ok(), "still open after {start:?}");
    assert!(began.elapsed().as_secs() >= 9, "{start:?}");
}

/// One test, so that the ten seconds pass once.
#[tokio::test]
async fn a_head_has_ten_seconds_and_nothing_else_is_hurried() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let app = stack.public(Server::echo());
    let proxy = observed(&stack).start().await;
    let secure = authority.certify(stack.proxy()).start().await;
    let balanced = stack.proxy().env("PROXY_PROTOCOL_HEADER", "true");
    let balanced = balanced.env("TRUSTED_PROXIES", "127.0.0.1").start().await;
    let head = open_head(&app, "/");
    let (whole, pipelined) = (format!("{head}\r\n"), format!("{head}\r\nGET /"));
    let form = "POST /accept-boxlite-preview-warning HTTP/1.1\r\nHost: localhost\r\n\
                Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 999\r\n\r\n";
    let slow = [
        (proxy.port, "", ""),
        (proxy.port, &head, ""),
        (proxy.port, &head, "a: b\r\n"),
        (proxy.port, &pipelined, "a"),
        (proxy.port, &whole, "\r\n"),
        (proxy.port, form, "a"),
        (proxy.port, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", ""),
        (proxy.admin_port.unwrap(), "", ""),
        (proxy.admin_port.unwrap(), &head, "a: b\r\n"),
        (secure.port, "", ""),
        (secure.port, "\x16\x03\x01\x02\0", "\x01"),
        (balanced.port, "PROXY ", "T"),
    ];

    let (mut http1, http2) = (proxy.connection().await, Http2::to(&proxy).await);
    http1.send(proxy.get(&app, "/")).await.assert_status(200);
    http2.get(&app, "/").await.unwrap();
    let mut socket = proxy.get(&app, "/").websocket().await;
    let mut upload = proxy.raw().await;
    let post = head.replace("GET", "POST") + "Content-Length: 8\r\n\r\nslow";
    upload.send(post).await;

    join_all(slow.map(|(port, start, drip)| assert_dropped(port, start, drip))).await;
    pause(1.0).await;
    http1.send(proxy.get(&app, "/")).await.assert_status(200);
    assert_eq!(http2.get(&app, "/").await.unwrap().status(), 200);
    assert_echoes(&mut socket).await;
    upload.send("poke").await;
    upload.read_until("slowpoke").await;
}

#[tokio::test]
async fn a_client_that_has_gone_frees_its_place_and_its_tunnel() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let proxy = observed(&stack).start().await;
    let mut waiting = proxy.raw().await;
    waiting.send(open_head(&app, "/silent") + "\r\n").await;
    let events = proxy.get(&app, "/events").stream().await;
    let unread = proxy.get(&app, "/flood").stream().await;
    eventually(async || status(&proxy).await["openStreams"] == 3).await;
    drop((waiting, events, unread));
    eventually(async || metric(&proxy, "connections").await == 0).await;
    assert_eq!(status(&proxy).await["openStreams"], 0);
}

#[tokio::test]
async fn idle_connections_make_room_when_the_proxy_is_full() {
    let stack = Stack::start();
    let (idle, app) = (stack.public(Server::echo()), stack.public(Server::echo()));
    let proxy = stack.proxy().env("MAX_CONNECTIONS", "16").start().await;
    let mut crowd = join_all((0..16).map(|_| proxy.connection())).await;
    for connection in &mut crowd {
        let reply = connection.send(proxy.get(&idle, "/")).await;
        reply.assert_status(200);
    }
    eventually(async || {
        pause(0.2).await;
        proxy.get(&app, "/").await.status == 200
    })
    .await;
}
