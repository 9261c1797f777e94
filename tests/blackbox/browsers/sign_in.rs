//! The four steps of a sign-in, and every way in which one is refused.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cookie::SameSite;
use futures_util::future::join_all;
use ring::{hkdf, hmac};
use serde_json::json;

use super::parameter;
use super::tab::{Step, Tab};
use crate::support::*;

async fn private_preview() -> (Stack, Preview, Proxy) {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    (stack, app, proxy)
}

#[track_caller]
fn assert_sets_login_cookie(reply: &Reply, prefix: &str) {
    let cookie = cookie::Cookie::parse(reply.header("set-cookie").unwrap()).unwrap();
    assert!(cookie.name().starts_with(prefix), "{cookie}");
    assert_eq!(
        (cookie.secure(), cookie.http_only(), cookie.same_site()),
        (Some(true), Some(true), Some(SameSite::Lax))
    );
    assert_eq!((cookie.path(), cookie.domain()), (Some("/"), None));
    assert_eq!(cookie.max_age().unwrap().whole_seconds(), 300);
}

#[tokio::test]
async fn each_step_may_land_on_another_replica() {
    let (stack, app, first) = private_preview().await;
    let others = join_all([(); 4].map(|()| stack.proxy().start())).await;
    let wanted = format!("{}//a%2Fb/../c?x=%20&y", app.origin());
    let mut tab = Tab::new(&stack, &first, &app).beside(wanted.clone());

    let begun = tab.advance().await;
    assert_sets_login_cookie(&begun, "__Host-boxlite-login");
    assert!((tab.url).starts_with(&format!("http://{DOMAIN}/login?state=")));
    let state = parameter(&tab.url, "state");

    let sent_on = tab.via(&others[0]).advance().await;
    assert_sets_login_cookie(&sent_on, "__Host-boxlite-oidc");
    for (name, value) in [
        ("response_type", "code"),
        ("client_id", "boxgate-dev"),
        ("redirect_uri", &format!("http://{DOMAIN}/callback")),
        ("scope", "openid profile"),
        ("state", &state),
        ("audience", "boxlite"),
        ("code_challenge_method", "S256"),
    ] {
        assert_eq!(parameter(&tab.url, name), value);
    }

    tab.until(Step::Callback).await;
    let called_back = tab.via(&others[1]).advance().await;
    let finish = "/__boxlite/auth/callback?boxlite-login-ticket=";
    assert!(tab.url.starts_with(&(app.origin() + finish)));
    assert!(tab.jar.cookies(DOMAIN).is_empty());

    let finished = tab.via(&others[2]).advance().await;
    assert_eq!(tab.url, wanted);
    assert!(tab.jar.cookies(&app).keys().eq([SESSION_COOKIE]));
    for reply in [begun, sent_on, called_back, finished] {
        assert!(reply.header("cache-control").unwrap().contains("no-store"));
        assert_eq!(reply.header("referrer-policy"), Some("no-referrer"));
    }
    assert_eq!(stack.count(Call::Dial) + stack.count(Call::Activity), 0);

    tab.via(&others[3]).signs_in().await;
    assert_eq!(app.guest.last().target, "//a%2Fb/../c?x=%20&y");
    let check = stack.calls(Call::Access).pop().unwrap();
    assert_eq!(check.json(), json!({ "userId": USER }));
}

#[tokio::test]
async fn neither_token_is_left_with_the_handoff() {
    let (stack, app, proxy) = private_preview().await;
    Tab::new(&stack, &proxy, &app).signs_in().await;

    let vouching = &stack.calls(Call::Session)[0];
    assert_eq!(vouching.header("x-forwarded-for"), Some("127.0.0.1"));
    let access_token = &vouching.header("authorization").unwrap()["Bearer ".len()..];
    let stored = stack.calls(Call::Handoff)[0].json();
    let stored = URL_SAFE_NO_PAD.decode(stored["grant"].as_str().unwrap());
    let stored = String::from_utf8_lossy(&stored.unwrap()).into_owned();
    assert!(stored.contains(USER), "it can be read: {stored}");
    assert!(!stored.contains(access_token) && !stored.contains(&app.token));
}

#[tokio::test]
async fn only_a_navigation_without_a_credential_is_sent_to_sign_in() {
    let (_stack, app, proxy) = private_preview().await;
    let html = ("accept", "text/html");
    for (method, headers, status) in [
        ("GET", &[html][..], 302),
        ("HEAD", &[html], 302),
        ("GET", &[("sec-fetch-mode", "navigate")], 302),
        ("GET", &[html, ("cookie", "__Host-boxlite-tunnel-session=x")], 302),
        ("GET", &[("accept", "*/*")], 401),
        ("GET", &[html, ("sec-fetch-mode", "cors")], 401),
        ("POST", &[html, ("sec-fetch-mode", "navigate")], 401),
        ("GET", &[html, (TOKEN_HEADER, "wrong")], 401),
        ("GET", &[html, (BEARER_HEADER, "Bearer wrong")], 401),
    ] {
        let reply = proxy.request(method, &app, "/").headers(headers).await;
        assert_eq!(reply.status, status, "{method} with {headers:?}");
    }
}

