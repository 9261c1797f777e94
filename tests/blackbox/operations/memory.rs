//! What gives way when memory runs short.

use futures_util::future::join_all;
use http_body_util::BodyExt;

use super::fixture::*;

#[tokio::test]
async fn stalled_transfers_are_cut_before_memory_runs_out_and_small_ones_go_on() {
    let stack = Stack::start();
    let (hostile, app) = (stack.public(streaming_guest()), stack.public(Server::echo()));
    let launch = observed(&stack).env("MEMORY_LIMIT_MIB", "96");
    let proxy = launch.env("WORKER_THREADS", "2").start().await;
    let mut socket = proxy.get(&app, "/").websocket().await;
    let mut unread = Vec::new();
    while times_logged(&proxy, "memory is short") == 0 {
        assert!(unread.len() < 600, "the limit was never noticed");
        let mut client = proxy.raw().await;
        client.send(open_head(&hostile, "/flood") + "\r\n").await;
        patiently(client.stream.readable()).await.unwrap();
        unread.push(client);
        pause(0.01).await;
    }
    proxy.every_kind(&app, &[]).await.assert_admitted();
    let most = unread.len() as u64 / 2;
    eventually(async || metric(&proxy, "transfers_shed_total").await >= most).await;
    assert_echoes(&mut socket).await;

    drop(unread);
    let large = vec![b'x'; 1 << 20];
    eventually(async || {
        pause(0.5).await;
        let request = proxy.post(&app, "/").body(large.clone());
        let Ok(response) = proxy.connection().await.stream(request).await else {
            return false;
        };
        response.into_body().collect().await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn small_requests_that_together_fill_memory_lower_the_limit_on_connections() {
    raise_descriptor_limit();
    let stack = Stack::start();
    let (hostile, app) = (stack.public(streaming_guest()), stack.public(Server::echo()));
    let launch = observed(&stack).env("MEMORY_LIMIT_MIB", "96").env("MAX_CONNECTIONS", "4000");
    let proxy = launch.env("WORKER_THREADS", "2").start().await;
    let request = open_head(&hostile, "/silent") + "Padding: " + &"x".repeat(20_000) + "\r\n\r\n";
    let mut waiting = Vec::new();
    while proxy.get(&app, "/").await.status == 200 {
        assert!(waiting.len() < 2000, "the limit was never lowered");
        for mut client in join_all((0..20).map(|_| proxy.raw())).await {
            client.send(&request).await;
            waiting.push(client);
        }
    }
    assert!(metric(&proxy, "connections_limit").await < 2000);
    proxy.get(DOMAIN, "/health").await.assert_status(200);
    drop(waiting);
    eventually(async || proxy.get(&app, "/").await.status == 200).await;
}
