//! WebSocket and other upgrades.

use super::{OK, Wire, assert_starts, header_in};

const GET: &str = "GET /socket HTTP/1.1";

#[track_caller]
fn assert_has_lines(head: &str, lines: &str) {
    for wanted in lines.lines() {
        assert!(head.lines().any(|line| line == wanted), "{wanted} in {head}");
    }
}

#[tokio::test]
async fn every_spelling_upgrades_and_keeps_its_letter_case() {
    let mut wire = Wire::start().await;
    for (asking, upgrade) in [
        ("Connection: Upgrade", "Upgrade: websocket"),
        ("Connection: keep-alive, Upgrade", "Upgrade: websocket"),
        ("connection: upgrade,keep-alive", "upgrade: WebSocket"),
        ("CONNECTION: keep-alive\r\nCONNECTION: UPGRADE", "UPGRADE: WEBSOCKET"),
        ("Connection: Upgrade", "Upgrade: SPDY/3.1"),
    ] {
        let own = "Sec-WebSocket-Key: a2V5\r\nsec-websocket-PROTOCOL: a, b\r\n";
        let rest = format!("{asking}\r\n{upgrade}\r\n{own}\r\n");
        let mut client = wire.client(GET, &rest).await;
        let (mut guest, head) = wire.guest().await;
        assert_eq!(header_in(&head, "connection"), Some("Upgrade"));
        assert_has_lines(&head, &format!("{own}{upgrade}"));
        assert!(head.contains("\r\nHost: "), "{head}");

        let own = "Sec-WebSocket-Accept: b2s=\r\nSEC-WEBSOCKET-extensions: permessage-deflate\r\n";
        let switched = format!("HTTP/1.1 101 Switching Protocols\r\n{asking}\r\n{upgrade}\r\n");
        guest.send(format!("{switched}{own}\r\ngreeting")).await;
        let head = client.read_head().await;
        assert_starts(&head, "HTTP/1.1 101");
        assert_eq!(header_in(&head, "connection"), Some("Upgrade"));
        assert_has_lines(&head, &format!("{own}{upgrade}"));
        assert_eq!(client.read_until("greeting").await, "greeting");

        client.send("last words").await;
        client.finish().await;
        assert_eq!(guest.read_to_end().await, "last words");
        guest.send("reply").await;
        drop(guest);
        assert_eq!(client.read_to_end().await, "reply");
    }
}

#[tokio::test]
async fn a_guests_refusal_reaches_the_client_whole() {
    let mut wire = Wire::start().await;
    let rest = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut client = wire.client(GET, rest).await;
    let refusal = "HTTP/1.1 403 Forbidden\r\nContent-Length: 10\r\n\r\nbad origin";
    wire.guest().await.0.send(refusal).await;
    assert_starts(&client.read_head().await, "HTTP/1.1 403");
    assert_eq!(client.read_to_end().await, "bad origin");
}

/// `curl --http2` and Java's client make this offer on every plain connection.
#[tokio::test]
async fn an_offer_of_h2c_is_served_as_an_ordinary_request() {
    let mut wire = Wire::start().await;
    let rest = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n";
    let mut client = wire.client(GET, rest).await;
    let (mut guest, head) = wire.guest().await;
    for name in ["connection", "upgrade", "http2-settings"] {
        assert_eq!(header_in(&head, name), None);
    }
    guest.send(OK).await;
    assert_starts(&client.read_head().await, "HTTP/1.1 200");
}
