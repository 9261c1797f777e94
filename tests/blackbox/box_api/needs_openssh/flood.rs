//! Costly signatures in bulk.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::keyring::{Sample, generate};
use super::*;

#[tokio::test]
#[ignore = "needs ssh-keygen"]
async fn a_backlog_of_costly_signatures_is_bounded_and_holds_up_nothing_else() {
    let fleet = Fleet::new();
    let app = fleet.stack.public(Server::echo());
    let key = generate(&fleet, "key", "-t ecdsa -b 521").await;
    fleet.write("signers", format!("opm {key}\n") + &pip().line("pip"));
    let proxy = fleet.proxy().env("ADMIN_PORT", "0").start().await;

    let sample = Sample::signed_with(&fleet, "key").await;
    let send = |_| sample.request(&proxy, "pip").spawn();
    let mut flood: FuturesUnordered<_> = (0..600).map(send).collect();
    while flood.next().await.expect("some are turned away").unwrap().status != 503 {}

    proxy.get(&app, "/").await.assert_status(200);
    proxy.admin("/livez").await.assert_status(200);
    pip().get(&proxy, UNREAD).await.assert_status(200);
    assert!(flood.iter().any(|request| !request.is_finished()));
}
