//! The PROXY protocol.

use super::fixture::*;

const V1: &[u8] = b"PROXY TCP4 203.0.113.7 192.0.2.1 5000 443\r\n";

fn v2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    let length = u16::try_from(rest.len()).unwrap().to_be_bytes();
    let head = [0x20 | command, family, length[0], length[1]];
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &head, rest].concat()
}

fn trusting(stack: &Stack, network: &str) -> Launch {
    let launch = stack.proxy().env("PROXY_PROTOCOL_HEADER", "true");
    launch.env("TRUSTED_PROXIES", network)
}

/// The client's address as the guest is told it, if the request gets there.
async fn client_after(proxy: &Proxy, app: &Preview, pieces: &[&[u8]]) -> Option<String> {
    let (mut raw, before) = (proxy.raw().await, app.guest.seen().len());
    let (last, earlier) = pieces.split_last().unwrap();
    for piece in earlier {
        raw.send(piece).await;
        pause(0.002).await;
    }
    let request = open_head(app, "/") + "Connection: close\r\n\r\n";
    raw.send([last, request.as_bytes()].concat()).await;
    raw.read_to_end().await;
    let seen = app.guest.seen().get(before)?.clone();
    seen.header("x-forwarded-for").map(String::from)
}

#[tokio::test]
async fn either_version_names_the_client_whole_or_byte_by_byte() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = trusting(&stack, "127.0.0.0/8").start().await;
    let ipv4 = [203, 0, 113, 8, 192, 0, 2, 1, 0, 1, 0, 2];
    let with_extension = [&ipv4[..], &[0xE0, 0, 2, b'\r', b'\n']].concat();
    let address = "2001:db8::8".parse::<std::net::Ipv6Addr>().unwrap();
    let ipv6 = [&address.octets()[..], &[1; 20]].concat();
    for (preamble, client) in [
        (V1.into(), "203.0.113.7"),
        (b"PROXY TCP6 2001:db8::7 ::1 1 2\r\n".into(), "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n".into(), "127.0.0.1"),
        (v2(1, 0x11, &ipv4), "203.0.113.8"),
        (v2(1, 0x11, &with_extension), "203.0.113.8"),
        (v2(1, 0x21, &ipv6), "2001:db8::8"),
        (v2(0, 0, &[]), "127.0.0.1"),
    ] {
        for size in [preamble.len(), 1] {
            let pieces: Vec<_> = preamble.chunks(size).collect();
            let seen = client_after(&proxy, &app, &pieces).await;
            assert_eq!(seen.as_deref(), Some(client), "{pieces:?}");
        }
    }
}

#[tokio::test]
async fn a_trusted_peer_must_send_one_and_nobody_else_may() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = trusting(&stack, "127.0.0.1").start().await;
    let twice = [V1, V1].concat();
    for bad in [&b""[..], b"PROXY TCP4 nonsense\r\n", b"PROXY ", &twice] {
        assert_eq!(client_after(&proxy, &app, &[bad]).await, None, "{bad:?}");
    }

    let proxy = trusting(&stack, "192.0.2.0/24").start().await;
    assert_eq!(client_after(&proxy, &app, &[V1]).await, None);
    let direct = client_after(&proxy, &app, &[b""]).await;
    assert_eq!(direct.as_deref(), Some("127.0.0.1"));

    let program = trusting(&stack, "").spawn();
    assert_eq!(program.exit_code().await, Some(2));
}

#[tokio::test]
async fn it_comes_before_tls_and_reaches_the_api_with_a_bearer() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let app = stack.private(Server::echo());
    let launch = authority.certify(trusting(&stack, "127.0.0.1"));
    let proxy = launch.start().await;
    let mut raw = proxy.raw().await;
    raw.send(V1).await;
    let client = Http2::over(authority.connect(raw.stream, &["h2"]).await.unwrap()).await;
    let request = http::Request::get(app.origin())
        .header(BEARER_HEADER, format!("Bearer {API_KEY}"))
        .header("x-forwarded-for", "198.51.100.1");
    let response = patiently(client.send(request).await.unwrap()).await;
    assert_eq!(response.unwrap().status(), 200);
    for seen in [app.guest.last(), stack.calls(Call::Bearer).remove(0)] {
        assert_eq!(seen.header("x-forwarded-for"), Some("203.0.113.7"));
    }
}
