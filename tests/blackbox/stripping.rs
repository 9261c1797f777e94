//! What a guest may not learn from a request, and may not say in a response.

use axum::Router;
use axum::response::AppendHeaders;

use crate::support::*;

fn guest_sending(headers: Vec<(&'static str, String)>) -> Server {
    Server::router(Router::new().fallback(async move || AppendHeaders(headers)))
}

#[tokio::test]
async fn the_token_leaves_the_query_and_nothing_else_changes() {
    let stack = Stack::start();
    let apps = [stack.private(Server::echo()), stack.public(Server::echo())];
    let proxy = stack.proxy().start().await;
    for (sent, received) in [
        ("/?boxlite-access-token=TOKEN", "/"),
        ("/a%2Fb/../c?boxlite-access-token=TOKEN&z=%41+b&a", "/a%2Fb/../c?z=%41+b&a"),
        ("/?z=1&boxlite-access-token=TOKEN&z=%zz", "/?z=1&z=%zz"),
        ("/?a=boxlite-access-token&%62oxlite-access-token=TOKEN", "/?a=boxlite-access-token"),
    ] {
        for app in &apps {
            proxy.get(app, &sent.replace("TOKEN", &apps[0].token)).await.assert_status(200);
            assert_eq!(app.guest.last().target, received);
        }
    }
    proxy.get(&apps[1], "/?boxlite-access-token=%zz&boxlite-access-token&a=1").await;
    assert_eq!(apps[1].guest.last().target, "/?a=1");
}

#[tokio::test]
async fn platform_headers_never_reach_a_guest() {
    let stack = Stack::start();
    let apps = [stack.private(Server::echo()), stack.public(Server::echo())];
    let proxy = stack.proxy().start().await;
    let key = format!("Bearer {API_KEY}");
    for app in &apps {
        for credential in [(TOKEN_HEADER, apps[0].token.as_str()), (BEARER_HEADER, &key)] {
            let headers = [
                credential,
                ("forwarded", "for=203.0.113.9"),
                ("x-real-ip", "203.0.113.9"),
                ("x-boxlite-disable-cors", "true"),
                ("referer", "http://page.test/?a=1&boxlite%2Daccess-token=blt_x"),
            ];
            let before = app.guest.seen().len();
            proxy.every_kind(app, &headers).await.assert_admitted();
            for seen in &app.guest.seen()[before..] {
                assert_eq!(headers.map(|(name, _)| seen.header(name)), [None; 5]);
            }
        }
    }

    let kept = [
        ("referer", "http://page.test/boxlite-access-token?a=1"),
        ("x-boxlite-skip-preview-warning", "true"),
        ("x-boxlite-disable-cors", "false"),
    ];
    proxy.get(&apps[1], "/").headers(&kept).await;
    for (name, value) in kept {
        assert_eq!(apps[1].guest.last().header(name), Some(value));
    }
}

#[tokio::test]
async fn forwarding_headers_are_the_proxys_own() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let names = ["x-forwarded-host", "x-forwarded-proto", "x-forwarded-port", "x-forwarded-for"];
    for (protocol, suffix, port) in
        [("http", "", "80"), ("https", "", "443"), ("https", ":8443", "8443")]
    {
        let proxy = stack.proxy().env("PROXY_PROTOCOL", protocol).start().await;
        let host = format!("{}{suffix}", app.host);
        proxy.get(&host, "/").headers(&names.map(|name| (name, "forged"))).await;
        let seen = app.guest.last();
        assert_eq!(
            names.map(|name| seen.header(name).unwrap()),
            [&host, protocol, port, "127.0.0.1"]
        );
    }
}

