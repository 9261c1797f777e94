//! CORS.

use crate::support::*;

const FOREIGN: &str = "https://app.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const ALLOW_CREDENTIALS: &str = "access-control-allow-credentials";
const DISABLE: &str = "x-boxlite-disable-cors";

fn preflight(proxy: &Proxy, app: &Preview, method: &str) -> Request {
    proxy.request("OPTIONS", app, "/").headers(&[
        ("origin", FOREIGN),
        ("access-control-request-method", method),
        ("access-control-request-headers", TOKEN_HEADER),
    ])
}

#[track_caller]
fn assert_allowed_by_proxy(reply: &Reply, methods: &str) {
    reply.assert_status(204);
    assert_eq!(reply.header(ALLOW_ORIGIN), Some(FOREIGN));
    assert_eq!(reply.header(ALLOW_CREDENTIALS), None);
    assert_eq!(reply.header("access-control-allow-methods"), Some(methods));
    assert_eq!(reply.all("access-control-allow-headers"), [TOKEN_HEADER]);
    assert_eq!(reply.header("access-control-max-age"), Some("43200"));
    assert_eq!(reply.all("vary").len(), 3);
}

const METHODS: &str = "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS";

#[tokio::test]
async fn any_origin_is_reflected_but_only_the_same_box_gets_credentials() {
    let stack = Stack::start();
    let guest = "HTTP/1.1 200 OK\r\nVary: Accept\r\nConnection: close\r\n\r\n";
    let (app, sibling) = (stack.public(Server::canned(guest)), stack.add_box());
    let proxy = stack.proxy().start().await;
    let same_box = format!("http://{}", app.sandbox.host(5173));
    for (origin, credentials) in [
        (FOREIGN, None),
        ("null", None),
        (&format!("http://{}", sibling.host(3000)), None),
        (&same_box.replace(DOMAIN, "evil.example"), None),
        (&format!("{same_box}.evil.example"), None),
        (&same_box, Some("true")),
    ] {
        let reply = proxy.get(&app, "/").header("origin", origin).await;
        assert_eq!(reply.header(ALLOW_ORIGIN), Some(origin));
        assert_eq!(reply.header(ALLOW_CREDENTIALS), credentials, "{origin}");
        assert_eq!(reply.all("vary"), ["Accept", "Origin"]);
    }
    for headers in [
        &[][..],
        &[("origin", &*app.origin())],
        &[("origin", &format!("https://{}", app.host))],
        &[("origin", FOREIGN), (DISABLE, "true")],
    ] {
        let reply = proxy.get(&app, "/").headers(headers).await;
        assert_eq!(reply.header(ALLOW_ORIGIN), None, "{headers:?}");
    }
}

#[tokio::test]
async fn a_guest_with_its_own_cors_is_left_alone() {
    let stack = Stack::start();
    let head = "HTTP/1.1 200 OK\r\nAccess-Control-Allow-Origin: https://only.example";
    let app = stack.public(Server::canned(format!("{head}\r\nConnection: close\r\n\r\n")));
    let proxy = stack.proxy().start().await;
    let get = proxy.get(&app, "/").header("origin", FOREIGN);
    for reply in [get.await, preflight(&proxy, &app, "PUT").await] {
        let names = reply.assert_status(200).headers.keys();
        let added = names.filter(|name| name.as_str().starts_with("access-") || *name == "vary");
        assert_eq!(added.count(), 1);
        assert_eq!(reply.header(ALLOW_ORIGIN), Some("https://only.example"));
    }
}

#[tokio::test]
async fn a_guests_stray_allow_credentials_is_not_completed_for_strangers() {
    let stack = Stack::start();
    let guest = "HTTP/1.1 200 OK\r\nAccess-Control-Allow-Credentials: true\r\n\r\n";
    let app = stack.public(Server::canned(guest));
    let proxy = stack.proxy().start().await;
    let reply = proxy.get(&app, "/").header("origin", FOREIGN).await;
    assert_eq!(reply.assert_status(200).header(ALLOW_CREDENTIALS), None);
}

#[tokio::test]
async fn a_public_guest_is_asked_first_and_answered_for() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    assert_allowed_by_proxy(&preflight(&proxy, &app, "PUT").await, METHODS);
    assert_eq!(app.guest.last().method, "OPTIONS");
    let webdav = preflight(&proxy, &app, "PROPFIND").await;
    assert_allowed_by_proxy(&webdav, &format!("{METHODS},PROPFIND"));

    let plain = proxy.request("OPTIONS", &app, "/");
    plain.header("origin", FOREIGN).await.assert_status(200);
    let left = preflight(&proxy, &app, "PUT").header(DISABLE, "true").await;
    assert_eq!(left.assert_status(200).header(ALLOW_ORIGIN), None);
    assert_eq!(app.guest.last().header(DISABLE), None);
}

#[tokio::test]
async fn a_private_preflight_reaches_no_guest_and_opens_nothing() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    assert_allowed_by_proxy(&preflight(&proxy, &app, "PUT").await, METHODS);
    let with_token = preflight(&proxy, &app, "PUT").header(TOKEN_HEADER, &app.token);
    assert_allowed_by_proxy(&with_token.await, METHODS);
    let left = preflight(&proxy, &app, "PUT").header(DISABLE, "true").await;
    left.assert_error(401, DENIED);
    assert_eq!(stack.count(Call::Dial) + stack.count(Call::Activity), 0);

    let from = |origin: &str| proxy.get(&app, "/").header("origin", origin);
    let session = proxy.session(&app).await;
    let same_box = format!("http://{}", app.sandbox.host(5173));
    for (request, status) in [
        (from(FOREIGN), 401),
        (from(FOREIGN).header(TOKEN_HEADER, &app.token), 200),
        (from(FOREIGN).header("cookie", &session), 403),
        (from(&same_box).header("cookie", &session), 403),
    ] {
        let reply = request.await;
        assert!(reply.assert_status(status).header(ALLOW_ORIGIN).is_some());
    }
}

#[tokio::test]
async fn answers_that_involve_no_box_can_be_read_from_any_origin() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let bad_box = format!("3000-d-00.{DOMAIN}");
    for (host, path, status) in
        [(DOMAIN, "/health", 200), (DOMAIN, "/nothing", 404), (&bad_box, "/", 400)]
    {
        let get = || proxy.get(host, path);
        let reply = get().header("origin", FOREIGN).await;
        assert_eq!(reply.assert_status(status).header(ALLOW_ORIGIN), Some(FOREIGN));
        assert_eq!(reply.header(ALLOW_CREDENTIALS), None);

        for request in [
            get().header("origin", format!("https://{host}")),
            get().headers(&[("origin", FOREIGN), (DISABLE, "true")]),
        ] {
            assert_eq!(request.await.header(ALLOW_ORIGIN), None);
        }
        let asking = proxy.request("OPTIONS", host, path).headers(&[
            ("origin", FOREIGN),
            ("access-control-request-method", "GET"),
            ("access-control-request-headers", TOKEN_HEADER),
        ]);
        assert_allowed_by_proxy(&asking.await, METHODS);
    }
}
