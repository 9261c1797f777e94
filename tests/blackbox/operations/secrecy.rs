//! No credential of any kind appears in any output, however much is logged and whatever fails.

use std::fs;

use boxgate_devstack::Principal;

use super::fixture::*;

const MARK: &str = "MARKED";

/// Sends credentials in every place that takes one, right and wrong.
async fn present_credentials(proxy: &Proxy, app: &Preview, session: &str) {
    let referer = format!("http://elsewhere/?boxlite-access-token={MARK}");
    for header in [
        (TOKEN_HEADER, app.token.as_str()),
        (TOKEN_HEADER, "blt_MARKED"),
        (BEARER_HEADER, "Bearer MARKED-bearer"),
        (BEARER_HEADER, "Bearer MARKED-wrong"),
        (BEARER_HEADER, MARK),
        ("authorization", "Bearer MARKED-bearer"),
        ("cookie", session),
        ("cookie", "__Host-boxlite-tunnel-session=MARKED; app=MARKED"),
        ("referer", &referer),
    ] {
        proxy.every_kind(app, &[header]).await;
    }
    for target in [&app.token_path(), "/?boxlite-access-token=MARKED%zz&a=MARKED"] {
        proxy.get(app, target).await;
        proxy.get(DOMAIN, target).await;
    }
    let mut raw = proxy.raw().await;
    let unreadable = open_head(app, &app.token_path()) + "MARKED \0: MARKED\r\n\r\n";
    raw.send(unreadable).await;
    raw.read_head().await;
}

#[tokio::test]
async fn marked_credentials_appear_nowhere() {
    let (stack, collector) = (Stack::start(), Collector::start());
    let app = stack.private(Server::echo());
    let dead_redis = ReservedPort::new();
    stack.add_bearer("MARKED-bearer", Principal::User(USER.into()));
    stack.platform.records().proxy_keys = vec!["MARKED-key".into()];
    stack.platform.records().runner_key = "MARKED-runner".into();
    let live = "cookieKeys: {signWith: k, keys: [{id: k, secret: MARKED}]}";
    let launch = Collector::aim(with_live_file(&stack, live), &collector.server)
        .env("LOG_LEVEL", "debug")
        .env("RUST_LOG", "trace")
        .env("PROXY_API_KEY", "MARKED-key")
        .env("TUNNEL_COOKIE_KEY", MARK)
        .env("OIDC_CLIENT_SECRET", MARK)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=MARKED")
        .env("REDIS_HOST", "127.0.0.1")
        .env("REDIS_PORT", dead_redis.number().to_string())
        .env("REDIS_PASSWORD", MARK);
    let proxy = launch.start().await;

    let jar = Jar::default();
    let (reply, urls) = sign_in(&stack, &proxy, &app, &jar).await;
    reply.assert_status(200);
    let session = jar.header(&app).unwrap();
    let mut secrets = vec![MARK.to_owned(), app.token.clone()];
    secrets.extend(jar.cookies(&app).into_values());
    secrets.extend(stack.platform.records().bearers.keys().cloned());
    for url in urls.iter().map(|url| url::Url::parse(url).unwrap()) {
        let values = url.query_pairs().map(|(_, value)| value.into_owned());
        secrets.extend(values.filter(|value| value.len() > 40));
    }

    present_credentials(&proxy, &app, &session).await;
    // Peers repeat credentials in their errors.
    let repeated = Answer::json(500, &serde_json::json!({ "error": MARK, "message": MARK }));
    for call in [Call::Dial, Call::Token, Call::Bearer, Call::Access] {
        stack.answer(call, repeated.clone());
        present_credentials(&proxy, &app, &session).await;
        sign_in(&stack, &proxy, &app, &Jar::default()).await;
        stack.restore(call);
    }
    roll_out(&proxy, "2", "apiKey: MARKED-refused").await;
    proxy.wait_for_output("previous key").await;
    fs::write(proxy.path("live.yaml"), "cookieKeys: MARKED").unwrap();
    proxy.wait_for_output("last good settings").await;

    let mut outputs = vec![status(&proxy).await.to_string()];
    outputs.push(proxy.admin("/metrics").await.text().into());
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_code().await, Some(0));
    assert!(collector.spans().len() > 100 && collector.logs().len() > 100);
    outputs.extend([proxy.stdout(), proxy.stderr()]);
    let bodies = collector.exports().into_iter().map(|export| export.body);
    outputs.extend(bodies.map(|body| String::from_utf8_lossy(&body).into_owned()));
    for secret in secrets {
        let leak = outputs.iter().find(|output| output.contains(&secret));
        assert_eq!(leak, None, "{secret}");
    }
}
