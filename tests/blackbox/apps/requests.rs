//! What reaches the guest.

use super::{OK, Wire, assert_starts, header_in, serve};
use crate::support::*;

#[tokio::test]
async fn any_method_and_target_pass_byte_for_byte() {
    let mut wire = Wire::start().await;
    for line in [
        "PROPFIND /dav/ HTTP/1.1",
        "M-SEARCH / HTTP/1.1",
        "OPTIONS * HTTP/1.1",
        "GET //a/./../%2e%2E/%2f;v=1? HTTP/1.1",
        "GET /@fs/[id]/{x}|^\\/é?a[]={b}|^`\\&%zz&&=+ HTTP/1.1",
    ] {
        let mut client = wire.client(line, "\r\n").await;
        let (mut guest, head) = wire.guest().await;
        assert_starts(&head, &format!("{line}\r\n"));
        assert_eq!(header_in(&head, "transfer-encoding"), None);
        guest.send("HTTP/1.0 207 Own Words\r\n\r\n").await;
        assert_starts(&client.read_head().await, "HTTP/1.1 207 Own Words\r\n");
    }
}

#[tokio::test]
async fn large_and_non_ascii_cookies_arrive_whole() {
    let (_stack, app, proxy) = serve(Server::echo()).await;
    let large = format!("big={}", "x".repeat(60_000));
    let odd = b"name=Zo\xc3\xab; latin=\xe9\xff; json={\"a\": [1, 2]}; bare; empty=";
    let cookies = [large.as_bytes(), b"; ", odd].concat();
    let sent = [b"__Host-boxlite-x=1; ", &cookies[..]].concat();
    let request = || proxy.get(&app, "/").header("cookie", &sent);
    request().await.assert_status(200);
    let http2 = Http2Connection::open(proxy.port).await;
    http2.send(request()).await.assert_status(200);
    for seen in app.guest.seen() {
        assert!(seen.headers["cookie"].as_bytes() == cookies);
    }
}

#[tokio::test]
async fn a_client_cannot_have_the_proxys_headers_stripped_as_hop_by_hop() {
    let (_stack, app, proxy) = serve(Server::echo()).await;
    let named = "x-hop, X-Forwarded-For, x-forwarded-host, X-Forwarded-Proto, Host, TE";
    let hop_by_hop = [
        ("connection", named),
        ("x-hop", "1"),
        ("keep-alive", "timeout=5"),
        ("proxy-authorization", "Basic eDp5"),
        ("proxy-connection", "keep-alive"),
    ];
    let request = proxy.get(&app, "/").headers(&hop_by_hop);
    let request = request.headers(&[("te", "gzip, trailers"), ("x-kept", "1"), ("x-kept", "2")]);
    request.await.assert_status(200);

    let seen = app.guest.last();
    for (name, _) in hop_by_hop {
        assert_eq!(seen.header(name), None, "{name}");
    }
    assert_eq!(seen.header("te"), Some("trailers"));
    assert!(seen.headers.get_all("x-kept").iter().eq(["1", "2"]));
    assert_eq!(seen.header("x-forwarded-for"), Some("127.0.0.1"));
    assert_eq!(seen.header("x-forwarded-proto"), Some("http"));
    for name in ["host", "x-forwarded-host"] {
        assert_eq!(seen.header(name), Some(&*app.host));
    }
    for invented in ["accept-encoding", "user-agent", "content-length"] {
        assert_eq!(seen.header(invented), None);
    }
}

/// Jupyter wants a `Referer` of its own origin before it exports a notebook or serves a file.
#[tokio::test]
async fn a_private_previews_own_requests_refer_to_its_origin_and_no_others_do() {
    let (stack, public, proxy) = serve(Server::echo()).await;
    let private = stack.private(Server::echo());
    let root = private.origin() + "/";
    let own = ("sec-fetch-site", "same-origin");
    for (app, headers, referer) in [
        (&private, &[own][..], Some(&*root)),
        (&private, &[own, ("referer", "/page")], Some("/page")),
        (&private, &[("sec-fetch-site", "same-site")], None),
        (&private, &[("sec-fetch-site", "none")], None),
        (&private, &[], None),
        (&public, &[own], None),
    ] {
        let request = proxy.get(app, &app.token_path()).headers(headers);
        request.await.assert_status(200);
        assert_eq!(app.guest.last().header("referer"), referer, "{headers:?}");
    }
}

