//! The session cookie: issue, scope, expiry, renewal and the origin rule.

use std::time::{Duration, Instant};

use cookie::SameSite;

use crate::support::*;

/// Signs in through the IdP, and returns the `Cookie` header of the user's session.
async fn user_session(stack: &Stack, proxy: &Proxy, app: &Preview) -> String {
    let jar = Jar::default();
    let go = |url: &str| proxy.visit(url).navigation().jar(&jar);
    let login = go(&format!("{}/", app.origin())).await;
    let authorize = go(login.location()).await;
    let handoff = go(&stack.approve(authorize.location(), USER).await).await;
    let done = go(handoff.location()).await;
    done.cookie(SESSION_COOKIE).unwrap().stripped().to_string()
}

#[tokio::test]
async fn a_token_earns_a_host_only_cookie_once() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().env("COOKIE_DOMAIN", DOMAIN).start().await;

    let replies = proxy.every_kind(&app, &[(TOKEN_HEADER, &app.token)]).await;
    assert_eq!(replies.connect.header("set-cookie"), None);
    assert!(replies.upgrade.cookie(SESSION_COOKIE).is_some());
    let cookie = replies.http.cookie(SESSION_COOKIE).unwrap();
    assert_eq!((cookie.secure(), cookie.http_only()), (Some(true), Some(true)));
    assert_eq!((cookie.path(), cookie.domain()), (Some("/"), None));
    assert_eq!(cookie.same_site(), Some(SameSite::Lax));
    assert_eq!(cookie.max_age().unwrap().whole_seconds(), 3600);
    assert!(!cookie.value().contains(&app.token));

    let session = cookie.stripped().to_string();
    for request in [
        proxy.get(&app, "/").header("cookie", &session),
        proxy.get(&app, &app.token_path()).header("cookie", &session),
        proxy.get(&app, "/").header(BEARER_HEADER, format!("Bearer {API_KEY}")),
        proxy.get(&app, "/").header("authorization", format!("Bearer {API_KEY}")),
    ] {
        assert_eq!(request.await.assert_status(200).header("set-cookie"), None);
    }
}

#[tokio::test]
async fn a_session_is_renewed_in_its_last_quarter_and_then_expires() {
    const LIFETIME: u64 = 12;
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().env("SESSION_LIFETIME_SEC", LIFETIME.to_string()).start().await;
    let visit = |session: &str| proxy.get(&app, "/").header("cookie", session);
    let before_issue = Instant::now();
    let first = proxy.session(&app).await;
    // A session's times are whole seconds.
    let lasted = |seconds: u64| before_issue.elapsed() >= Duration::from_secs(seconds - 1);

    let mut renewed = None;
    eventually(async || {
        renewed = visit(&first).await.assert_status(200).cookie(SESSION_COOKIE);
        renewed.is_some()
    })
    .await;
    assert!(lasted(LIFETIME * 3 / 4));
    let connected = proxy.connect(&app).header("cookie", &first).await;
    assert_eq!(connected.header("set-cookie"), None);

    eventually(async || visit(&first).await.status == 401).await;
    assert!(lasted(LIFETIME));
    visit(&renewed.unwrap().stripped().to_string()).await.assert_status(200);
    let reloaded = proxy.get(&app, &app.token_path()).header("cookie", &first).await;
    assert!(reloaded.cookie(SESSION_COOKIE).is_some());
}

#[tokio::test]
async fn a_changed_session_is_no_session() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let session = proxy.session(&app).await;
    let mut connection = proxy.connection().await;
    for at in SESSION_COOKIE.len() + 1..session.len() {
        let mut changed = session.clone().into_bytes();
        changed[at] = if changed[at] == b'A' { b'B' } else { b'A' };
        for cookie in [&changed[..], &session.as_bytes()[..at]] {
            let reply = connection.send(proxy.get(&app, "/").header("cookie", cookie)).await;
            assert_eq!(reply.status, 401, "at {at}");
        }
    }
}

#[tokio::test]
async fn a_session_ends_with_its_generation() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    for kind in ["token", "user"] {
        let app = app.sandbox.private(3000, Server::echo());
        let session = match kind {
            "token" => proxy.session(&app).await,
            _ => user_session(&stack, &proxy, &app).await,
        };
        let cookie = [("cookie", session.as_str())];
        proxy.every_kind(&app, &cookie).await.assert_admitted();

        app.revoke();
        proxy.every_kind(&app, &cookie).await.assert_refused(404, DENIED);

        let recreated = app.sandbox.private(3000, Server::echo());
        proxy.every_kind(&app, &cookie).await.assert_refused(401, DENIED);
        let replaced = proxy.get(&app, &recreated.token_path()).headers(&cookie).await;
        assert!(replaced.cookie(SESSION_COOKIE).is_some(), "{kind}");
    }
}

