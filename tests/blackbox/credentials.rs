//! The four sources of a credential, and their order.

use boxgate_devstack::Principal;
use serde_json::json;

use crate::support::*;

fn bearer(value: &str) -> String {
    format!("Bearer {value}")
}

#[tokio::test]
async fn the_first_source_present_decides() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    stack.add_bearer("outsider", Principal::ApiKey("outsider".into()));
    let proxy = stack.proxy().start().await;
    let (session, long) = (proxy.session(&app).await, "t".repeat(257));
    let (key, jwt, forged) =
        (bearer(API_KEY), bearer(USER_TOKEN), format!("{SESSION_COOKIE}=forged"));
    let (lower_case, service_key) = (key.to_lowercase(), bearer(PROXY_KEY));

    let (token, bad_token) = ((TOKEN_HEADER, app.token.as_str()), (TOKEN_HEADER, "blt_wrong"));
    let (platform, bad_platform) = ((BEARER_HEADER, key.as_str()), (BEARER_HEADER, "Bearer wrong"));
    let (cookie, bad_cookie) = (("cookie", session.as_str()), ("cookie", forged.as_str()));
    let (fallback, bad_fallback) =
        (("authorization", key.as_str()), ("authorization", "Bearer wrong"));

    for admitted in [
        &[platform][..],
        &[(BEARER_HEADER, &jwt)],
        &[platform, bad_cookie, bad_fallback],
        &[token],
        &[token, bad_cookie, bad_fallback],
        &[cookie],
        &[cookie, bad_fallback],
        &[fallback],
        &[bad_cookie, fallback],
    ] {
        proxy.every_kind(&app, admitted).await.assert_admitted();
    }

    let reached = app.guest.seen().len();
    for (refused, status) in [
        (&[][..], 401),
        (&[bad_token], 401),
        (&[bad_token, cookie, fallback], 401),
        (&[bad_token, platform], 401),
        (&[bad_platform], 401),
        (&[bad_platform, cookie, fallback], 401),
        (&[(BEARER_HEADER, "Bearer outsider")], 401),
        (&[(BEARER_HEADER, &service_key)], 401),
        (&[(BEARER_HEADER, &lower_case)], 401),
        (&[(BEARER_HEADER, API_KEY)], 401),
        (&[(BEARER_HEADER, ""), cookie], 401),
        (&[(BEARER_HEADER, "Bearer é")], 401),
        (&[(TOKEN_HEADER, "\"}\\é")], 401),
        (&[(TOKEN_HEADER, &long[1..])], 401),
        (&[bad_cookie], 401),
        (&[bad_fallback], 401),
        (&[("authorization", "Basic dXNlcjpwYXNz")], 401),
        (&[token, token], 400),
        (&[(TOKEN_HEADER, &long)], 400),
        (&[platform, platform], 400),
        (&[platform, token], 400),
    ] {
        proxy.every_kind(&app, refused).await.assert_refused(status, DENIED);
    }
    assert_eq!(app.guest.seen().len(), reached);
}

#[tokio::test]
async fn a_token_in_the_query_must_be_unambiguous_unless_the_tunnel_is_public() {
    let stack = Stack::start();
    let (private, public) = (stack.private(Server::echo()), stack.public(Server::echo()));
    let proxy = stack.proxy().start().await;
    let (name, token) = ("boxlite-access-token", &private.token);
    for (query, status) in [
        (format!("{name}={token}"), 200),
        (format!("a=1&{name}={token}&b=%zz"), 200),
        (format!("boxlite%2Daccess-token={}", token.replace('_', "%5F")), 200),
        (format!("{name}=blt_wrong"), 401),
        (format!("{name}="), 401),
        (format!("x{name}={token}"), 401),
        (format!("{name}={token}&{name}={token}"), 400),
        (format!("{name}=%zz"), 400),
        (format!("{name}={}", "t".repeat(257)), 400),
    ] {
        let target = format!("/?{query}");
        assert_eq!(proxy.get(&private, &target).await.status, status, "{query}");
        let reply = proxy.get(&public, &target).await;
        assert!(
            reply.status == 200 && reply.cookie(SESSION_COOKIE).is_none(),
            "{query}: {reply:?}"
        );
    }
    let both = proxy.get(&private, &private.token_path()).header(TOKEN_HEADER, token);
    both.await.assert_error(400, DENIED);
}

