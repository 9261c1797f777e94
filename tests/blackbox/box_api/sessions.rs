//! Humans, with the `ops_session` cookie.

use serde_json::json;

use super::fixture::*;

async fn proxy_checking_with(fleet: &Fleet, checker: &Server) -> Proxy {
    let url = format!("{}/whoami", checker.url());
    fleet.proxy().env("BOX_API_SESSION_URL", url).start().await
}

fn as_human(proxy: &Proxy, target: &str) -> Request {
    let cookies = "theme=dark; not_ops_session=1; ops_session=s3cret; last=é";
    proxy.get(DOMAIN, target).header("cookie", cookies)
}

#[tokio::test]
async fn a_human_sees_the_whole_fleet_and_the_checker_sees_only_the_cookie() {
    let (fleet, checker) = (Fleet::new(), Server::echo());
    let proxy = proxy_checking_with(&fleet, &checker).await;
    let request = as_human(&proxy, UNREAD).header("authorization", "Bearer x");
    assert_eq!(request.await.rows("nodes"), [1, 2]);
    assert_eq!(checker.last().header("cookie"), Some("ops_session=s3cret"));
    assert_eq!(checker.last().header("authorization"), None);

    let reply = as_human(&proxy, "/api/box/threads?agent=opm").await;
    assert_eq!(reply.rows("threads"), [2]);
    as_human(&proxy, "/api/box/threads").await.refused(400);
    assert_eq!(checker.seen().len(), 3);
    assert!(!proxy.stderr().contains("s3cret"));
}

#[tokio::test]
async fn the_cookie_never_stands_in_for_a_signature() {
    let (fleet, checker) = (Fleet::new(), Server::echo());
    let proxy = proxy_checking_with(&fleet, &checker).await;
    for name in ["x-box-identity", "x-box-anything"] {
        let request = as_human(&proxy, UNREAD).header(name, "pip");
        request.await.refused(401);
    }
    let with_cookie = |request: Request| request.header("cookie", "ops_session=s3cret");
    let stale = pip().at(1).get(&proxy, UNREAD);
    with_cookie(stale).await.refused(401);
    let signed = with_cookie(pip().get(&proxy, UNREAD)).await;
    assert_eq!(signed.rows("nodes"), [1]);
    let exec = proxy.post(DOMAIN, "/exec").json(&json!({"op": "dm.log"}));
    with_cookie(exec).await.refused(401);
    proxy.get(DOMAIN, UNREAD).await.refused(401);
    assert!(checker.seen().is_empty());
}

#[tokio::test]
async fn only_a_2xx_signs_in_and_an_outage_is_503() {
    let (fleet, login_page) = (Fleet::new(), Server::echo());
    for (answer, status) in [(204, 200), (302, 401), (403, 401), (429, 503), (500, 503)] {
        let location = login_page.url();
        let head = format!("HTTP/1.1 {answer} X\r\nlocation: {location}\r\n\r\n");
        let checker = Server::canned(head);
        let proxy = proxy_checking_with(&fleet, &checker).await;
        as_human(&proxy, UNREAD).await.assert_status(status);
        checker.down().await;
        as_human(&proxy, UNREAD).await.refused(503);
    }
    assert!(login_page.seen().is_empty());
}

#[tokio::test]
async fn without_a_checker_the_cookie_is_not_accepted() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    as_human(&proxy, UNREAD).await.refused(401);
}
