//! The warning page.

use cookie::SameSite;

use super::{assert_page, attribute};
use crate::support::*;

const ACCEPT: &str = "/accept-boxlite-preview-warning";
const COOKIE: &str = "__Host-boxlite-warning";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

async fn warning_proxy(stack: &Stack, protocol: &str) -> Proxy {
    let proxy = stack.proxy().env("PREVIEW_WARNING_ENABLED", "true");
    proxy.env("PROXY_PROTOCOL", protocol).start().await
}

fn browse(request: Request) -> Request {
    request.navigation().header("user-agent", FIREFOX)
}

#[tokio::test]
async fn accepting_returns_to_the_token_url_and_lasts_a_day() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    for (protocol, name, secure, same_site) in [
        ("https", COOKIE, Some(true), SameSite::None),
        ("http", "boxlite-preview-page-accepted", None, SameSite::Lax),
    ] {
        let (proxy, jar) = (warning_proxy(&stack, protocol).await, Jar::default());
        let target = format!("/a%2Fb?x=1&boxlite-access-token={}&y", app.token);
        let url = format!("{protocol}://{}{target}", app.host);
        stack.forget_calls();

        let warned = browse(proxy.get(&app, &target)).await;
        let page = assert_page(&warned, 200);
        assert_eq!(page.matches(&app.token).count(), 1, "in the form alone");
        assert_eq!(attribute(page, "action=\"").as_deref(), Some(ACCEPT));
        let field = attribute(page, "name=\"redirect\" value=\"").unwrap();
        assert_eq!(field, url);
        assert_eq!(stack.count(Call::Access) + stack.count(Call::Inbound), 0);

        let accept = proxy.post(&app, ACCEPT).form(&[("redirect", &field)]);
        let accepted = accept.jar(&jar).await;
        assert_eq!(accepted.assert_status(302).location(), url);
        let cookie = accepted.cookie(name).unwrap();
        assert_eq!(
            (cookie.secure(), cookie.same_site(), cookie.http_only()),
            (secure, Some(same_site), Some(true))
        );
        assert_eq!((cookie.path(), cookie.domain()), (Some("/"), None));
        assert_eq!(cookie.max_age().unwrap().whole_hours(), 24);

        let entered = browse(proxy.visit(&url)).jar(&jar).await;
        assert!(entered.cookie(SESSION_COOKIE).is_some());
        assert_eq!(app.guest.last().header("cookie"), None);
    }
}

#[tokio::test]
async fn only_a_persons_navigation_is_warned() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = warning_proxy(&stack, "https").await;
    let is_warned = async |request: Request| request.await.text().contains(ACCEPT);

    let webkit = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko)";
    for (agent, expected) in [
        ("Chrome/140.0.0.0 Safari/537.36", true),
        ("Chrome/140.0.0.0 Safari/537.36 Edg/140.0.0.0", true),
        ("Version/18.0 Mobile/15E148 Safari/604.1", true),
        ("HeadlessChrome/140.0.0.0 Safari/537.36", false),
        ("Chrome/140.0.0.0 Electron/38.0.0 Safari/537.36", false),
        ("Chrome/140.0.0.0 Safari/537.36 (Googlebot/2.1)", false),
        ("curl/8.5.0", false),
    ] {
        let request = proxy.get(&app, "/").navigation();
        let request = request.header("user-agent", format!("{webkit} {agent}"));
        assert_eq!(is_warned(request).await, expected, "{agent}");
    }

    let skip = "x-boxlite-skip-preview-warning";
    let get = || proxy.get(&app, "/");
    assert!(is_warned(browse(get()).header(skip, "false")).await);
    assert!(is_warned(browse(proxy.get(&app, "/health"))).await);
    for request in [
        get().navigation(),
        get().headers(&[("user-agent", FIREFOX), ("sec-fetch-mode", "cors")]),
        browse(get()).upgrade(),
        browse(proxy.post(&app, "/")),
        browse(proxy.get(DOMAIN, "/health")),
        browse(proxy.get(&app, "/__boxlite/auth/callback")),
        browse(get()).header(skip, "true"),
    ] {
        assert!(!is_warned(request).await);
    }
    assert_eq!(app.guest.last().header(skip), Some("true"));

    let by_default = stack.proxy().start().await;
    assert!(!is_warned(browse(by_default.get(&app, "/"))).await);
}

#[tokio::test]
async fn the_way_back_never_leaves_the_origin() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = warning_proxy(&stack, "https").await;
    let own = format!("https://{}", app.host);
    let submit = |url: &str| browse(proxy.post(&app, ACCEPT)).form(&[("redirect", url)]);

    for url in [
        "https://evil.example/",
        "//evil.example",
        "/\\evil.example",
        "/\t/evil.example",
        "javascript:alert(1)",
        "/\r\nset-cookie: a=b",
        &format!("blob:{own}/x"),
        &format!("{own}.evil.example/"),
        &format!("{own}@evil.example/"),
        &format!("{own}:8443/"),
        &own.replace("https", "http"),
        &own.replace("3000-", "3001-"),
    ] {
        let refused = submit(url).await;
        assert!(assert_page(&refused, 400).contains("Start again"), "{url}");
        assert_eq!(refused.cookie(COOKIE), None);
    }
    for url in ["/a?b", &own, &format!("{own}//x/../y")] {
        assert_eq!(submit(url).await.location(), url);
    }
    assert_eq!(proxy.post(&app, ACCEPT).await.location(), "/");
    let in_query = proxy.post(&app, &format!("{ACCEPT}?redirect=%2Fq")).await;
    assert_eq!(in_query.location(), "/q");
}

#[tokio::test]
async fn nobody_else_accepts_for_the_visitor() {
    let stack = Stack::start();
    let head = format!("HTTP/1.1 204 No Content\r\nSet-Cookie: {COOKIE}=true; Secure; Path=/");
    let app = stack.public(Server::canned(format!("{head}\r\n\r\n")));
    let proxy = warning_proxy(&stack, "https").await;
    let from_guest = proxy.get(&app, "/").await;
    assert_eq!(from_guest.assert_status(204).cookie(COOKIE), None);
    for site in ["same-site", "cross-site"] {
        let forged = proxy.post(&app, ACCEPT).header("sec-fetch-site", site);
        assert_eq!(forged.await.assert_status(400).cookie(COOKIE), None);
    }
    // Any other method on that path is the guest's.
    proxy.get(&app, ACCEPT).await.assert_status(204);
}

#[tokio::test]
async fn a_url_stays_text_on_the_page() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = warning_proxy(&stack, "https").await;
    let warned = browse(proxy.get(&app, "/\"onfocus=\"x?&lt;b&gt;")).await;
    let page = assert_page(&warned, 200);
    assert!(page.contains("onfocus") && !page.contains("\"onfocus") && !page.contains("&lt;b"));
}