#[tokio::test]
async fn reserved_cookies_never_reach_a_guest() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    for (lines, received) in [
        (&["a=1; __Host-boxlite-tunnel-session=s; b=2"][..], Some("a=1; b=2")),
        (&["__Host-boxlite-login=n;boxlite-box-auth-Other=x; pkce_verifier=v"], None),
        (&["__HOST-BOXLITE-x=1; PKCE_Verifier=v; Boxlite-Box-Auth-y=1; a=1"], Some("a=1")),
        (&["a=1", "__Host-boxlite-warning=1", "b=2"], Some("a=1; b=2")),
        (&["pkce_verifier2=1; x__Host-boxlite-=2"], Some("pkce_verifier2=1; x__Host-boxlite-=2")),
        (&[r#"j={"é": 1}; pkce_verifier =v; bare"#], Some(r#"j={"é": 1}; bare"#)),
    ] {
        let headers: Vec<_> = lines.iter().map(|line| ("cookie", line)).collect();
        proxy.get(&app, "/").headers(&headers).await.assert_status(200);
        assert_eq!(app.guest.last().header("cookie"), received, "{lines:?}");
    }
}

#[tokio::test]
async fn a_guest_sets_only_its_own_cookies() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for (sent, received) in [
        ("a=1; Path=/; HttpOnly", Some("a=1; Path=/; HttpOnly")),
        ("a=1; Domain=HOST", Some("a=1; Domain=HOST")),
        ("a=1; Domain=preview.localhost; Path=/", Some("a=1; Path=/")),
        ("a=1; dOmAiN = .preview.localhost", Some("a=1")),
        ("a=1; Domain=HOST; Domain=preview.localhost", Some("a=1; Domain=HOST")),
        ("__Host-boxlite-tunnel-session=mine; Secure; Path=/", None),
        ("__host-BOXLITE-login =mine", None),
        ("boxlite-box-auth-Other=1", None),
        ("pkce_verifier=1", None),
        // A browser sends a nameless cookie back as its bare value.
        ("=__Host-boxlite-tunnel-session=mine", None),
    ] {
        let sandbox = stack.add_box();
        let fill = |cookie: &str| cookie.replace("HOST", &sandbox.host(3000));
        let app = sandbox.public(3000, guest_sending(vec![("set-cookie", fill(sent))]));
        let reply = proxy.get(&app, "/").await;
        assert_eq!(reply.header("set-cookie"), received.map(fill).as_deref(), "{sent}");
    }
}

#[tokio::test]
async fn an_upgrade_is_filtered_like_any_response() {
    let stack = Stack::start();
    let app = stack.private(Server::canned(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Set-Cookie: pkce_verifier=1\r\nSet-Cookie: app=1\r\nCache-Control: public\r\n\r\n",
    ));
    let reply = stack.proxy().start().await.get(&app, &app.token_path()).upgrade().await;
    assert_eq!(reply.assert_status(101).header("cache-control"), Some("private, no-store"));
    let cookies = ["pkce_verifier", "app", SESSION_COOKIE];
    assert_eq!(cookies.map(|name| reply.cookie(name).is_some()), [false, true, true]);
}

#[tokio::test]
async fn private_responses_are_never_stored_and_never_referred_from() {
    let stack = Stack::start();
    let cdn = ["cdn-cache-control", "cloudflare-cdn-cache-control", "surrogate-control"];
    let mut headers = cdn.map(|name| (name, "max-age=60".to_owned())).to_vec();
    headers.extend([("cache-control", "public".into()), ("referrer-policy", "origin".into())]);
    let guest = guest_sending(headers);
    let (private, public) = (stack.private(guest.clone()), stack.public(guest.clone()));
    let proxy = stack.proxy().start().await;
    let session = proxy.session(&private).await;

    let served = proxy.get(&private, "/").header("cookie", &session).await;
    assert_eq!(cdn.map(|name| served.header(name)), [None; 3]);
    let untouched = proxy.get(&public, "/").await;
    assert_eq!(untouched.header("cache-control"), Some("public"));
    assert_eq!(cdn.map(|name| untouched.header(name)), [Some("max-age=60"); 3]);
    let with_token = proxy.get(&public, &private.token_path()).await;
    assert_eq!(with_token.all("cache-control"), ["public", "private, no-store"]);
    assert_eq!(with_token.all("referrer-policy"), ["origin", "no-referrer"]);

    guest.down().await;
    for (reply, status) in [
        (served, 200),
        (proxy.get(&private, "/").await, 401),
        (proxy.get(&private, "/").header("cookie", &session).await, 502),
        (proxy.get(private.sandbox.host(1), &private.token_path()).await, 404),
    ] {
        assert_eq!(reply.assert_status(status).header("cache-control"), Some("private, no-store"));
        assert_eq!(reply.header("referrer-policy"), Some("no-referrer"));
    }
}
