//! Request bodies.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use tokio::io::AsyncWriteExt;

use super::{OK, Wire, assert_starts, header_in, serve};
use crate::support::*;

const POST: &str = "POST / HTTP/1.1";
const EXPECTS: &str = "Expect: 100-continue\r\nContent-Length: 4\r\n\r\n";
const TOO_LARGE: &str = "HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\ntoo big";
/// More than all the socket buffers on the way can hold.
const LARGE: usize = 64 << 20;

#[tokio::test]
async fn the_guest_decides_whether_an_expecting_client_continues() {
    let mut wire = Wire::start().await;
    let mut client = wire.client(POST, EXPECTS).await;
    let (mut guest, head) = wire.guest().await;
    assert_eq!(header_in(&head, "expect"), Some("100-continue"));
    guest.send(TOO_LARGE).await;
    let answer = client.read_to_end().await;
    assert_starts(&answer, "HTTP/1.1 413");
    assert_eq!(header_in(&answer, "connection"), Some("close"));
    assert_eq!(guest.read_to_end().await, "");

    // Many small servers know nothing of `Expect`, and just wait for the body.
    for interim in ["HTTP/1.1 100 Continue\r\n\r\n", ""] {
        let mut client = wire.client(POST, EXPECTS).await;
        let (mut guest, _) = wire.guest().await;
        guest.send(interim).await;
        assert_starts(&client.read_head().await, "HTTP/1.1 100");
        client.send("body").await;
        assert_eq!(guest.read_until("body").await, "body");
        guest.send("HTTP/1.0 200 OK\r\n\r\n").await;
        assert_starts(&client.read_head().await, "HTTP/1.1 200");
    }
}

#[tokio::test]
async fn a_refused_client_is_not_asked_for_its_body() {
    let wire = Wire::start().await;
    wire.app.revoke();
    let mut client = wire.client(POST, EXPECTS).await;
    assert_starts(&client.read_head().await, "HTTP/1.1 404");
}

#[tokio::test]
async fn an_early_answer_reaches_a_client_that_is_still_sending() {
    let mut wire = Wire::start().await;
    let http2 = Http2Connection::open(wire.proxy.port).await;
    let body = Bytes::from(vec![0; LARGE]);
    for is_http2 in [false, true] {
        let request = wire.request("POST").body(body.clone());
        let reply = async { if is_http2 { http2.send(request).await } else { request.await } };
        let (reply, _unread) = tokio::join!(reply, async {
            let (mut guest, _) = wire.guest().await;
            guest.send(TOO_LARGE).await;
            guest
        });
        assert_eq!(reply.assert_status(413).text(), "too big");
    }
}

/// Browsers and most libraries read nothing until they have sent everything.
#[tokio::test]
async fn an_early_answer_waits_for_a_client_that_sends_everything_first() {
    let mut wire = Wire::start().await;
    let (rest, body) = (format!("Content-Length: {LARGE}\r\n\r\n"), vec![0; LARGE]);
    // The test plays the runner too, since a real one may lose an answer that a reset follows.
    wire.stack.platform.records().runner_url = wire.app.guest.url();
    for hangs_up in [true, false] {
        let mut client = wire.client(POST, &rest).await;
        let (mut guest, _connect) = wire.guest().await;
        guest.send("HTTP/1.1 200 OK\r\n\r\n").await;
        guest.read_head().await;
        guest.send(TOO_LARGE).await;
        let _unread = (!hangs_up).then_some(guest);
        client.send(&body).await;
        assert_starts(&client.read_until("too big").await, "HTTP/1.1 413");
    }

    wire.app.revoke();
    let mut client = wire.client(POST, &rest).await;
    client.send(&body).await;
    assert_starts(&client.read_head().await, "HTTP/1.1 404");
}

