//! Telling the API that a box is in use.

use std::time::Duration;

use crate::support::*;

fn reports(stack: &Stack, app: &Preview) -> usize {
    let path = format!("/api/box/{}/last-activity", app.sandbox.id);
    stack.calls(Call::Activity).iter().filter(|call| call.target == path).count()
}

#[tokio::test]
async fn a_box_is_reported_at_once_and_again_only_while_something_is_open() {
    let stack = Stack::start();
    let endless = Server::raw(async |mut peer| {
        peer.read_head().await;
        peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").await;
        std::future::pending::<()>().await;
    });
    let [closed, websocket, connect] = [(); 3].map(|()| stack.public(Server::echo()));
    let streaming = stack.public(endless);
    let proxy = stack.proxy().start().await;

    for app in [&closed, &closed.sandbox.public(3001, Server::echo())].repeat(3) {
        proxy.every_kind(app, &[]).await.assert_admitted();
    }
    let _open = (
        [
            proxy.get(&websocket, "/").websocket().await,
            proxy.get(&websocket, "/").websocket().await,
        ],
        proxy.connect(&connect).tunnel().await,
        proxy.get(&streaming, "/").stream().await,
    );
    let counts = || [&closed, &websocket, &connect, &streaming].map(|app| reports(&stack, app));
    eventually(async || counts() == [1; 4]).await;

    // The interval, 50 s, is part of the wire and has no setting.
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(counts(), [1; 4]);
    eventually(async || counts() == [1, 2, 2, 2]).await;
}

#[tokio::test]
async fn a_report_neither_delays_nor_fails_a_request() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for answer in [Answer::Silence, Answer::error(500), Answer::HangUp] {
        stack.answer(Call::Activity, answer);
        let app = stack.public(Server::echo());
        proxy.every_kind(&app, &[]).await.assert_admitted();
        eventually(async || reports(&stack, &app) > 0).await;
    }
}

#[tokio::test]
async fn a_failed_report_is_made_again() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    stack.answer_once(Call::Activity, Answer::error(500));
    eventually(async || {
        proxy.get(&app, "/").await.assert_status(200);
        reports(&stack, &app) >= 2
    })
    .await;
}

#[tokio::test]
async fn a_report_has_no_body_and_says_so() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    proxy.get(&app, "/").await.assert_status(200);
    eventually(async || reports(&stack, &app) > 0).await;
    let report = &stack.calls(Call::Activity)[0];
    assert!(report.body.is_empty());
    assert_eq!(report.header("content-length"), Some("0"));
    assert_eq!(report.header("content-type"), None);
}