#[tokio::test]
async fn only_the_listed_ports_are_called_localhost() {
    let stack = Stack::start();
    let sandbox = stack.add_box();
    let [vite, other] = [5173, 3000].map(|port| sandbox.public(port, Server::echo()));
    let proxy = stack.proxy().env("GUEST_LOCALHOST_PORTS", "4200, 5173");
    let proxy = proxy.start().await;
    for (app, host) in [(&vite, "localhost:5173"), (&other, &other.host)] {
        proxy.get(app, "/").await.assert_status(200);
        assert_echoes(&mut proxy.get(app, "/").websocket().await).await;
        for seen in app.guest.seen() {
            assert_eq!(seen.header("host"), Some(host));
            assert_eq!(seen.header("x-forwarded-host"), Some(&*app.host));
        }
    }
}

#[tokio::test]
async fn the_client_is_the_last_address_that_no_trusted_proxy_has() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let trusting = |networks| stack.proxy().env("TRUSTED_PROXIES", networks).start();
    let (behind, exposed) =
        tokio::join!(trusting("127.0.0.0/8, 10.0.0.0/8"), trusting("10.0.0.0/8"));
    for (proxy, lines, client) in [
        (&behind, &["192.0.2.1, 192.0.2.2, 10.1.1.1"][..], "192.0.2.2"),
        (&behind, &["192.0.2.1", "2001:db8::1,10.1.1.1"], "2001:db8::1"),
        (&behind, &["forged, 192.0.2.2:4711"], "192.0.2.2"),
        (&behind, &["192.0.2.1, nonsense"], "127.0.0.1"),
        (&behind, &[], "127.0.0.1"),
        (&exposed, &["192.0.2.1, 10.1.1.1"], "127.0.0.1"),
    ] {
        let lines: Vec<_> = lines.iter().map(|line| ("x-forwarded-for", line)).collect();
        let request = proxy.get(&app, "/").headers(&lines);
        let reply = request.header(BEARER_HEADER, format!("Bearer {API_KEY}"));
        reply.await.assert_status(200);
        for seen in [app.guest.last(), stack.calls(Call::Bearer).pop().unwrap()] {
            assert_eq!(seen.header("x-forwarded-for"), Some(client), "{lines:?}");
        }
    }
}

#[tokio::test]
async fn an_http_1_0_client_gets_no_chunks() {
    let mut wire = Wire::start().await;
    let mut client = wire.client("GET / HTTP/1.0", "\r\n").await;
    let (mut guest, head) = wire.guest().await;
    assert_starts(&head, "GET / HTTP/1.1\r\n");
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    guest.send(chunked).await;
    let head = client.read_head().await;
    assert_eq!(header_in(&head, "transfer-encoding"), None);
    assert_eq!(client.read_to_end().await, "ok");
}

#[tokio::test]
async fn a_client_that_half_closes_after_its_request_gets_the_answer() {
    let mut wire = Wire::start().await;
    let rest = "Content-Length: 4\r\n\r\nbody";
    let mut client = wire.client("POST / HTTP/1.1", rest).await;
    client.finish().await;
    let (mut guest, _) = wire.guest().await;
    guest.read_until("body").await;
    assert!(still_pending(client.read_head()).await);
    guest.send(OK).await;
    assert!(client.read_to_end().await.ends_with("\r\n\r\nok"));
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_order() {
    let (_stack, app, proxy) = serve(Server::echo()).await;
    let host = &app.host;
    let post = |body| format!("POST / HTTP/1.1\r\nHost: {host}\r\nContent-Length: 3\r\n\r\n{body}");
    let mut client = proxy.raw().await;
    client.send(["<1>", "<2>", "<3>"].map(post).concat()).await;
    client.finish().await;
    for body in ["<1>", "<2>", "<3>"] {
        assert_starts(&client.read_until(body).await, "HTTP/1.1 200");
    }
}
