//! Headless Chromium as the visitor.

mod browser;
mod glewlwyd;
mod site;

use std::time::{Duration, Instant};

use serde_json::json;

use self::browser::Browser;
use self::glewlwyd::Glewlwyd;
use self::site::{FILES, Site};
use crate::operations::fixture::Authority;
use crate::support::*;

/// HTTPS with a certificate of its own, over which Chromium speaks HTTP/2.
fn with_tls(proxy: Launch) -> Launch {
    Authority::new().certify(proxy).env("PROXY_PROTOCOL", "https")
}

fn https(proxy: &Proxy, host: impl AsRef<str>, target: &str) -> String {
    proxy.url(host, target).replacen("http", "https", 1)
}

/// Uses the site that the browser shows: a fetch, a WebSocket, a plain form and a link.
async fn use_site(browser: &Browser, origin: &str) {
    browser.shows("Welcome").await;
    assert_eq!(browser.run("return send('/note')").await, "200");
    assert_eq!(browser.run("return echo('/socket')").await, "hello");
    browser.fill("[name=text]", "by hand").await;
    browser.click("#submit").await;
    browser.shows(&format!("text=by+hand from {origin}.")).await;
    browser.click("#home").await;
    browser.shows("Welcome").await;
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver, glewlwyd and sqlite3"]
async fn a_member_signs_in_and_a_sibling_box_cannot_use_the_cookie() {
    let (stack, site) = (Stack::start(), Site::default());
    let app = stack.private(site.server());
    let sibling = stack.public(Site::default().server());
    let (browser, idp) = tokio::join!(Browser::start(), Glewlwyd::start());
    let api = idp.trusted_by(&stack);
    let proxy = with_tls(stack.proxy())
        .env("BOXLITE_API_URL", format!("{}/api", api.url()))
        .env("OIDC_DOMAIN", idp.issuer())
        .env("OIDC_CLIENT_ID", glewlwyd::CLIENT_ID)
        .env("OIDC_CLIENT_SECRET", glewlwyd::CLIENT_SECRET);
    let proxy = proxy.start().await;
    idp.register(&https(&proxy, DOMAIN, "/callback")).await;

    let origin = https(&proxy, &app, "");
    let wanted = format!("{origin}/?deep=link%20here");
    browser.open(&wanted).await;
    browser.fill("#username", USER).await;
    browser.fill("#password", glewlwyd::PASSWORD).await;
    browser.click("#loginbut").await;
    browser.click("button.btn-success").await;
    browser.shows("Welcome").await;
    assert_eq!(browser.run("return location.href").await, wanted);
    use_site(&browser, &origin).await;

    browser.open(&https(&proxy, &sibling, "/")).await;
    site.calls.forget_calls();
    for (attempt, outcome) in [
        ("read(url)", "failed"),
        ("send(url)", "failed"),
        ("send(url, 'no-cors')", "0"),
        ("echo(url)", "failed"),
        ("embed('script', url)", "failed"),
        ("embed('iframe', url)", "loaded"),
    ] {
        let script = format!("const url = '{origin}/socket'; return {attempt}");
        assert_eq!(browser.run(&script).await, outcome, "{attempt}");
    }
    let redirected = format!("document.forms[0].action = '{origin}/note'");
    browser.run(&redirected).await;
    browser.click("#submit").await;
    // Without the cookie this would be 401, and nothing would have been proved.
    browser.shows("A session cookie works only from").await;
    let mut reached = site.calls.calls(Call::Unknown);
    // The refusal is a page of the preview's own origin, for which Chromium wants an icon.
    reached.retain(|request| request.target != "/favicon.ico");
    assert!(reached.is_empty(), "{reached:?}");

    // A link is no attack.
    browser.open(&https(&proxy, &sibling, "/")).await;
    browser.run(&format!("home.href = '{origin}/note'")).await;
    browser.click("#home").await;
    browser.shows("from nowhere.").await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_listed_origin_frames_a_preview_with_third_party_cookies_blocked() {
    let (stack, site) = (Stack::start(), Site::default());
    let app = stack.private(site.server());
    let outside = Site::default().server();
    let [listed, unlisted] =
        ["listed", "unlisted"].map(|name| format!("http://{name}.localhost:{}", outside.port()));
    let proxy = with_tls(stack.proxy())
        .env("EMBED_ORIGINS", &listed)
        .env("PREVIEW_WARNING_ENABLED", "true");
    let (browser, proxy) = tokio::join!(Browser::start(), proxy.start());
    let origin = https(&proxy, &app, "");
    let open_framed = async |parent: &str, target: &str| {
        browser.open(parent).await;
        let script = format!("return embed('iframe', '{origin}{target}')");
        browser.run(&script).await;
        browser.enter_frame().await;
        browser.click("button.action").await;
    };

    open_framed(&listed, &app.token_path()).await;
    use_site(&browser, &origin).await;
    let cookies = "for (const more of ['a=1', 'b=2; Partitioned']) \
        document.cookie = more + '; SameSite=None; Secure'; return document.cookie";
    assert_eq!(browser.run(cookies).await, "b=2", "they are blocked");

    open_framed(&unlisted, &app.token_path()).await;
    let is_blocked = "return location.protocol == 'chrome-error:'";
    eventually(async || browser.try_run(is_blocked).await == Some(json!(true))).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_warning_is_accepted_once_and_leads_to_the_token_url() {
    let stack = Stack::start();
    let app = stack.private(Site::default().server());
    let proxy = stack.proxy().env("PREVIEW_WARNING_ENABLED", "true");
    let (browser, proxy) = tokio::join!(Browser::start(), proxy.start());
    let url = proxy.url(&app, &format!("{}&x=%22a%20b%22", app.token_path()));

    browser.open(&url).await;
    let warning = browser.shows("You are about to open a preview").await;
    assert!(!warning.contains(&app.token));
    browser.click("button.action").await;
    browser.shows("Welcome").await;
    assert_eq!(browser.run("return location.href").await, url);
    use_site(&browser, &proxy.url(&app, "")).await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_page_of_1500_modules_loads_whole() {
    let stack = Stack::start();
    let app = stack.private(Site::default().server());
    let (browser, proxy) = tokio::join!(Browser::start(), with_tls(stack.proxy()).start());
    browser.open(&https(&proxy, &app, &app.token_path())).await;
    let protocol = "return performance.getEntriesByType('navigation')[0].nextHopProtocol";
    assert_eq!(browser.run(protocol).await, "h2");
    stack.delay(Call::Access, Duration::from_millis(20));
    stack.forget_calls();

    let started = Instant::now();
    let script = "await import('/modules'); return loaded";
    assert_eq!(browser.run(script).await, FILES);
    let checks = stack.count(Call::Access);
    println!("{checks} access calls in {:?}", started.elapsed());
    assert!(checks < FILES, "no check was shared");
}
