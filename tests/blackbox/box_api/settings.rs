//! box-api's variables, and the live file's `boxApi` section.

use serde_json::{Value, json};

use super::fixture::*;

async fn complaint(launch: Launch) -> String {
    let program = launch.spawn();
    assert_eq!(program.exit_code().await, Some(2));
    program.stderr()
}

fn with_live_file(fleet: &Fleet, launch: Launch, section: &Value) -> Launch {
    set_live(fleet, section);
    let launch = launch.env("BOXGATE_CONFIG", fleet.path("live.yaml"));
    launch.env("ADMIN_PORT", "0")
}

fn set_live(fleet: &Fleet, section: &Value) {
    fleet.write("next", json!({"boxApi": section}).to_string());
    std::fs::rename(fleet.path("next"), fleet.path("live.yaml")).unwrap();
}

#[tokio::test]
async fn without_signers_it_is_off_and_leaves_the_disk_alone() {
    let fleet = Fleet::new();
    let launch = fleet.proxy().without_env("BOX_API_ALLOWED_SIGNERS");
    let proxy = launch.start().await;
    for path in [UNREAD, "/exec", "/ops", "/box"] {
        pip().get(&proxy, path).await.assert_status(404);
    }
    assert!(!proxy.path(".local").exists());
}

#[tokio::test]
async fn every_bad_setting_is_named() {
    let fleet = Fleet::new();
    let bad = [
        ("BOX_API_DATA_DIR", "no-such-folder"),
        ("BOX_API_AGENTS", "pip, --opm"),
        ("BOX_API_SESSION_URL", "board:8080"),
        ("BOX_API_MAX_NONCES", "lots"),
        ("STATE_DIR", "none"),
    ];
    let launch = bad.iter().fold(fleet.proxy(), |l, (k, v)| l.env(k, v));
    let message = complaint(launch).await;
    for (name, _) in bad {
        assert!(message.contains(name), "{message}");
    }
    for (launch, named) in [
        (fleet.proxy().without_env("BOX_API_DATA_DIR"), "needs one"),
        (fleet.proxy().env("BOX_API_COMMAND", "true"), "only one"),
        (fleet.proxy_with("BOX_API_COMMAND", "a 'b"), "quote"),
        (fleet.proxy_with("BOX_API_UPSTREAM", "ftp://a"), "http"),
    ] {
        assert!(complaint(launch).await.contains(named));
    }
}

#[tokio::test]
async fn the_live_file_overrides_the_environment_while_it_says_anything() {
    let (fleet, muse) = (Fleet::new(), Signer::new("muse"));
    let proxy = with_live_file(&fleet, fleet.proxy(), &json!({}));
    let proxy = proxy.start().await;
    pip().get(&proxy, UNREAD).await.assert_status(200);

    let signers = muse.line("muse") + &boss().line("boss");
    set_live(&fleet, &json!({"allowedSigners": signers, "fleetReaders": ["muse"]}));
    eventually(async || pip().get(&proxy, UNREAD).await.status == 401).await;
    assert_eq!(muse.get(&proxy, UNREAD).await.rows("nodes"), [1, 2]);
    assert!(boss().get(&proxy, UNREAD).await.rows("nodes").is_empty());

    set_live(&fleet, &json!({"allowedSigners": ""}));
    eventually(async || muse.get(&proxy, UNREAD).await.status == 401).await;
    pip().get(&proxy, UNREAD).await.refused(401);

    set_live(&fleet, &json!({}));
    eventually(async || pip().get(&proxy, UNREAD).await.status == 200).await;
    assert_eq!(boss().get(&proxy, UNREAD).await.rows("nodes"), [1, 2]);
}

#[tokio::test]
async fn the_live_file_can_switch_it_on() {
    let fleet = Fleet::new();
    let launch = fleet.proxy().without_env("BOX_API_ALLOWED_SIGNERS");
    let proxy = with_live_file(&fleet, launch, &Value::Null).start().await;
    pip().get(&proxy, UNREAD).await.assert_status(404);
    set_live(&fleet, &json!({"allowedSigners": pip().line("pip")}));
    eventually(async || pip().get(&proxy, UNREAD).await.status == 200).await;
}

#[tokio::test]
async fn live_signers_without_a_backend_or_store_give_503_and_previews_go_on() {
    let fleet = Fleet::new();
    let app = fleet.stack.public(Server::echo());
    let no_store = fleet.proxy().env("STATE_DIR", "none");
    for (launch, named) in [
        (fleet.stack.proxy(), "BOX_API_COMMAND"),
        (no_store.without_env("BOX_API_ALLOWED_SIGNERS"), "STATE_DIR"),
    ] {
        let section = json!({"allowedSigners": pip().line("pip")});
        let proxy = with_live_file(&fleet, launch, &section).start().await;
        pip().get(&proxy, UNREAD).await.refused(503);
        assert!(problems(&proxy).await[0].starts_with(named));
        proxy.get(&app, "/").await.assert_status(200);
        proxy.admin("/readyz").await.assert_status(200);
    }
}
