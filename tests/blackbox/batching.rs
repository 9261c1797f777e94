//! Requests share access checks, but only checks that were sent after they arrived.

use std::time::Duration;

use futures_util::future::join_all;
use rstest::rstest;

use crate::support::*;

const ROUND_TRIP: Duration = Duration::from_millis(200);

#[tokio::test]
async fn every_request_in_a_row_is_checked() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    let mut connection = proxy.connection().await;
    for sent in 1..=20 {
        connection.send(proxy.get(&app, "/")).await.assert_status(200);
        assert_eq!(stack.count(Call::Access), sent);
    }
    app.revoke();
    connection.send(proxy.get(&app, "/")).await.assert_error(404, DENIED);
}

#[rstest]
#[case::tunnel(Call::Access, 404)]
#[case::bearer(Call::Bearer, 401)]
#[tokio::test]
async fn a_request_after_a_revocation_is_refused_while_an_older_check_is_in_flight(
    #[case] call: Call,
    #[case] status: u16,
    // The second is more than the proxy has in flight by choice, so later requests have to queue.
    #[values(1, 12)] older_checks: usize,
    #[values(true, false)] they_hang: bool,
) {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    let send = || proxy.get(&app, "/").header(BEARER_HEADER, format!("Bearer {API_KEY}")).spawn();

    let (mut holds, mut before) = (Vec::new(), Vec::new());
    for _ in 0..older_checks {
        let mut hold = stack.hold_once(call);
        before.push(send());
        hold.reached(1).await;
        holds.push(hold);
    }
    match call {
        Call::Access => app.revoke(),
        _ => app.sandbox.remove_member(API_KEY),
    }
    let after = [send(), send(), send()];
    if !they_hang {
        // Long enough for the later requests to arrive, and be offered a stale answer.
        tokio::time::sleep(Duration::from_millis(30)).await;
        holds.clear();
    }
    for reply in join_all(after).await {
        reply.unwrap().assert_error(status, DENIED);
    }
    holds.clear();
    // These would have timed out, had the later checks waited for them.
    for reply in join_all(before).await {
        reply.unwrap().assert_status(200);
    }
    assert_eq!(app.guest.seen().len(), older_checks);
}

#[rstest]
#[tokio::test]
async fn waiting_requests_share_the_next_check(#[values(Call::Access, Call::Bearer)] call: Call) {
    const REQUESTS: usize = 200;
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = stack.proxy().start().await;
    stack.delay(call, ROUND_TRIP);

    let request = || proxy.get(&app, "/").header(BEARER_HEADER, format!("Bearer {API_KEY}"));
    for reply in join_all((0..REQUESTS).map(|_| request().into_future())).await {
        reply.assert_status(200);
    }
    assert!(stack.count(call) < REQUESTS / 4, "{} calls", stack.count(call));
}

#[tokio::test]
async fn no_check_is_shared_across_boxes_ports_or_credentials() {
    let stack = Stack::start();
    let app = stack.add_box_named("AaAaAaAaAaAa").private(3000, Server::echo());
    let twin = stack.add_box_named("aAaAaAaAaAaA").private(3000, Server::echo());
    twin.sandbox.remove_member(API_KEY);
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    stack.delay(Call::Access, ROUND_TRIP);
    stack.delay(Call::Bearer, ROUND_TRIP);

    let (key, undeclared) = (format!("Bearer {API_KEY}"), app.sandbox.host(3001));
    let cases = [
        (&app.host, (TOKEN_HEADER, app.token.as_str()), 200),
        (&app.host, (TOKEN_HEADER, "blt_wrong"), 401),
        (&app.host, ("accept", "*/*"), 401),
        (&app.host, (BEARER_HEADER, &key), 200),
        (&app.host, (BEARER_HEADER, "Bearer wrong"), 401),
        (&undeclared, (TOKEN_HEADER, &app.token), 404),
        (&twin.host, (TOKEN_HEADER, &app.token), 401),
        (&twin.host, (BEARER_HEADER, &key), 401),
    ];
    join_all(cases.iter().cycle().take(cases.len() * 8).map(async |(host, header, status)| {
        let reply = proxy.get(host, "/").headers(&[*header]).await;
        assert_eq!(reply.status, *status, "{host} with {header:?}");
    }))
    .await;
}

#[tokio::test]
async fn a_client_that_hangs_up_takes_nobody_elses_check_with_it() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().env("WORKER_THREADS", "1").start().await;
    stack.delay(Call::Access, ROUND_TRIP);

    let mut leaving = Vec::new();
    let mut staying = Vec::new();
    for _ in 0..10 {
        let mut client = proxy.raw().await;
        client.send(format!("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", app.host)).await;
        leaving.push(client);
        staying.push(proxy.get(&app, "/").spawn());
    }
    eventually(async || stack.count(Call::Access) > 0).await;
    drop(leaving);
    for reply in join_all(staying).await {
        reply.unwrap().assert_status(200);
    }
}
