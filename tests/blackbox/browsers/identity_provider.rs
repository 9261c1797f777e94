//! Finding the identity provider, and getting along with the ways in which providers differ.

use boxgate_devstack::Oidc;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::parameter;
use super::tab::{Step, Tab};
use crate::support::*;

fn discovery(issuer: &str, endpoints: &str) -> Answer {
    let document = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{endpoints}/authorize"),
        "token_endpoint": format!("{endpoints}/token"),
    });
    Answer::json(200, &document)
}

#[tokio::test]
async fn config_supplies_only_the_settings_that_are_unset() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().env("OIDC_AUDIENCE", "own").start().await;
    for _ in 0..3 {
        let mut tab = Tab::new(&stack, &proxy, &app);
        tab.until(Step::Approve).await;
        assert_eq!(parameter(&tab.url, "audience"), "own");
        assert_eq!(parameter(&tab.url, "client_id"), "boxgate-dev");
    }
    assert_eq!(stack.count(Call::Config), 1);
}

#[tokio::test]
async fn without_a_client_id_a_navigation_is_refused() {
    let stack = Stack::start();
    stack.platform.records().oidc = Oidc::default();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    proxy.get(&app, "/").navigation().await.assert_status(401);
}

#[tokio::test]
async fn sign_in_starts_to_work_when_config_does() {
    let stack = Stack::start();
    stack.answer(Call::Config, Answer::error(503));
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut tab = Tab::new(&stack, &proxy, &app);
    tab.load().await.assert_status(401);
    proxy.get(&app, &app.token_path()).await.assert_status(200);

    stack.restore(Call::Config);
    eventually(async || tab.load().await.status == 302).await;
    tab.signs_in().await;
}

#[tokio::test]
async fn discovery_is_retried_until_it_works_and_then_kept() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut tab = Tab::new(&stack, &proxy, &app);
    tab.until(Step::Login).await;
    for broken in [
        Answer::error(500),
        Answer::text(200, "<html>"),
        discovery("https://other.example", &stack.idp.url()),
    ] {
        stack.answer(Call::Discovery, broken);
        stack.forget_calls();
        eventually(async || {
            tab.is_refused(502).await;
            stack.count(Call::Discovery) > 0
        })
        .await;
    }
    proxy.get(&app, &app.token_path()).await.assert_status(200);

    stack.restore(Call::Discovery);
    eventually(async || tab.load().await.status == 302).await;
    stack.forget_calls();
    let mut tabs = [(); 5].map(|()| Tab::new(&stack, &proxy, &app));
    join_all(tabs.iter_mut().map(Tab::signs_in)).await;
    assert_eq!(stack.count(Call::Discovery) + stack.count(Call::Keys), 0);
}

#[tokio::test]
async fn an_issuer_matches_with_or_without_its_trailing_slash() {
    let stack = Stack::start();
    let (app, url) = (stack.private(Server::echo()), stack.idp.url());
    for (ours, theirs) in [("", "/"), ("/", ""), ("/", "/")] {
        stack.answer(Call::Discovery, discovery(&format!("{url}{theirs}"), &url));
        let proxy = stack.proxy().env("OIDC_DOMAIN", format!("{url}{ours}"));
        Tab::new(&stack, &proxy.start().await, &app).signs_in().await;
        let asked = stack.calls(Call::Discovery).pop().unwrap();
        assert_eq!(asked.target, "/.well-known/openid-configuration");
    }
}

#[tokio::test]
async fn browsers_use_the_public_domain_and_the_proxy_the_other() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let closed = ReservedPort::new();
    let public = format!("http://127.0.0.1:{}/realm", closed.number());
    stack.answer(Call::Discovery, discovery(&public, &public));
    let proxy = (stack.proxy())
        .env("OIDC_DOMAIN", stack.idp.url())
        .env("OIDC_PUBLIC_DOMAIN", format!("{public}/"));
    let proxy = proxy.start().await;

    let mut tab = Tab::new(&stack, &proxy, &app);
    tab.until(Step::Approve).await;
    assert!(tab.url.starts_with(&format!("{public}/authorize?")));
    tab.url = tab.url.replace(&public, &stack.idp.url());
    tab.signs_in().await;
}

#[tokio::test]
async fn only_the_access_token_of_an_answer_matters() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let answers: [Value; 3] = [
        json!({ "access_token": USER_TOKEN }),
        json!({ "access_token": USER_TOKEN, "token_type": "bearer", "expires_in": "3600" }),
        json!({ "access_token": USER_TOKEN, "token_type": "Bearer", "id_token": "not a JWT" }),
    ];
    for answer in answers {
        stack.answer_once(Call::Token, Answer::json(200, &answer));
        Tab::new(&stack, &proxy, &app).signs_in().await;
    }
    for broken in [Answer::error(500), Answer::text(200, "{}"), Answer::HangUp] {
        stack.answer(Call::Token, broken);
        let mut tab = Tab::new(&stack, &proxy, &app);
        tab.until(Step::Callback).await.is_refused(502).await;
    }
}

#[tokio::test]
async fn the_secret_goes_in_basic_authentication_and_then_in_the_form() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().env("OIDC_CLIENT_SECRET", "top-secret");
    let proxy = proxy.start().await;
    let refusal = Answer::json(401, &json!({ "error": "invalid_client" }));
    stack.answer_once(Call::Token, refusal.clone());
    Tab::new(&stack, &proxy, &app).signs_in().await;

    let [basic, form] = &stack.calls(Call::Token)[..] else {
        panic!("not two attempts");
    };
    let fields = |call: &Seen| String::from_utf8(call.body.to_vec()).unwrap();
    // base64 of boxgate-dev:top-secret
    let credentials = "Basic Ym94Z2F0ZS1kZXY6dG9wLXNlY3JldA==";
    assert_eq!(basic.header("authorization"), Some(credentials));
    assert!(!fields(basic).contains("top-secret"));
    assert_eq!(form.header("authorization"), None);
    assert!(fields(form).contains("client_id=boxgate-dev&client_secret=top-secret"));

    stack.answer(Call::Token, refusal);
    let mut tab = Tab::new(&stack, &proxy, &app);
    tab.until(Step::Callback).await.is_refused(401).await;
    proxy.wait_for_output("OIDC_CLIENT_SECRET").await;
    assert!(!proxy.stderr().contains("top-secret"));
}
