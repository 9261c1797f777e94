//! What reaches the client.

use std::time::Duration;

use http_body_util::BodyExt;
use tokio::io::AsyncReadExt;

use super::{OK, Wire, assert_starts, header_in, serve};
use crate::support::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[tokio::test]
async fn headers_pass_line_by_line_less_those_for_one_hop() {
    let answer = "HTTP/1.1 302 Found\r\nLocation: http://localhost:3000/x\r\n\
        Set-Cookie: a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT\r\nSet-Cookie: b=Zoë\r\n\
        Connection: x-hop, close\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nUpgrade: h2\r\n\
        Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nzip";
    let (_stack, app, proxy) = serve(Server::canned(answer)).await;
    let http2 = Http2Connection::open(proxy.port).await;
    let get = || proxy.get(&app, "/");
    for reply in [get().await, http2.send(get()).await] {
        let cookies = ["a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "b=Zoë"];
        assert_eq!(reply.all("set-cookie"), cookies);
        assert_eq!(reply.location(), "http://localhost:3000/x");
        assert_eq!(reply.header("content-encoding"), Some("gzip"));
        assert_eq!(reply.text(), "zip");
        for name in ["connection", "x-hop", "keep-alive", "upgrade", "content-type"] {
            assert_eq!(reply.header(name), None, "{name}");
        }
    }
}

#[tokio::test]
async fn a_response_that_is_cut_short_is_cut_short_for_the_client() {
    let mut wire = Wire::start().await;
    let http2 = Http2Connection::open(wire.proxy.port).await;
    let with_length = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart";
    for partial in [with_length, &format!("{CHUNKED}4\r\npart\r\n")] {
        let mut client = wire.client("GET / HTTP/1.1", "\r\n").await;
        wire.guest().await.0.send(partial).await;
        let received = client.read_to_end().await;
        assert!(received.trim_end().ends_with("part"), "{received:?}");

        let (response, guest) = tokio::join!(http2.stream(wire.request("GET")), async {
            let (mut guest, _) = wire.guest().await;
            guest.send(partial).await;
            guest
        });
        drop(guest);
        assert!(patiently(response.unwrap().collect()).await.is_err());
    }
}

#[tokio::test]
async fn trailers_follow_the_body() {
    let answer = "HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n\
        2\r\nok\r\n0\r\nX-Sum: 42\r\n\r\n";
    let (_stack, app, proxy) = serve(Server::canned(answer)).await;
    let http2 = Http2Connection::open(proxy.port).await;
    for response in [
        proxy.get(&app, "/").header("te", "trailers").stream().await,
        http2.stream(proxy.get(&app, "/")).await.unwrap(),
    ] {
        let body = patiently(response.collect()).await.unwrap();
        assert_eq!(body.trailers().unwrap()["x-sum"], "42");
        assert_eq!(body.to_bytes(), "ok");
    }
}

#[tokio::test]
async fn answers_without_a_body_leave_both_connections_usable() {
    let cases = [
        ("HEAD", "200 OK\r\nContent-Length: 1234", Some("1234")),
        ("HEAD", "200 OK\r\nTransfer-Encoding: chunked", None),
        ("HEAD", "404 Not Found", None),
        ("GET", "204 No Content", None),
        ("GET", "304 Not Modified\r\nETag: \"a\"", None),
        ("GET", "200 OK\r\nContent-Length: 0", Some("0")),
    ];
    let guest = Server::raw(move |mut peer| async move {
        for (_, answer, _) in cases.iter().cycle() {
            peer.read_head().await;
            peer.send(format!("HTTP/1.1 {answer}\r\n\r\n")).await;
        }
    });
    let (stack, app, proxy) = serve(guest).await;
    let (mut http1, http2) = (proxy.connection().await, Http2Connection::open(proxy.port).await);
    for is_http2 in [false, true] {
        for (method, answer, length) in cases {
            let request = proxy.request(method, &app, "/");
            let reply =
                if is_http2 { http2.send(request).await } else { http1.send(request).await };
            assert_starts(answer, reply.status.as_str());
            assert_eq!(reply.header("content-length"), length, "{answer}");
            assert_eq!(reply.text(), "");
        }
    }
    assert_eq!(stack.count(Call::Dial), 1);
}

#[tokio::test]
async fn old_and_sloppy_guests_are_understood() {
    let (stack, _app, proxy) = serve(Server::echo()).await;
    let mut client = proxy.connection().await;
    for answer in [
        "HTTP/1.0 200 OK\r\nServer: SimpleHTTP\r\n\r\nok",
        "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.1 200\nContent-Length: 2\n\nok",
        "HTTP/1.1 200 OK\r\nX-Folded: a\r\n b\r\nX-Spaced : c\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok and more",
        &format!("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n{OK}"),
    ] {
        let app = stack.public(Server::canned(answer));
        let reply = client.send(proxy.get(&app, "/")).await;
        assert_eq!(reply.assert_status(200).text(), "ok", "{answer}");
    }
}

#[tokio::test]
async fn events_arrive_as_they_are_sent_and_leaving_closes_the_guests_connection() {
    let mut wire = Wire::start().await;
    let mut client = wire.client("GET /events HTTP/1.1", "\r\n").await;
    let (mut guest, _) = wire.guest().await;
    guest.send(CHUNKED).await;
    client.read_head().await;
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        guest.send(format!("9\r\n{event}\r\n")).await;
        client.read_until(event).await;
    }
    drop(client);
    assert_eq!(guest.read_to_end().await, "");

    let http2 = Http2Connection::open(wire.proxy.port).await;
    let (events, mut guest) = tokio::join!(http2.stream(wire.request("GET")), async {
        let (mut guest, _) = wire.guest().await;
        guest.send("HTTP/1.0 200 OK\r\n\r\ndata: 1\n\n").await;
        guest
    });
    let event = patiently(events.unwrap().frame()).await.unwrap().unwrap();
    assert_eq!(event.into_data().unwrap(), "data: 1\n\n");
    assert_eq!(guest.read_to_end().await, "");
}