#[tokio::test]
async fn parallel_tabs_all_finish_on_their_own_urls() {
    let (stack, app, proxy) = private_preview().await;
    let url = |number| format!("{}/tab/{number}", app.origin());
    for opens_at_once in [true, false] {
        let browser = Tab::new(&stack, &proxy, &app);
        let mut tabs: Vec<_> = (0..20).map(|number| browser.beside(url(number))).collect();
        if opens_at_once {
            join_all(tabs.iter_mut().map(|tab| tab.until(Step::Approve))).await;
        }
        for tab in &mut tabs {
            tab.until(Step::Approve).await;
        }
        for (number, tab) in tabs.iter_mut().enumerate() {
            tab.signs_in().await;
            assert_eq!(tab.url, url(number));
        }
    }
}

#[tokio::test]
async fn abandoned_sign_ins_leave_few_cookies_and_hinder_no_other() {
    let (stack, app, proxy) = private_preview().await;
    let mut tab = Tab::new(&stack, &proxy, &app);
    for _ in 0..60 {
        tab.clone().until(Step::Approve).await;
    }
    for host in [DOMAIN, &app.host] {
        assert!(tab.jar.cookies(host).len() < 10, "{host}");
    }
    tab.signs_in().await;
    assert_eq!(app.guest.last().header("cookie"), None);
}

#[tokio::test]
async fn a_url_too_long_to_carry_loses_its_query_and_still_signs_in() {
    let (stack, app, proxy) = private_preview().await;
    let browser = Tab::new(&stack, &proxy, &app);
    let url = |length| format!("{}/page?{}", app.origin(), "q".repeat(length));
    let (mut fits, mut too_long) = (browser.beside(url(4990)), browser.beside(url(20_000)));
    too_long.until(Step::Approve).await;
    fits.signs_in().await;
    too_long.signs_in().await;
    assert_eq!(fits.url, url(4990));
    assert_eq!(too_long.url, format!("{}/page", app.origin()));
}

/// The same state as a replica would have signed it `age` ago. Its validity is its last field.
fn aged(state: &str, age: Duration) -> String {
    let validity = |issued: SystemTime| {
        let issued = issued.duration_since(UNIX_EPOCH).unwrap().as_millis();
        postcard::to_stdvec(&(issued, issued + 300_000)).unwrap()
    };
    let validity = validity(SystemTime::now() - age);
    let mut bytes = URL_SAFE_NO_PAD.decode(state).unwrap();
    bytes.truncate(bytes.len() - 32 - validity.len());
    bytes.extend(validity);
    let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"boxgate").extract(PROXY_KEY.as_bytes());
    let key = root.expand(&[b"login state"], hmac::HMAC_SHA256).unwrap();
    let tag = hmac::sign(&key.into(), &bytes);
    URL_SAFE_NO_PAD.encode([&bytes, tag.as_ref()].concat())
}

#[tokio::test]
async fn forged_and_expired_state_is_refused_at_both_steps() {
    let (stack, app, proxy) = private_preview().await;
    let session = proxy.session(&app).await;
    let mut tab = Tab::new(&stack, &proxy, &app);
    for step in [Step::Login, Step::Callback] {
        let state = parameter(&tab.until(step).await.url, "state");
        let with = |other: &str| tab.beside(tab.url.replace(&state, other));
        let mut changed = URL_SAFE_NO_PAD.decode(&state).unwrap();
        changed[30] ^= 1;
        for forged in [
            "",
            "%00%ff",
            &state[..state.len() - 4],
            &URL_SAFE_NO_PAD.encode(changed),
            session.split_once('=').unwrap().1,
        ] {
            assert_eq!(with(forged).is_refused(400).await, None);
        }
        let expired = with(&aged(&state, Duration::from_secs(301)));
        assert_eq!(expired.is_refused(400).await, Some(app.origin() + "/"));
        assert_eq!(stack.count(Call::Token), 0);
        let old = with(&aged(&state, Duration::from_secs(200)));
        old.load().await.assert_status(302);
    }
}

#[tokio::test]
async fn state_minted_for_a_foreign_base_host_sends_no_ticket_there() {
    let (stack, app, proxy) = private_preview().await;
    let foreign = app.host.replace(DOMAIN, "evil.example");
    let minted = proxy.get(&foreign, "/").navigation().await;
    let state = parameter(minted.location(), "state");
    let victim = Tab::new(&stack, &proxy, &app);
    for route in ["login?", "callback?code=c&"] {
        let lured = victim.beside(format!("http://{DOMAIN}/{route}state={state}"));
        assert_eq!(lured.is_refused(400).await, None);
    }
}

