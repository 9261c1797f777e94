//! Clients that speak HTTP/2.

use std::time::{Duration, Instant};

use axum::Router;
use futures_util::future::join_all;
use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Wire, assert_starts, header_in};
use crate::support::*;

#[tokio::test]
async fn the_guest_gets_http_1_1_with_one_cookie_line() {
    let mut wire = Wire::start().await;
    let client = Http2Connection::open(wire.proxy.port).await;
    let crumbs = ["a=1", "__Host-boxlite-warning=true", "b=2; c=3"];
    let request = (wire.request("GET")).headers(&crumbs.map(|crumb| ("cookie", crumb)));
    let (reply, head) = tokio::join!(client.send(request), async {
        let (mut guest, head) = wire.guest().await;
        guest.send(super::OK).await;
        head
    });
    assert_eq!(reply.text(), "ok");
    assert_starts(&head, "GET / HTTP/1.1\r\n");
    assert_eq!(header_in(&head, "host"), Some(&*wire.app.host));
    assert_eq!(header_in(&head, "cookie"), Some("a=1; b=2; c=3"));
    assert_eq!(header_in(&head, "transfer-encoding"), None);
}

/// Browsers send every host under a wildcard certificate down one connection.
#[tokio::test]
async fn each_stream_of_a_connection_is_judged_by_itself() {
    let stack = Stack::start();
    let [mine, theirs] = [(); 2].map(|()| stack.private(Server::echo()));
    let proxy = stack.proxy().start().await;
    let (client, session) = (Http2Connection::open(proxy.port).await, proxy.session(&mine).await);
    let get = |app| proxy.get(app, "/").header("cookie", "a=1");
    for (request, status) in [
        (get(&mine).header("cookie", &session), 200),
        (get(&mine), 401),
        (get(&theirs).header("cookie", &session), 401),
        (proxy.get(DOMAIN, "/health"), 200),
    ] {
        client.send(request).await.assert_status(status);
    }
}

#[tokio::test]
async fn connect_is_a_stream_that_can_be_half_closed() {
    let stack = Stack::start();
    let app = stack.private(Server::raw(Raw::echo));
    let proxy = stack.proxy().start().await;
    let client = Http2Connection::open(proxy.port).await;
    client.send(proxy.connect(&app)).await.assert_status(401);

    let connect = proxy.connect(&app).header(TOKEN_HEADER, &app.token);
    let accepted = client.stream(connect).await.unwrap();
    assert_eq!(accepted.status(), 200);
    let tunnel = TokioIo::new(hyper::upgrade::on(accepted).await.unwrap());
    let (mut reader, mut writer) = tokio::io::split(tunnel);
    let sent: Vec<_> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    let mut received = Vec::new();
    let sending = async {
        writer.write_all(&sent).await?;
        writer.shutdown().await
    };
    let both = async { tokio::try_join!(sending, reader.read_to_end(&mut received)) };
    patiently(both).await.unwrap();
    assert!(received == sent);
    let health = client.send(proxy.get(DOMAIN, "/health")).await;
    health.assert_status(200);
}

#[tokio::test]
async fn a_page_of_1500_files_shares_its_access_checks() {
    let stack = Stack::start();
    let files = Router::new().fallback(async |uri: Uri| uri.to_string());
    let app = stack.private(Server::router(files));
    let proxy = stack.proxy().start().await;
    let (client, session) = (Http2Connection::open(proxy.port).await, proxy.session(&app).await);
    stack.delay(Call::Access, Duration::from_millis(20));
    stack.forget_calls();

    let started = Instant::now();
    join_all((0..1500).map(async |number| {
        let path = format!("/src/{number}.js");
        let request = proxy.get(&app, &path).header("cookie", &session);
        assert_eq!(client.send(request).await.assert_status(200).text(), path);
    }))
    .await;
    let checks = stack.count(Call::Access);
    println!("{checks} access calls in {:?}", started.elapsed());
    assert!(checks < 150, "{checks} access calls");
}
