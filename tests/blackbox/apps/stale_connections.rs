//! Pooled connections that the guest has closed, or closes as the next request arrives.

use rstest::rstest;

use super::{OK, Wire};
use crate::support::*;

/// The proxy parks a connection as a bare socket after one use, and keeps it whole after two.
const PARKED: usize = 1;
const WHOLE: usize = 2;

/// Leaves one idle connection in the pool, and returns the guest's side of it.
async fn pooled(wire: &mut Wire, uses: usize) -> Raw {
    pooled_after(wire, uses, OK).await
}

async fn pooled_after(wire: &mut Wire, uses: usize, last_answer: &str) -> Raw {
    let mut reply = wire.request("GET").spawn();
    let (mut guest, _) = wire.guest().await;
    for _ in 1..uses {
        guest.send(OK).await;
        reply.await.unwrap().assert_status(200);
        reply = wire.request("GET").spawn();
        guest.read_head().await;
    }
    guest.send(last_answer).await;
    reply.await.unwrap().assert_status(200);
    guest
}

#[rstest]
#[tokio::test]
async fn an_answer_that_nobody_asked_for_reaches_nobody(#[values(PARKED, WHOLE)] uses: usize) {
    let mut wire = Wire::start().await;
    let surplus = "HTTP/1.1 418 Surplus\r\nContent-Length: 0\r\n\r\n";
    let mut spoilt = pooled_after(&mut wire, uses, &format!("{OK}{surplus}")).await;
    pooled(&mut wire, 1).await;
    assert_eq!(spoilt.read_to_end().await, "");
}

#[rstest]
#[tokio::test]
async fn a_connection_that_ended_while_idle_is_not_used(#[values(PARKED, WHOLE)] uses: usize) {
    for last_words in ["", "HTTP/1.1 408 Request Timeout\r\n\r\n"] {
        let mut wire = Wire::start().await;
        let mut idle = pooled(&mut wire, uses).await;
        idle.send(last_words).await;
        idle.finish().await;
        assert_eq!(idle.read_to_end().await, "");

        let reply = wire.request("POST").body("once").spawn();
        let (mut guest, _) = wire.guest().await;
        guest.read_until("once").await;
        guest.send("HTTP/1.0 200 OK\r\n\r\n").await;
        drop(guest);
        reply.await.unwrap().assert_status(200);
    }
}

#[rstest]
#[tokio::test]
async fn a_post_is_not_lost_to_a_connection_that_has_only_just_ended(
    #[values(PARKED, WHOLE)] uses: usize,
) {
    let mut wire = Wire::start().await;
    let mut idle = pooled(&mut wire, uses).await;
    let mut check = wire.stack.hold_once(Call::Access);
    let reply = wire.request("POST").body("once").spawn();
    check.reached(1).await;
    idle.finish().await;
    // The end passes through the runner, so another request's round trip makes sure that it has come.
    let other = wire.stack.public(Server::echo());
    wire.proxy.get(&other, "/").await.assert_status(200);
    drop(check);
    let (mut guest, _) = wire.guest().await;
    guest.read_until("once").await;
    guest.send(OK).await;
    reply.await.unwrap().assert_status(200);
}

#[rstest]
#[tokio::test]
async fn only_an_idempotent_request_without_a_body_is_sent_again(
    #[values(PARKED, WHOLE)] uses: usize,
) {
    for (method, body, is_repeated) in [
        ("GET", "", true),
        ("DELETE", "", true),
        ("PUT", "body", false),
        ("POST", "", false),
        ("POST", "body", false),
    ] {
        let mut wire = Wire::start().await;
        let mut closing = pooled(&mut wire, uses).await;
        let reply = wire.request(method).body(body).spawn();
        let first = closing.read_head().await;
        drop(closing);
        if is_repeated {
            let (mut guest, second) = wire.guest().await;
            assert_eq!(first, second);
            guest.send(OK).await;
            reply.await.unwrap().assert_status(200);
        } else {
            reply.await.unwrap().assert_error(502, "BAD_GATEWAY");
            assert_eq!(wire.stack.count(Call::Dial), 1, "{method}");
        }
    }
}

#[tokio::test]
async fn a_request_that_kills_its_guest_is_repeated_only_once() {
    let mut wire = Wire::start().await;
    let mut closing = pooled(&mut wire, WHOLE).await;
    let reply = wire.request("GET").spawn();
    closing.read_head().await;
    drop(closing);
    drop(wire.guest().await);
    reply.await.unwrap().assert_error(502, "BAD_GATEWAY");
    assert_eq!(wire.stack.count(Call::Dial), 2);
}

#[tokio::test]
async fn a_guest_that_closes_after_each_answer_without_saying_so_fails_no_get() {
    let (_stack, app, proxy) = super::serve(Server::canned(OK)).await;
    let clients = (0..8).map(async |_| {
        let mut client = proxy.connection().await;
        for _ in 0..40 {
            client.send(proxy.get(&app, "/")).await.assert_status(200);
        }
    });
    futures_util::future::join_all(clients).await;
}
