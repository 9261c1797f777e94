//! A guest never reads a request that the proxy did not.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use super::fixture::*;

const SMUGGLED: &str = "GET /smuggled HTTP/1.1\r\nHost: elsewhere\r\n\r\n";

/// Gives `answer` to the first head on each connection, and keeps every byte that it is sent.
fn recording_guest(answer: &'static str) -> (Server, Arc<Mutex<String>>) {
    let heard = Arc::<Mutex<String>>::default();
    let log = heard.clone();
    let guest = Server::raw(move |mut peer| {
        let log = log.clone();
        async move {
            let (mut bytes, mut answer) = (Vec::new(), Some(answer));
            while peer.stream.read_buf(&mut bytes).await.is_ok_and(|n| n > 0) {
                let text = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
                log.lock().push_str(&text);
                if let Some(answer) = answer.take_if(|_| text.contains("\r\n\r\n")) {
                    peer.send(answer).await;
                }
            }
        }
    });
    (guest, heard)
}

#[tokio::test]
async fn ambiguous_framing_is_refused_or_reaches_the_guest_with_one_reading() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let whole = format!("Content-Length: {}", 5 + SMUGGLED.len());
    for framing in [
        format!("{whole}\r\nTransfer-Encoding: chunked"),
        format!("Transfer-Encoding: chunked\r\n{whole}"),
        format!("Content-Length: 5\r\n{whole}"),
        format!("{whole}, 5"),
        format!("{whole}\r\nTransfer-Encoding : chunked"),
        format!("{whole}\r\nTransfer-Encoding:\r\n chunked"),
        format!("{whole}\r\nTransfer-Encoding: xchunked"),
        format!("{whole}\r\nTransfer-Encoding: chunked, identity"),
        format!("{whole}\r\nTransfer-Encoding: identity\r\nTransfer-Encoding: chunked"),
        format!("{whole}\r\nX: y\rTransfer-Encoding: chunked"),
        format!("{whole}\r\nConnection: content-length"),
        "Transfer-Encoding: chunked\r\nConnection: transfer-encoding".into(),
        "Transfer-Encoding: chunked, chunked".into(),
        "Content-Length: +5".into(),
        "Content-Length: 18446744073709551621".into(),
    ] {
        let app = stack.public(Server::echo());
        let mut raw = proxy.raw().await;
        let head = open_head(&app, "/").replace("GET", "POST");
        raw.send(format!("{head}{framing}\r\n\r\n0\r\n\r\n{SMUGGLED}")).await;
        raw.finish().await;
        let answer = raw.read_to_end().await;
        let seen = app.guest.seen();
        let expected = usize::from(!answer.starts_with("HTTP/1.1 400"));
        assert_eq!(seen.len(), expected, "{framing:?} gave {answer}");
        for request in seen {
            let has = |name| request.headers.contains_key(name);
            assert!(!(has("content-length") && has("transfer-encoding")));
        }
    }
}

#[tokio::test]
async fn a_malformed_chunk_ends_the_request() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for chunks in [
        "2\nab\r\n0\r\n\r\n",
        "2;\nxx\r\nab\r\n0\r\n\r\n",
        "2\r\nabcd\r\n0\r\n\r\n",
        "0x2\r\nab\r\n0\r\n\r\n",
        "10000000000000002\r\nab\r\n0\r\n\r\n",
    ] {
        let (guest, heard) = recording_guest("");
        let app = stack.public(guest);
        let mut raw = proxy.raw().await;
        let start = open_head(&app, "/") + "Transfer-Encoding: chunked\r\n\r\n";
        raw.send(start + chunks + SMUGGLED).await;
        let answer = raw.read_head().await;
        assert!(answer.starts_with("HTTP/1.1 400"), "{chunks:?}: {answer}");
        let heard = heard.lock();
        assert!(!heard.contains("smuggled") && !heard.ends_with("\n0\r\n\r\n"));
    }
}

#[tokio::test]
async fn bytes_after_a_refused_upgrade_reach_nobody() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let bystander = stack.public(Server::echo());
    let follow_up = open_head(&bystander, "/smuggled") + "\r\n";
    for answer in [
        "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 426 Upgrade Required\r\nUpgrade: websocket\r\nContent-Length: 0\r\n\r\n",
    ] {
        let (guest, heard) = recording_guest(answer);
        let app = stack.public(guest);
        let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
        let undeclared = app.sandbox.host(1);
        for head in [
            open_head(&app, "/") + upgrade,
            open_head(&undeclared, "/") + upgrade,
            format!("CONNECT {undeclared} HTTP/1.1\r\nHost: {undeclared}\r\n\r\n"),
        ] {
            let mut raw = proxy.raw().await;
            raw.send(head + &follow_up).await;
            assert_eq!(raw.read_to_end().await.matches("HTTP/1.1 ").count(), 1);
        }
        assert!(!heard.lock().contains("smuggled"));
    }
    assert!(bystander.guest.seen().is_empty());
}

#[tokio::test]
async fn a_guest_cannot_open_a_tunnel_unasked_or_answer_the_next_visitor_early() {
    let stack = Stack::start();
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    let switch = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n";
    let (guest, heard) = recording_guest(switch);
    let app = stack.public(guest);
    for asked in ["", "Connection: Upgrade\r\nUpgrade: h2c\r\n"] {
        let mut raw = proxy.raw().await;
        let request = open_head(&app, "/") + asked + "\r\n";
        raw.send(request + SMUGGLED).await;
        assert!(raw.read_head().await.starts_with("HTTP/1.1 502"));
    }
    assert!(!heard.lock().contains("smuggled") && !heard.lock().contains("h2c"));

    let twice = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nmine\
                 HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nplanted";
    let app = stack.public(recording_guest(twice).0);
    for _ in 0..3 {
        assert_eq!(proxy.get(&app, "/").await.text(), "mine");
    }
}

#[tokio::test]
async fn an_http2_body_cannot_outgrow_its_stated_length() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let (guest, heard) = recording_guest("");
    let app = stack.public(guest);
    for length in [0, 3] {
        let mut client = Http2::to(&proxy).await.0.ready().await.unwrap();
        let request = http::Request::post(app.origin()).header("content-length", length);
        let (response, mut body) = client.send_request(request.body(()).unwrap(), false).unwrap();
        pause(0.2).await;
        body.send_data(format!("abc{SMUGGLED}").into(), true).ok();
        let response = patiently(response).await;
        assert!(!response.is_ok_and(|response| response.status().is_success()));
    }
    assert!(!heard.lock().contains("smuggled"));
}