#[tokio::test]
async fn a_body_streams_while_its_answer_does_and_outlasts_it() {
    let mut wire = Wire::start().await;
    let rest = "Transfer-Encoding: chunked\r\n\r\n3\r\none\r\n";
    let mut client = wire.client(POST, rest).await;
    let (mut guest, _) = wire.guest().await;
    guest.read_until("one\r\n").await;
    guest.send(&OK[..OK.len() - 1]).await;
    client.read_until("\r\n\r\no").await;
    client.send("3\r\ntwo\r\n").await;
    guest.read_until("two\r\n").await;
    guest.send("k").await;
    client.read_until("k").await;
    client.send("4\r\nlast\r\n0\r\n\r\n").await;
    guest.read_until("last\r\n0\r\n\r\n").await;
}

#[tokio::test]
async fn a_large_body_arrives_unchanged() {
    let (_stack, app, proxy) = serve(Server::echo()).await;
    let body: Bytes = (0..1_500_000_u32).flat_map(u32::to_le_bytes).collect();
    let put = || proxy.request("PUT", &app, "/").body(body.clone());
    let http2 = Http2Connection::open(proxy.port).await;
    assert!(put().await.body == body && http2.send(put()).await.body == body);
    for seen in app.guest.seen() {
        assert_eq!(seen.header("content-length"), Some("6000000"));
    }
}

#[tokio::test]
async fn an_abandoned_body_never_looks_complete() {
    let mut wire = Wire::start().await;
    let rest = "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n";
    let client = wire.client(POST, rest).await;
    let (mut guest, _) = wire.guest().await;
    guest.read_until("part\r\n").await;
    drop(client);
    assert_eq!(guest.read_to_end().await, "");
}

#[tokio::test]
async fn trailers_follow_the_body_less_the_platforms_own() {
    let mut wire = Wire::start().await;
    let http2 = Http2Connection::open(wire.proxy.port).await;
    for is_http2 in [false, true] {
        let mut trailers = HeaderMap::new();
        for name in ["x-sum", "x-forwarded-for", TOKEN_HEADER] {
            trailers.insert(name, 42.into());
        }
        let trailers = async { Some(Ok::<_, Infallible>(trailers)) };
        let body = Full::new(Bytes::from("body")).with_trailers(trailers);
        let declared = format!("x-sum, x-forwarded-for, {TOKEN_HEADER}");
        let request = wire.request("POST").header("trailer", declared);
        let request = request.body(Body::new(body));
        let reply = async {
            if is_http2 {
                http2.send(request.header("content-length", "4")).await
            } else {
                request.header("transfer-encoding", "chunked").await
            }
        };
        let (reply, ()) = tokio::join!(reply, async {
            let (mut guest, _) = wire.guest().await;
            assert_eq!(guest.read_head().await, "4\r\nbody\r\n0\r\nx-sum: 42\r\n\r\n");
            guest.send("HTTP/1.0 200 OK\r\n\r\n").await;
        });
        reply.assert_status(200);
    }
}

#[tokio::test]
async fn an_upload_goes_on_while_its_client_reads_nothing() {
    // More than the sockets on the way can hold, in each direction.
    const SIZE: usize = 48 << 20;
    let stack = Stack::start();
    let app = stack.public(Server::raw(async |mut peer| {
        peer.read_head().await;
        let (mut from, mut to) = tokio::io::split(&mut peer.stream);
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {SIZE}\r\n\r\n");
        let answer = [head.as_bytes(), &vec![b'r'; SIZE]].concat();
        let mut discarded = tokio::io::sink();
        let _ = tokio::join!(to.write_all(&answer), tokio::io::copy(&mut from, &mut discarded));
    }));
    let proxy = stack.proxy().start().await;
    let mut client = proxy.raw().await;
    let host: &str = app.as_ref();
    client
        .send(format!(
            "POST / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {SIZE}\r\n\r\n"
        ))
        .await;
    patiently(client.stream.write_all(&vec![b'u'; SIZE])).await.unwrap();
    assert!(client.read_head().await.starts_with("HTTP/1.1 200"));
    assert_eq!(client.read_to_end().await.len(), SIZE);
}
