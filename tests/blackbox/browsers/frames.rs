//! Private previews in frames.

use cookie::SameSite;

use super::assert_page;
use crate::support::*;

const FRAME_COOKIE: &str = "__Host-boxlite-frame-session";
const POLICY: &str = "content-security-policy";
const ANCESTORS: &str = "frame-ancestors 'self' https://app.example http://localhost:3000";

fn embedding(stack: &Stack) -> Launch {
    let origins = "https://app.example, http://localhost:3000";
    stack.proxy().env("EMBED_ORIGINS", origins)
}

fn framed(request: Request) -> Request {
    request.headers(&[
        ("accept", "text/html"),
        ("sec-fetch-mode", "navigate"),
        ("sec-fetch-dest", "iframe"),
        ("sec-fetch-site", "cross-site"),
    ])
}

#[track_caller]
fn assert_partitioned(reply: &Reply, name: &str) {
    let cookie = reply.cookie(name).unwrap();
    assert_eq!(
        (cookie.same_site(), cookie.secure(), cookie.partitioned()),
        (Some(SameSite::None), Some(true), Some(true))
    );
    assert_eq!((cookie.http_only(), cookie.domain()), (Some(true), None));
}

#[tokio::test]
async fn a_frame_gets_a_partitioned_session_of_its_own_and_keeps_it_so() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = embedding(&stack).env("SESSION_LIFETIME_SEC", "8");
    let (proxy, jar) = (proxy.start().await, Jar::default());

    let opened = framed(proxy.get(&app, &app.token_path())).jar(&jar).await;
    assert_partitioned(&opened, FRAME_COOKIE);
    assert_eq!(opened.cookie(SESSION_COOKIE), None);
    let next = framed(proxy.get(&app, "/next")).jar(&jar).await;
    next.assert_status(200);
    assert_eq!(app.guest.last().header("cookie"), None);
    for headers in [
        &[("origin", "https://app.example")][..],
        &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "script")],
    ] {
        let foreign = proxy.get(&app, "/").headers(headers).jar(&jar).await;
        foreign.assert_error(403, DENIED);
    }
    let form = framed(proxy.post(&app, "/")).jar(&jar).await;
    form.assert_error(403, DENIED);

    let top_level = proxy.get(&app, &app.token_path()).navigation().await;
    let cookie = top_level.cookie(SESSION_COOKIE).unwrap();
    assert_eq!(cookie.same_site(), Some(SameSite::Lax));

    eventually(async || {
        let fetch = proxy.get(&app, "/").header("sec-fetch-site", "same-origin");
        let reply = fetch.jar(&jar).await;
        let is_renewed = reply.assert_status(200).header("set-cookie").is_some();
        if is_renewed {
            assert_partitioned(&reply, FRAME_COOKIE);
        }
        is_renewed
    })
    .await;
}

#[tokio::test]
async fn without_embed_origins_no_cookie_works_in_a_foreign_frame() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let (embeds, proxy) = tokio::join!(embedding(&stack).start(), stack.proxy().start());
    let [partitioned, ordinary] = [Jar::default(), Jar::default()];
    let open = |proxy: &Proxy, jar| framed(proxy.get(&app, &app.token_path())).jar(jar);
    open(&embeds, &partitioned).await.assert_status(200);
    let opened = open(&proxy, &ordinary).await;
    assert_eq!(opened.cookie(FRAME_COOKIE), None);
    assert_eq!(opened.header(POLICY), None);
    for (jar, status) in [(&ordinary, 403), (&partitioned, 401)] {
        assert_page(&framed(proxy.get(&app, "/")).jar(jar).await, status);
    }
}

#[tokio::test]
async fn a_frame_without_a_session_gets_a_page_that_it_may_show() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = embedding(&stack).start().await;
    let refused = framed(proxy.get(&app, "/")).await;
    assert_page(&refused, 401);
    assert!(refused.all(POLICY).contains(&ANCESTORS));
}

#[tokio::test]
async fn private_responses_name_who_may_frame_them_unless_the_guest_has() {
    let stack = Stack::start();
    let proxy = embedding(&stack).start().await;
    let guest = |line| Server::canned(format!("HTTP/1.1 200 OK\r\n{line}\r\n\r\n"));
    let own_policy = "Content-Security-Policy: img-src *";
    for (app, expected) in [
        (stack.private(guest("A: b")), &[ANCESTORS][..]),
        (stack.private(guest(own_policy)), &["img-src *", ANCESTORS]),
        (stack.private(guest("X-Frame-Options: DENY")), &[]),
        (stack.public(guest("A: b")), &[]),
    ] {
        let reply = proxy.get(&app, &app.token_path()).await;
        assert_eq!(reply.assert_status(200).all(POLICY), expected);
    }
}

#[tokio::test]
async fn the_warning_cookie_is_partitioned_too() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = embedding(&stack).env("PROXY_PROTOCOL", "https");
    let proxy = proxy.start().await;
    let accepted = proxy.post(&app, "/accept-boxlite-preview-warning").await;
    assert_partitioned(&accepted, "__Host-boxlite-warning");
}
