//! Replay protection on one machine, through `STATE_DIR`.

use serde_json::json;

use super::fixture::*;

async fn replica(fleet: &Fleet) -> Proxy {
    let launch = fleet.proxy().env("STATE_DIR", fleet.path("state"));
    launch.start().await
}

#[tokio::test]
async fn a_nonce_is_single_use_whoever_sends_it_and_wherever() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let (mut first, mut second) = (pip(), boss());
    first.nonce = Some(fresh_nonce());
    second.nonce.clone_from(&first.nonce);

    let signed = first.sign(UNREAD);
    signed.to(&proxy).await.assert_status(200);
    signed.to(&proxy).await.refused(401);
    let renamed = signed.with("x-box-identity", "operator-pip");
    renamed.to(&proxy).await.refused(401);
    first.exec(&proxy, "dm.log", &json!({})).await.refused(401);
    second.get(&proxy, UNREAD).await.refused(401);
    assert!(proxy.path(".local/state/boxgate").is_dir());
}

#[tokio::test]
async fn a_request_that_fails_authentication_does_not_use_up_its_nonce() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let mut signer = pip();
    signer.nonce = Some(fresh_nonce());
    for bad in [signer.clone().named("opm"), signer.clone().at(1)] {
        bad.get(&proxy, UNREAD).await.refused(401);
    }
    signer.get(&proxy, UNREAD).await.assert_status(200);
}

#[tokio::test]
async fn after_a_kill_replays_are_refused_and_the_whole_window_is_open() {
    let fleet = Fleet::new();
    let mut served = Vec::new();
    for _ in 0..3 {
        let proxy = replica(&fleet).await;
        for signed in &served {
            Signed::to(signed, &proxy).await.refused(401);
        }
        for skew in [-280, 0, 300] {
            let signed = pip().at(now() + skew).sign(UNREAD);
            signed.to(&proxy).await.assert_status(200);
            served.push(signed);
        }
        proxy.signal(Signal::KILL);
        proxy.exit_code().await;
    }
}

#[tokio::test]
async fn two_processes_share_one_state_folder() {
    let fleet = Fleet::new();
    let (one, other) = (replica(&fleet).await, replica(&fleet).await);
    assert_served_exactly_once(&[&one, &other]).await;
}

#[tokio::test]
async fn a_full_store_refuses_that_signer_alone_and_forgets_nothing() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().env("BOX_API_MAX_NONCES", "20").start().await;
    assert_one_signer_cannot_fill_the_store(&proxy).await;
}

#[tokio::test]
async fn an_unusable_state_folder_serves_nothing_until_it_is_mended() {
    let fleet = Fleet::new();
    fleet.write("state", "a file in the way");
    let launch = fleet.proxy().env("STATE_DIR", fleet.path("state"));
    let proxy = launch.env("ADMIN_PORT", "0").start().await;
    pip().get(&proxy, UNREAD).await.refused(503);
    assert!(problems(&proxy).await[0].starts_with("STATE_DIR"));

    std::fs::remove_file(fleet.path("state")).unwrap();
    pip().get(&proxy, UNREAD).await.assert_status(200);
    assert!(problems(&proxy).await.is_empty());
}

#[tokio::test]
async fn a_silent_redis_gives_503_with_no_fallback_and_previews_go_on() {
    let fleet = Fleet::new();
    let app = fleet.stack.public(Server::echo());
    let redis = Server::raw(async |mut peer| drop(peer.read_to_end().await));
    let launch = fleet.proxy().env("REDIS_HOST", "127.0.0.1");
    let proxy = launch.env("REDIS_PORT", redis.port().to_string());
    let proxy = proxy.start().await;
    pip().get(&proxy, UNREAD).await.refused(503);
    proxy.get(&app, "/").await.assert_status(200);
    assert!(!proxy.path(".local").exists());
}