#[tokio::test]
async fn leaving_before_the_answer_closes_the_guests_connection() {
    let mut wire = Wire::start().await;
    let client = wire.client("GET /poll HTTP/1.1", "\r\n").await;
    let (mut guest, _) = wire.guest().await;
    drop(client);
    assert_eq!(guest.read_to_end().await, "");
}

#[tokio::test]
async fn silence_for_longer_than_any_deadline_on_clients_ends_no_response() {
    let mut wire = Wire::start().await;
    let mut awaits_head = wire.client("GET / HTTP/1.1", "\r\n").await;
    let (mut slow, _) = wire.guest().await;
    let mut awaits_body = wire.client("GET / HTTP/1.1", "\r\n").await;
    let (mut pausing, _) = wire.guest().await;
    pausing.send(CHUNKED).await;
    let head = awaits_body.read_head().await;
    assert_eq!(header_in(&head, "transfer-encoding"), Some("chunked"));

    tokio::time::sleep(Duration::from_secs(12)).await;
    slow.send(OK).await;
    pausing.send("2\r\nok\r\n0\r\n\r\n").await;
    assert_starts(&awaits_head.read_until("\r\nok").await, "HTTP/1.1 200");
    awaits_body.read_until("ok\r\n0\r\n\r\n").await;
}

#[tokio::test]
async fn a_slow_client_that_has_closed_its_sending_half_gets_the_whole_response() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    // A little more than the kernel holds, so that for some of them the end waits in the proxy.
    let clients = (20..28).map(async |step| {
        let length = step * 200_000;
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n");
        let app = stack.public(Server::canned(head + &"x".repeat(length)));
        let mut client = proxy.raw().await;
        let request = format!("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", app.host);
        client.send(request).await;
        client.read_head().await;
        client.finish().await;
        let (mut received, mut block) = (client.unread.len(), vec![0; 64 << 10]);
        while let count @ 1.. = patiently(client.stream.read(&mut block)).await.unwrap() {
            received += count;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(received, length);
    });
    futures_util::future::join_all(clients).await;
}