#[tokio::test]
async fn a_callback_needs_a_good_code_and_the_browser_that_began() {
    let (stack, app, proxy) = private_preview().await;
    let mut tab = Tab::new(&stack, &proxy, &app);
    let callback = tab.until(Step::Callback).await.url.clone();
    let code = parameter(&callback, "code");
    let mut stranger = Tab::new(&stack, &proxy, &app);
    stranger.until(Step::Callback).await;
    let strangers_code = parameter(&stranger.url, "code");

    for (refused, status) in [
        (tab.beside(callback.replace("code=", "other=")), 400),
        (tab.beside(format!("{callback}&error=access_denied")), 400),
        (tab.beside(callback.replace(&code, "wrong")), 401),
        (tab.beside(callback.replace(&code, &strangers_code)), 401),
        (stranger.beside(callback.clone()), 401),
    ] {
        assert_eq!(refused.is_refused(status).await, Some(app.origin() + "/"));
    }
    let program = proxy.visit(&callback).await;
    assert_eq!(
        program.assert_status(401).header("content-type"),
        Some("text/plain; charset=utf-8")
    );
    assert_eq!(stack.count(Call::Handoff), 0);

    let cookies = tab.jar.header(DOMAIN).unwrap();
    tab.signs_in().await;
    tab.beside(callback.clone()).is_refused(401).await;
    let replayed = proxy.visit(&callback).header("cookie", cookies).await;
    replayed.assert_status(401);
}

#[tokio::test]
async fn a_callback_needs_the_apis_word_for_the_same_tunnel() {
    let (stack, app, proxy) = private_preview().await;
    let at_callback = async |user| {
        let mut tab = Tab::new(&stack, &proxy, &app);
        tab.user = user;
        tab.until(Step::Callback).await;
        tab
    };
    at_callback("stranger").await.is_refused(403).await;
    for (call, answer, status) in [
        (Call::Session, Answer::error(401), 403),
        (Call::Session, Answer::error(500), 403),
        (Call::Session, Answer::text(200, "{}"), 403),
        (Call::Handoff, Answer::error(500), 502),
        (Call::Handoff, Answer::text(200, "nonsense"), 502),
    ] {
        stack.answer_once(call, answer);
        at_callback(USER).await.is_refused(status).await;
    }
    let outdated = at_callback(USER).await;
    app.sandbox.private(app.port, Server::echo());
    outdated.is_refused(403).await;
}

#[tokio::test]
async fn a_ticket_is_good_once_in_its_own_browser_on_its_own_host() {
    let (stack, app, proxy) = private_preview().await;
    let other_port = app.sandbox.private(4000, Server::echo());
    let at_finish = async || {
        let mut tab = Tab::new(&stack, &proxy, &app);
        tab.until(Step::Finish).await;
        tab
    };

    let mut tab = at_finish().await;
    let ticket = parameter(&tab.url, "boxlite-login-ticket");
    for forged in ["", "unknown", &"x".repeat(65)] {
        let forged = tab.beside(tab.url.replace(&ticket, forged));
        assert_eq!(forged.is_refused(401).await.as_deref(), Some("/"));
    }
    let (used, nonce) = (tab.url.clone(), tab.jar.header(&app).unwrap());
    tab.signs_in().await;
    let again = proxy.visit(&used).header("cookie", nonce).await;
    again.assert_status(401);

    let stolen = at_finish().await.url;
    at_finish().await.beside(stolen).is_refused(401).await;

    let tab = at_finish().await;
    let nonce = tab.jar.header(&app).unwrap();
    let moved = proxy.visit(&tab.url.replace(&app.host, &other_port.host));
    moved.header("cookie", nonce).await.assert_status(401);

    let tab = at_finish().await;
    let name = tab.jar.cookies(&app).into_keys().next().unwrap();
    let guessed = format!("{name}={}", "A".repeat(43));
    let guess = proxy.visit(&tab.url).header("cookie", guessed).await;
    guess.assert_status(401);

    for answer in
        [Answer::error(403), Answer::error(500), Answer::json(200, &json!({ "grant": "unsigned" }))]
    {
        let tab = at_finish().await;
        stack.answer_once(Call::Handoff, answer);
        tab.is_refused(401).await;
    }
}

#[tokio::test]
async fn access_is_checked_again_before_the_session_is_issued() {
    let (stack, app, proxy) = private_preview().await;
    let changes: [&dyn Fn(); 3] = [
        &|| stack.answer_once(Call::Access, Answer::error(500)),
        &|| drop(app.sandbox.private(app.port, Server::echo())),
        &|| app.sandbox.remove_member(USER),
    ];
    for change in changes {
        let mut tab = Tab::new(&stack, &proxy, &app);
        tab.until(Step::Finish).await;
        change();
        assert_eq!(tab.is_refused(403).await, Some(app.origin() + "/"));
    }
}