#[tokio::test]
async fn a_removed_members_cookie_counts_as_none() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let (session, key) = (user_session(&stack, &proxy, &app).await, format!("Bearer {API_KEY}"));
    let cookie = ("cookie", session.as_str());

    app.sandbox.remove_member(USER);
    proxy.every_kind(&app, &[cookie]).await.assert_refused(401, DENIED);
    proxy.get(&app, "/").navigation().headers(&[cookie]).await.assert_status(302);
    proxy.every_kind(&app, &[cookie, (TOKEN_HEADER, &app.token)]).await.assert_admitted();
    proxy.every_kind(&app, &[cookie, ("authorization", &key)]).await.assert_admitted();

    app.sandbox.public(3000, Server::echo());
    proxy.every_kind(&app, &[cookie]).await.assert_admitted();
}

#[tokio::test]
async fn replicas_share_sessions_exactly_when_they_share_a_key() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    stack.platform.records().proxy_keys.push("second-key".into());
    let (cookie_key, api_key) = (("TUNNEL_COOKIE_KEY", "one"), ("PROXY_API_KEY", "second-key"));
    let replica = |settings: &[(&str, &str)]| {
        settings.iter().fold(stack.proxy(), |launch, (name, value)| launch.env(name, value)).start()
    };
    for (issuer, reader, status) in [
        (&[][..], &[][..], 200),
        (&[cookie_key], &[cookie_key, api_key], 200),
        (&[], &[api_key], 401),
        (&[], &[cookie_key], 401),
        (&[cookie_key], &[("TUNNEL_COOKIE_KEY", "two")], 401),
    ] {
        let session = replica(issuer).await.session(&app).await;
        let reply = replica(reader).await.get(&app, "/").header("cookie", session).await;
        assert_eq!(reply.status, status, "from {issuer:?} to {reader:?}");
    }
}

#[tokio::test]
async fn a_cookie_works_only_from_its_own_origin_or_in_a_top_level_navigation() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let session = proxy.session(&app).await;
    let own = app.origin();
    let sibling = format!("http://{}", app.sandbox.host(3001));
    let (https, with_port) = (own.replace("http:", "https:"), format!("{own}:80"));

    // The method, then Origin, Sec-Fetch-Site, -Mode and -Dest; empty means absent.
    for (method, values, status) in [
        ("POST", ["", "", "", ""], 200),
        ("POST", [&own, "", "", ""], 200),
        ("POST", ["", "same-origin", "cors", "empty"], 200),
        ("GET", ["", "none", "no-cors", "image"], 200),
        ("GET", ["", "cross-site", "navigate", "document"], 200),
        ("HEAD", ["", "same-site", "navigate", "document"], 200),
        ("POST", ["null", "same-origin", "navigate", "document"], 200),
        ("POST", ["", "cross-site", "navigate", "document"], 403),
        ("GET", ["", "same-site", "navigate", "iframe"], 403),
        ("GET", ["", "same-site", "no-cors", "script"], 403),
        ("GET", ["", "", "cors", ""], 403),
        ("GET", ["", "", "", "document"], 403),
        ("GET", [&sibling, "same-site", "navigate", "document"], 403),
        ("POST", [&sibling, "same-origin", "", ""], 403),
        ("POST", [&https, "", "", ""], 403),
        ("POST", [&with_port, "", "", ""], 403),
        ("POST", ["null", "", "", ""], 403),
        ("POST", ["null", "none", "", ""], 403),
        ("POST", ["null", "same-site", "navigate", "document"], 403),
    ] {
        let names = ["origin", "sec-fetch-site", "sec-fetch-mode", "sec-fetch-dest"];
        let lines: Vec<_> =
            names.into_iter().zip(values).filter(|line| !line.1.is_empty()).collect();
        let request =
            || proxy.request(method, &app, "/").headers(&lines).header("cookie", &session);
        assert_eq!(request().await.status, status, "{method} {lines:?}");
        // A token is explicit, so no other site can have made the browser send it.
        request().header(TOKEN_HEADER, &app.token).await.assert_status(200);
    }

    let with_cookie = || proxy.get(&app, "/").header("cookie", &session);
    with_cookie().header("sec-fetch-user", "?1").await.assert_error(403, DENIED);
    with_cookie().upgrade().header("origin", &sibling).await.assert_error(403, DENIED);
    assert_echoes(&mut with_cookie().header("origin", &own).websocket().await).await;
}

#[tokio::test]
async fn a_same_origin_form_reaches_the_guest_with_its_true_origin() {
    let stack = Stack::start();
    let (private, public) = (stack.private(Server::echo()), stack.public(Server::echo()));
    let proxy = stack.proxy().env("PROXY_PROTOCOL", "https").start().await;
    for app in [&private, &public] {
        let own = format!("https://{}", app.host);
        for (site, origin) in [("same-origin", own.as_str()), ("cross-site", "null")] {
            let headers = [("origin", "null"), ("sec-fetch-site", site)];
            proxy.post(app, &app.token_path()).headers(&headers).await.assert_status(200);
            assert_eq!(app.guest.last().header("origin"), Some(origin));
        }
    }
}
