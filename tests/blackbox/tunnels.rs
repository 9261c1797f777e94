//! Raw `CONNECT` and WebSocket traffic.

use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

fn noise(length: u32) -> Vec<u8> {
    (0..length).map(|at| at.wrapping_mul(2_654_435_761).to_be_bytes()[0]).collect()
}

fn connect_head(app: &Preview) -> String {
    format!("CONNECT {0} HTTP/1.1\r\nhost: {0}\r\n\r\n", app.host)
}

#[tokio::test]
async fn connect_is_accepted_only_after_the_runner_and_keeps_early_bytes() {
    let stack = Stack::start();
    let app = stack.public(Server::raw(Raw::echo));
    let proxy = stack.proxy().start().await;

    let mut hold = stack.hold(Call::Dial);
    let mut client = proxy.raw().await;
    client.send(connect_head(&app) + "early").await;
    hold.reached(1).await;
    assert!(still_pending(client.read_head()).await);
    hold.release();
    assert_eq!(client.read_head().await, "HTTP/1.1 200 Connection Established\r\n\r\n");
    assert_eq!(client.read_until("early").await, "early");
}

#[tokio::test]
async fn a_client_may_send_everything_and_finish_before_the_answer() {
    let stack = Stack::start();
    let app = stack.public(Server::raw(Raw::echo));
    let proxy = stack.proxy().start().await;
    let mut client = proxy.raw().await;
    client.send(connect_head(&app) + "all of it").await;
    client.finish().await;
    assert!(client.read_head().await.starts_with("HTTP/1.1 200 "));
    assert_eq!(client.read_to_end().await, "all of it");
}

#[tokio::test]
async fn a_greeting_that_arrives_with_the_runners_answer_is_kept() {
    let stack = Stack::start();
    let runner = Server::canned("HTTP/1.1 200 Connection Established\r\n\r\nSSH-2.0-guest\r\n");
    stack.platform.records().runner_url = runner.url();
    let proxy = stack.proxy().start().await;
    let mut tunnel = proxy.connect(stack.public(Server::echo())).tunnel().await;
    assert_eq!(tunnel.read_to_end().await, "SSH-2.0-guest\r\n");
}

#[tokio::test]
async fn megabytes_cross_both_ways_unchanged() {
    let stack = Stack::start();
    let app = stack.public(Server::raw(Raw::echo));
    let proxy = stack.proxy().start().await;
    let (mut reader, mut writer) = proxy.connect(&app).tunnel().await.stream.into_split();
    let (sent, mut received) = (noise(8 << 20), Vec::new());
    let sending = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
    patiently(async { tokio::try_join!(sending, reader.read_to_end(&mut received)) })
        .await
        .unwrap();
    assert!(received == sent);
}

#[tokio::test]
async fn a_guest_that_has_finished_sending_still_receives() {
    let stack = Stack::start();
    let (heard, mut hearing) = tokio::sync::mpsc::unbounded_channel();
    let app = stack.public(Server::raw(move |mut peer| {
        let heard = heard.clone();
        async move {
            peer.send("goodbye").await;
            peer.finish().await;
            heard.send(peer.read_to_end().await).unwrap();
        }
    }));
    let proxy = stack.proxy().start().await;
    let mut tunnel = proxy.connect(&app).tunnel().await;
    assert_eq!(tunnel.read_to_end().await, "goodbye");
    tunnel.send("last words").await;
    tunnel.finish().await;
    assert_eq!(patiently(hearing.recv()).await.unwrap(), "last words");
}

#[tokio::test]
async fn a_websocket_carries_messages_until_the_box_stops() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut socket = proxy.get(&app, &format!("{}&room=1", app.token_path())).websocket().await;
    assert_eq!(app.guest.last().target, "/?room=1");

    for message in [Message::text("é"), Message::binary(noise(1 << 20))] {
        socket.send(message.clone()).await.unwrap();
        assert!(patiently(socket.next()).await.unwrap().unwrap() == message);
    }
    app.sandbox.stop().await;
    assert!(!matches!(patiently(socket.next()).await, Some(Ok(_))));
}
