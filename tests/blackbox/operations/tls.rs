//! TLS from clients, to the API and to runners.

use std::fs;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::fixture::*;

async fn handshakes(authority: &Authority, proxy: &Proxy) -> bool {
    let stream = proxy.raw().await.stream;
    authority.connect(stream, &[]).await.is_ok()
}

/// The guest answers only after the client's half-close, and the client reads only after that.
async fn assert_bulk_crosses_a_half_closed_tunnel(
    stack: &Stack,
    mut client: impl AsyncRead + AsyncWrite + Unpin,
) {
    let app = stack.public(Server::raw(async |mut peer| {
        let mut all = Vec::new();
        peer.stream.read_to_end(&mut all).await.unwrap();
        peer.send(all).await;
    }));
    let data: Vec<_> = (0..1_500_000_u32).flat_map(u32::to_le_bytes).collect();
    let head = format!("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n", app.host);
    let mut received = Vec::new();
    patiently(async {
        client.write_all(head.as_bytes()).await.unwrap();
        client.write_all(&data).await.unwrap();
        client.shutdown().await.unwrap();
        client.read_to_end(&mut received).await.unwrap();
    })
    .await;
    let echoed = received.strip_prefix(b"HTTP/1.1 200 Connection Established\r\n\r\n");
    assert!(echoed == Some(&data), "{} bytes came", received.len());
}

#[tokio::test]
async fn clients_choose_their_protocol_by_alpn() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let app = stack.public(Server::echo());
    let proxy = authority.certify(stack.proxy()).start().await;
    let connect = async |alpn| {
        let stream = proxy.raw().await.stream;
        authority.connect(stream, alpn).await.unwrap()
    };

    let stream = connect(&["h2", "http/1.1"][..]).await;
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let response = Http2::over(stream).await.get(&app, "/").await;
    assert_eq!(response.unwrap().status(), 200);
    for alpn in [&["http/1.1"][..], &[]] {
        let (mut stream, mut answer) = (connect(alpn).await, String::new());
        let request = open_head(&app, "/") + "Connection: close\r\n\r\n";
        stream.write_all(request.as_bytes()).await.unwrap();
        patiently(stream.read_to_string(&mut answer)).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    }

    let mut plain = proxy.raw().await;
    plain.send(open_head(&app, "/plain") + "\r\n").await;
    plain.read_to_end().await;
    assert_eq!(app.guest.seen().len(), 3);
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_a_broken_one_is_not() {
    let (stack, old, new) = (Stack::start(), Authority::new(), Authority::new());
    let app = stack.public(Server::echo());
    let proxy = old.certify(observed(&stack)).start().await;
    let stream = old.connect(proxy.raw().await.stream, &["h2"]).await;
    let open = Http2::over(stream.unwrap()).await;
    assert_eq!(open.get(&app, "/").await.unwrap().status(), 200);

    let (certificate, key) = new.issue();
    let as_windows_saves = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    fs::write(proxy.path("cert.pem"), as_windows_saves(&certificate)).unwrap();
    proxy.wait_for_output("last good certificate").await;
    eventually(async || status(&proxy).await["problems"].to_string().contains("TLS_")).await;
    assert!(handshakes(&old, &proxy).await);

    fs::write(proxy.path("key.pem"), as_windows_saves(&key)).unwrap();
    eventually(async || handshakes(&new, &proxy).await).await;
    eventually(async || metric(&proxy, "config_problems").await == 0).await;
    assert!(!handshakes(&old, &proxy).await);
    assert_eq!(open.get(&app, "/").await.unwrap().status(), 200);
}

#[tokio::test]
async fn unusable_files_stop_the_start() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let launch = || authority.certify(stack.proxy());
    for (launch, named) in [
        (launch().without_env("TLS_KEY_FILE"), "TLS_KEY_FILE"),
        (launch().env("TLS_CERT_FILE", "missing.pem"), "missing.pem"),
        (launch().file("cert.pem", "text"), "TLS_CERT_FILE"),
        (launch().file("key.pem", authority.issue().1), "together"),
    ] {
        let program = launch.spawn();
        assert_eq!(program.exit_code().await, Some(2));
        assert!(program.stderr().contains(named), "{named}");
    }
}

#[tokio::test]
async fn tunnels_carry_bulk_and_half_close_with_tls_on_either_side_or_both() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let plain = authority.trusted_by(stack.proxy()).start().await;
    let secure = authority.certify(authority.trusted_by(stack.proxy()));
    let secure = secure.start().await;
    let runner = authority.front(&stack.runner, &["h2", "http/1.1"]);
    for url in [stack.runner.url(), runner.url()] {
        stack.platform.records().runner_url = url;
        let client = authority.connect(secure.raw().await.stream, &[]).await;
        assert_bulk_crosses_a_half_closed_tunnel(&stack, client.unwrap()).await;
    }
    assert_bulk_crosses_a_half_closed_tunnel(&stack, plain.raw().await.stream).await;
    let app = stack.public(Server::echo());
    plain.every_kind(&app, &[]).await.assert_admitted();
    assert_eq!(*runner.chosen.lock(), [""; 5]);
}

#[tokio::test]
async fn the_api_is_reached_in_the_protocol_that_it_offers() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let app = stack.private(Server::echo());
    let bearer = format!("Bearer {API_KEY}");
    // HTTP/2 has no `Host` line.
    let is_http2 = async |launch: Launch| {
        let proxy = authority.trusted_by(launch).start().await;
        for _ in 0..2 {
            let replies = proxy.every_kind(&app, &[(BEARER_HEADER, &bearer)]).await;
            replies.assert_admitted();
            stack.api.down().await;
            stack.api.up();
        }
        let call = stack.calls(Call::Access).pop().unwrap();
        call.header("host").is_none()
    };
    for offered in ["h2", "http/1.1"] {
        let api = authority.front(&stack.api, &[offered]);
        let launch = stack.proxy().env("BOXLITE_API_URL", api.url() + "/api");
        assert_eq!(is_http2(launch).await, offered == "h2");
    }
    assert!(is_http2(stack.proxy().env("BOXLITE_API_H2C", "true")).await);
    assert!(!is_http2(stack.proxy()).await);
}

#[tokio::test]
async fn a_peer_with_an_untrusted_certificate_is_sent_nothing() {
    let (stack, trusted, stranger) = (Stack::start(), Authority::new(), Authority::new());
    let app = stack.public(Server::echo());
    let api = stranger.front(&stack.api, &[]);
    let runner = stranger.front(&stack.runner, &[]);
    stack.platform.records().runner_url = runner.url();
    for (api_url, call) in [(api.url(), Call::Access), (stack.api.url(), Call::Dial)] {
        let launch = stack.proxy().env("BOXLITE_API_URL", api_url + "/api");
        let proxy = trusted.trusted_by(launch).start().await;
        assert_eq!(proxy.every_kind(&app, &[]).await.statuses(), [502; 3]);
        assert_eq!(stack.count(call), 0);
        proxy.wait_for_output("certificate").await;
    }
}