#[tokio::test]
async fn a_public_tunnel_checks_no_credential() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    let forged = format!("{SESSION_COOKIE}=forged");
    for headers in [
        &[(TOKEN_HEADER, "wrong")][..],
        &[(TOKEN_HEADER, "a"), (TOKEN_HEADER, "b")],
        &[(BEARER_HEADER, "Bearer a"), (BEARER_HEADER, "nonsense"), (TOKEN_HEADER, "c")],
        &[(BEARER_HEADER, "Bearer wrong")],
        &[("cookie", &forged), ("origin", "http://other.test")],
        &[("authorization", "Bearer the-app-secret")],
    ] {
        proxy.every_kind(&app, headers).await.assert_admitted();
    }
    assert_eq!(stack.count(Call::Bearer), 0);
}

#[tokio::test]
async fn authorization_reaches_the_guest_unless_it_was_the_credential() {
    let stack = Stack::start();
    let (private, public) = (stack.private(Server::echo()), stack.public(Server::echo()));
    let proxy = stack.proxy().start().await;
    let (session, key) = (proxy.session(&private).await, bearer(API_KEY));
    for (app, credential, passed_on) in [
        (&public, None, true),
        (&private, Some((TOKEN_HEADER, &private.token)), true),
        (&private, Some(("cookie", &session)), true),
        (&private, Some((BEARER_HEADER, &key)), true),
        (&private, None, false),
    ] {
        let request = proxy.get(app, "/").headers(credential.as_slice());
        request.header("authorization", &key).await.assert_status(200);
        let expected = passed_on.then_some(key.as_str());
        assert_eq!(app.guest.last().header("authorization"), expected, "{credential:?}");
    }
}

#[tokio::test]
async fn one_access_call_decides_and_only_a_bearer_needs_a_second() {
    let stack = Stack::start();
    let (private, public) = (stack.private(Server::echo()), stack.public(Server::echo()));
    let proxy = stack.proxy().start().await;
    let (session, key) = (proxy.session(&private).await, bearer(API_KEY));
    for (app, credential, body, bearer_calls) in [
        (&public, None, json!({}), 0),
        (&private, Some((TOKEN_HEADER, &private.token)), json!({ "token": private.token }), 0),
        (&private, Some(("cookie", &session)), json!({}), 0),
        (&private, Some((BEARER_HEADER, &key)), json!({}), 1),
    ] {
        stack.forget_calls();
        let request = proxy.get(app, "/").header("x-forwarded-for", "203.0.113.9");
        request.headers(credential.as_slice()).await.assert_status(200);
        let counts = [Call::Access, Call::Inbound, Call::Bearer].map(|call| stack.count(call));
        assert_eq!(counts, [1, 0, bearer_calls], "{credential:?}");
        assert_eq!(stack.calls(Call::Access)[0].json(), body);
    }
    let check = &stack.calls(Call::Bearer)[0];
    assert_eq!(check.header("authorization"), Some(key.as_str()));
    assert_eq!(check.header("x-forwarded-for"), Some("127.0.0.1"));
}

#[tokio::test]
async fn a_credential_opens_only_its_own_tunnel() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let others = [app.sandbox.private(3001, Server::echo()), stack.private(Server::echo())];
    let proxy = stack.proxy().start().await;
    let session = proxy.session(&app).await;
    for other in &others {
        for credential in [(TOKEN_HEADER, app.token.as_str()), ("cookie", &session)] {
            proxy.every_kind(other, &[credential]).await.assert_refused(401, DENIED);
        }
    }
}

#[tokio::test]
async fn a_removed_member_is_refused_on_the_next_request() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    for (member, credential) in [(USER, bearer(USER_TOKEN)), (API_KEY, bearer(API_KEY))] {
        let headers = [(BEARER_HEADER, credential.as_str())];
        proxy.every_kind(&app, &headers).await.assert_admitted();
        app.sandbox.remove_member(member);
        proxy.every_kind(&app, &headers).await.assert_refused(401, DENIED);
    }
}
