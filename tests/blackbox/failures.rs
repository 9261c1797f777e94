//! The failure table, and what the proxy makes of peers that answer nonsense.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_refused_request_never_dials_wakes_or_reports() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let [closed, destroyed, revoked, private] = [(); 4].map(|()| stack.private(Server::echo()));
    let closed_public = closed.sandbox.public(80, Server::echo());
    for app in [&closed, &destroyed, &revoked, &private] {
        app.sandbox.stop().await;
    }
    closed.sandbox.set_inbound(false);
    destroyed.sandbox.destroy();
    revoked.revoke();

    let key = format!("Bearer {API_KEY}");
    for (host, token, status, code) in [
        (&closed.host, &closed.token, 403, "FORBIDDEN"),
        (&closed_public.host, &closed.token, 403, "FORBIDDEN"),
        (&destroyed.host, &destroyed.token, 403, "FORBIDDEN"),
        (&revoked.host, &revoked.token, 404, DENIED),
        (&private.sandbox.host(22), &private.token, 404, DENIED),
    ] {
        let token = (TOKEN_HEADER, token.as_str());
        for headers in [&[][..], &[token], &[token, token], &[(BEARER_HEADER, &key)]] {
            proxy.every_kind(host, headers).await.assert_refused(status, code);
        }
    }
    proxy.every_kind(&private, &[]).await.assert_refused(401, DENIED);

    for call in [Call::ByBox, Call::Dial, Call::EnsureReady, Call::Activity, Call::Bearer] {
        assert_eq!(stack.count(call), 0, "{call:?}");
    }
}

#[tokio::test]
async fn an_error_describes_the_request_without_its_query() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let target = "/a%20%22b%22?boxlite-access-token=blt_marked";

    let reply = proxy.request("PUT", &app, target).await;
    let body = reply.assert_error(401, DENIED).json();
    assert!(reply.header("content-type").unwrap().starts_with("application/json"));
    assert_eq!((&body["path"], &body["method"]), (&json!("/a \"b\""), &json!("PUT")));
    assert!(body["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(!body["message"].as_str().unwrap().is_empty());
    assert!(!reply.text().contains("blt_marked"));
}

#[tokio::test]
async fn anything_but_a_grant_for_this_box_and_port_is_a_502() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    let grant = |field: &str, value: Value| {
        let mut grant = json!({
            "id": "t", "boxId": app.sandbox.id, "port": 3000, "isPublic": true, "authGeneration": 1,
        });
        grant[field] = value;
        Answer::json(200, &grant)
    };
    for answer in [
        grant("id", json!("")),
        grant("id", Value::Null),
        grant("boxId", json!(app.sandbox.id.to_lowercase())),
        grant("port", json!(3001)),
        grant("port", json!(3000 + 65536)),
        grant("isPublic", json!("true")),
        grant("authGeneration", json!(0)),
        grant("authGeneration", json!(-1)),
        grant("padding", json!("x".repeat(4096))),
        Answer::text(200, ""),
        Answer::text(200, "null"),
        Answer::text(200, "<html>"),
        Answer::text(204, ""),
        Answer::text(302, ""),
        Answer::error(400),
        Answer::error(429),
        Answer::error(500),
        Answer::error(503),
        Answer::HangUp,
    ] {
        println!("{answer:?}");
        stack.answer(Call::Access, answer);
        proxy.every_kind(&app, &[]).await.assert_refused(502, DENIED);
    }
    stack.api.down().await;
    proxy.every_kind(&app, &[]).await.assert_refused(502, DENIED);
    assert_eq!(stack.count(Call::Dial), 0);

    stack.api.up();
    stack.answer(Call::Access, grant("aNewField", json!({})));
    proxy.every_kind(&app, &[]).await.assert_admitted();
}

#[tokio::test]
async fn the_inbound_answer_tells_403_from_404() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for (answer, status, code, connect_status) in [
        (Answer::text(200, " \"enabled\"\n"), 404, DENIED, 404),
        (Answer::text(200, "\"disabled\""), 403, "FORBIDDEN", 403),
        (Answer::text(200, "nonsense"), 403, "FORBIDDEN", 403),
        (Answer::error(400), 403, "FORBIDDEN", 403),
        (Answer::error(408), 400, "BAD_REQUEST", 502),
        (Answer::error(429), 400, "BAD_REQUEST", 502),
        (Answer::error(500), 400, "BAD_REQUEST", 502),
        (Answer::HangUp, 400, "BAD_REQUEST", 502),
    ] {
        stack.answer(Call::Inbound, answer.clone());
        let replies = proxy.every_kind(stack.add_box().host(3000), &[]).await;
        assert_eq!(replies.statuses(), [status, status, connect_status], "{answer:?}");
        replies.http.assert_error(status, code);
    }
}

