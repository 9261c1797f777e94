//! Which box and port a host names, and what other hosts serve.

use crate::support::*;

const ID: &str = "AbCdEf123456";
const HEX: &str = "416243644566313233343536";

#[tokio::test]
async fn every_spelling_of_a_preview_host_reaches_the_same_port() {
    let stack = Stack::start();
    let app = stack.add_box_named("AbCdEfzz3456").public(3000, Server::echo());
    let hex = hex::encode(&app.sandbox.id);
    let proxy = stack.proxy().start().await;
    for host in [
        format!("3000-d-{hex}.{DOMAIN}"),
        format!("3000-d-{}.{DOMAIN}", hex.to_uppercase()),
        format!("03000-d-{hex}.{DOMAIN}"),
        format!("3000-d-{hex}.{DOMAIN}:443"),
        format!("3000-d-{hex}.any.domain.test:4000"),
        format!("3000-AbCdEfzz3456.{DOMAIN}"),
    ] {
        proxy.every_kind(&host, &[]).await.assert_admitted();
        assert_eq!(app.guest.last().header("host"), Some(host.as_str()));
    }
}

#[tokio::test]
async fn a_host_that_names_no_box_reaches_none() {
    let stack = Stack::start();
    stack.add_box_named(ID).public(3000, Server::echo());
    let proxy = stack.proxy().start().await;
    for (host, status, code, connect_status) in [
        (DOMAIN.to_owned(), 404, "NOT_FOUND", 400),
        ("127.0.0.1:80".into(), 404, "NOT_FOUND", 400),
        ("[::1]:80".into(), 404, "NOT_FOUND", 400),
        (format!("3000-{ID}"), 404, "NOT_FOUND", 400),
        (format!("3000.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("-{ID}.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("0-{ID}.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("+3000-{ID}.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("65536-{ID}.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("4294970296-{ID}.{DOMAIN}"), 404, "NOT_FOUND", 400),
        (format!("3000-.{DOMAIN}"), 400, "BAD_REQUEST", 400),
        (format!("3000-d-4162.{DOMAIN}"), 400, "BAD_REQUEST", 400),
        (format!("3000-d-{HEX}41.{DOMAIN}"), 400, "BAD_REQUEST", 400),
        (format!("3000-d-{}.{DOMAIN}", hex::encode("../../../abc")), 400, "BAD_REQUEST", 400),
        (format!("3000-d-nothex.{DOMAIN}"), 403, "FORBIDDEN", 400),
        (format!("3000-D-{HEX}.{DOMAIN}"), 403, "FORBIDDEN", 403),
        (format!("3000-{}.{DOMAIN}", ID.to_lowercase()), 403, "FORBIDDEN", 403),
        (format!("3000-short.{DOMAIN}"), 403, "FORBIDDEN", 403),
    ] {
        let replies = proxy.every_kind(&host, &[]).await;
        assert_eq!(replies.statuses(), [status, status, connect_status], "{host}");
        replies.http.assert_error(status, code);
    }
    assert_eq!(stack.count(Call::Dial), 0);
}

#[tokio::test]
async fn no_host_can_steer_a_call_to_the_api() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for id in ["a/b", "a%2Fb", "a?b=", "a#b", "a b", "a\\b", "é", "x@3000-AbCdEf123456"] {
        let mut client = proxy.raw().await;
        client.send(format!("GET / HTTP/1.1\r\nHost: 3000-{id}.{DOMAIN}\r\n\r\n")).await;
        assert!(client.read_head().await.starts_with("HTTP/1.1 400 "), "{id}");
    }
    assert_eq!([Call::Access, Call::Inbound, Call::Unknown].map(|call| stack.count(call)), [0; 3]);
}

#[tokio::test]
async fn a_request_has_one_host_or_is_refused() {
    let stack = Stack::start();
    let (app, other) = (stack.public(Server::echo()), stack.private(Server::echo()));
    let proxy = stack.proxy().start().await;

    proxy.get(&app, "/").header("host", &other.host).await.assert_status(400);
    proxy.get(&app, "/").header("host", &app.host).await.assert_status(400);
    let mut hostless = proxy.raw().await;
    hostless.send("GET / HTTP/1.1\r\n\r\n").await;
    assert!(hostless.read_head().await.starts_with("HTTP/1.1 4"));
    assert_eq!(stack.count(Call::Dial), 0);

    // The target's authority wins over the header.
    proxy.request("CONNECT", &other, &app.host).await.assert_status(200);
    proxy.request("CONNECT", &app, &other.host).await.assert_status(401);
    proxy.get(&other, &format!("http://{}/page", app.host)).await.assert_status(200);
    assert_eq!(app.guest.last().header("host"), Some(app.host.as_str()));
    assert_eq!(app.guest.last().target, "/page");
}

#[tokio::test]
async fn utility_routes_belong_to_the_base_host_alone() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;

    for (method, path) in [
        ("GET", "/health"),
        ("GET", "/login"),
        ("GET", "/callback"),
        ("GET", "/api/box/fleet"),
        ("GET", "/accept-boxlite-preview-warning"),
        ("POST", "/__boxlite/auth/callback"),
    ] {
        proxy.request(method, &app, path).await.assert_status(200);
        assert_eq!(app.guest.last().target, path);
    }

    stack.api.down().await;
    for host in [DOMAIN, "127.0.0.1"] {
        let health = proxy.get(host, "/health").await.assert_status(200).json();
        assert_eq!(health["status"], "ok");
        assert_eq!(health["version"], env!("CARGO_PKG_VERSION"));
    }
    for (method, path) in
        [("HEAD", "/health"), ("POST", "/health"), ("POST", "/login"), ("GET", "/")]
    {
        assert_eq!(proxy.request(method, DOMAIN, path).await.status, 404, "{method} {path}");
    }
}

#[tokio::test]
async fn proxy_domain_shuts_out_every_other_host() {
    let stack = Stack::start();
    stack.add_box_named(ID).public(3000, Server::echo());
    let proxy = stack.proxy().env("PROXY_DOMAIN", DOMAIN).start().await;

    for domain in [DOMAIN.into(), format!("{DOMAIN}:8443"), DOMAIN.to_uppercase()] {
        proxy.every_kind(format!("3000-d-{HEX}.{domain}"), &[]).await.assert_admitted();
    }
    for domain in [format!("deep.{DOMAIN}"), format!("x{DOMAIN}"), format!("{DOMAIN}.other.test")] {
        let replies = proxy.every_kind(format!("3000-d-{HEX}.{domain}"), &[]).await;
        replies.assert_refused(404, "NOT_FOUND");
    }
    proxy.get("other.test", "/login").await.assert_error(404, "NOT_FOUND");
    for host in [DOMAIN, "other.test", "127.0.0.1"] {
        proxy.get(host, "/health").await.assert_status(200);
    }
}
