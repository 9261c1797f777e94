//! What is remembered between requests, and for how long.

use std::time::{Duration, Instant};

use boxgate_devstack::Principal;

use crate::support::*;

#[tokio::test]
async fn the_inbound_mode_is_kept_for_three_seconds_however_often_it_is_read() {
    let stack = Stack::start();
    let sandbox = stack.add_box();
    let proxy = stack.proxy().start().await;
    let status = async || proxy.get(sandbox.host(3000), "/").await.status;

    let began = Instant::now();
    assert_eq!(status().await, 404);
    sandbox.set_inbound(false);
    eventually(async || status().await == 403).await;
    assert!(began.elapsed() >= Duration::from_millis(2900));
    assert_eq!(stack.count(Call::Inbound), 2);
}

#[tokio::test]
async fn a_remembered_inbound_mode_never_overrules_the_access_check() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    proxy.get(app.sandbox.host(1), "/").await.assert_status(404);
    app.sandbox.set_inbound(false);
    assert!(proxy.get(&app, "/").await.status.is_client_error());
    app.sandbox.set_inbound(true);
    proxy.get(&app, "/").await.assert_status(200);
}

#[tokio::test]
async fn a_rejected_bearer_is_remembered_for_that_box_alone() {
    let stack = Stack::start();
    let (app, other) = (stack.private(Server::echo()), stack.private(Server::echo()));
    let proxy = stack.proxy().start().await;
    let visit = |app, bearer| proxy.get(app, "/").header(BEARER_HEADER, format!("Bearer {bearer}"));

    visit(&app, "late").await.assert_status(401);
    stack.add_bearer("late", Principal::User(USER.into()));
    visit(&app, "late").await.assert_status(401);
    assert_eq!(stack.count(Call::Bearer), 1);
    visit(&other, "late").await.assert_status(200);
    visit(&app, API_KEY).await.assert_status(200);
}

#[tokio::test]
async fn a_bearer_that_could_not_be_checked_is_not_remembered() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    let key = format!("Bearer {API_KEY}");
    for answer in
        [Answer::error(408), Answer::error(429), Answer::error(500), Answer::text(302, "")]
    {
        stack.answer(Call::Bearer, answer);
        proxy.every_kind(&app, &[(BEARER_HEADER, &key)]).await.assert_refused(502, DENIED);
        stack.restore(Call::Bearer);
        proxy.every_kind(&app, &[(BEARER_HEADER, &key)]).await.assert_admitted();
    }
}

#[tokio::test]
async fn the_runner_is_looked_up_once_and_again_when_a_dial_fails() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    for _ in 0..3 {
        proxy.every_kind(&app, &[]).await.assert_admitted();
    }
    assert_eq!(stack.count(Call::ByBox), 1);

    // An entry is refreshed at most twice a second.
    tokio::time::sleep(Duration::from_millis(600)).await;
    stack.platform.records().runner_key = "a-new-key".into();
    proxy.every_kind(&app, &[]).await.assert_admitted();
    assert_eq!(stack.count(Call::ByBox), 2);
}

#[tokio::test]
async fn failing_dials_do_not_flood_the_api_or_the_runner() {
    const REQUESTS: usize = 40;
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    app.guest.down().await;
    let proxy = stack.proxy().start().await;

    let began = Instant::now();
    for _ in 0..REQUESTS {
        proxy.get(&app, "/").await.assert_status(502);
    }
    let refreshes = 1 + usize::try_from(began.elapsed().as_millis() / 500).unwrap();
    assert!(stack.count(Call::ByBox) <= 1 + refreshes, "{} lookups", stack.count(Call::ByBox));
    assert_eq!(stack.count(Call::Dial), REQUESTS);
}