#[tokio::test]
async fn lookups_get_three_attempts_when_another_could_help() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    for (call, port, status) in
        [(Call::Inbound, 1, 404), (Call::Bearer, 3000, 200), (Call::ByBox, 3000, 200)]
    {
        let visit = || {
            let host = stack.private(Server::echo()).sandbox.host(port);
            stack.forget_calls();
            proxy.get(host, "/").header(BEARER_HEADER, format!("Bearer {API_KEY}"))
        };
        stack.answer_once(call, Answer::text(503, "<html>"));
        stack.answer_once(call, Answer::error(504));
        assert_eq!(visit().await.status, status, "{call:?}");

        for (answer, attempts) in [(Answer::error(502), 3), (Answer::error(500), 1)] {
            stack.answer(call, answer);
            assert_ne!(visit().await.status, status, "{call:?}");
            assert_eq!(stack.count(call), attempts, "{call:?}");
        }
        stack.restore(call);
    }
}

#[tokio::test]
async fn a_refusal_of_our_own_key_is_a_502_and_a_loud_log_line() {
    for call in [Call::Access, Call::Inbound, Call::ByBox, Call::EnsureReady] {
        let stack = Stack::start();
        let app = stack.public(Server::echo());
        app.sandbox.stop().await;
        stack.answer(call, Answer::error(401));
        let proxy = stack.proxy().start().await;
        let host = app.sandbox.host(if call == Call::Inbound { 1 } else { 3000 });
        assert_eq!(proxy.every_kind(host, &[]).await.statuses(), [502; 3], "{call:?}");
        eventually(async || proxy.logs().iter().any(|line| line["level"] == "ERROR")).await;
        assert!(!proxy.stderr().contains(PROXY_KEY));
    }
}

#[tokio::test]
async fn a_runner_that_cannot_be_found_is_a_502() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let (url, closed) = (stack.runner.url(), ReservedPort::new());
    let key = stack.platform.records().runner_key.clone();
    let runner =
        |url: &str, key: &str| Answer::json(200, &json!({ "proxyUrl": url, "apiKey": key }));
    for answer in [
        Answer::json(200, &json!({ "apiUrl": url, "apiKey": key })),
        runner("", &key),
        runner("not a url", &key),
        runner(&url.replace("http", "ftp"), &key),
        runner(&url.replace("http", "https"), &key),
        runner(&format!("http://127.0.0.1:{}", closed.number()), &key),
        runner(&url, "wrong"),
        runner(&url, &format!("{key}\r\nX-Injected: 1")),
        Answer::text(200, "[]"),
        Answer::HangUp,
    ] {
        println!("{answer:?}");
        stack.answer(Call::ByBox, answer);
        proxy
            .every_kind(stack.public(Server::echo()), &[])
            .await
            .assert_refused(502, "BAD_GATEWAY");
    }
    stack.answer(Call::ByBox, Answer::error(404));
    proxy.every_kind(stack.public(Server::echo()), &[]).await.assert_refused(404, "NOT_FOUND");
    stack.answer(Call::ByBox, runner(&format!("{url}/ignored/path"), &key));
    proxy.every_kind(stack.public(Server::echo()), &[]).await.assert_admitted();
}

#[tokio::test]
async fn every_runner_answer_but_a_tunnel_or_a_stopped_box_is_a_502() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let refusal = |status: u16, body: &str| {
        format!("HTTP/1.1 {status} No\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    for answer in [
        String::new(),
        "SSH-2.0-OpenSSH\r\n\r\n".into(),
        "HTTP/1.1 200 Connection Estab".into(),
        "HTTP/1.1 409 No\r\nContent-Length: 99\r\n\r\n{".into(),
        refusal(409, r#"{"error":"box_not_running"}"#),
        refusal(409, "box_not_running"),
        refusal(302, ""),
        refusal(500, &json!({ "error": Answer::INTERNAL_TEXT }).to_string()),
        refusal(502, &"x".repeat(10_000)),
    ] {
        println!("{answer:.80}");
        let runner = Server::canned(answer);
        stack.platform.records().runner_url = runner.url();
        proxy
            .every_kind(stack.public(Server::echo()), &[])
            .await
            .assert_refused(502, "BAD_GATEWAY");
    }
    assert_eq!(stack.count(Call::EnsureReady), 0);
}

#[tokio::test]
async fn a_running_box_that_does_not_serve_is_a_502_and_no_wake() {
    let stack = Stack::start();
    let proxy = stack.proxy().start().await;
    let app = stack.public(Server::echo());
    app.guest.down().await;
    proxy.every_kind(&app, &[]).await.assert_refused(502, "BAD_GATEWAY");
    for answer in ["", "+OK not HTTP\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Le"] {
        proxy.get(stack.public(Server::canned(answer)), "/").await.assert_error(502, "BAD_GATEWAY");
    }
    assert_eq!(stack.count(Call::EnsureReady), 0);
}
