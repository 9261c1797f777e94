//! The admin port, and the settings file that changes while the proxy runs.

use std::fs;
use std::os::unix::fs::symlink;

use rstest::rstest;
use serde_json::json;

use super::fixture::*;

async fn problems(proxy: &Proxy) -> String {
    status(proxy).await["problems"].to_string()
}

async fn enters_with(proxy: &Proxy, app: &Preview, cookie: &str) -> bool {
    proxy.get(app, "/").header("cookie", cookie).await.status == 200
}

#[tokio::test]
async fn the_admin_port_reports_and_shares_no_route_with_the_public_one() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let yaml = format!("revision: 7\n{}", ring(&["k2", "k1"]));
    let launch = with_live_file(&stack, &yaml).env("SESSION_LIFETIME_SEC", "120");
    let proxy = launch.env("PROXY_DOMAIN", DOMAIN).start().await;
    let socket = proxy.get(&app, "/").websocket().await;
    eventually(async || status(&proxy).await["openStreams"] == 1).await;
    let expected = json!({
        "revision": "7", "signingKey": "k2", "keys": ["k2", "k1"],
        "sessionLifetimeSec": 120, "openStreams": 1, "problems": [],
    });
    assert_eq!(status(&proxy).await, expected);
    drop(socket);
    eventually(async || status(&proxy).await["openStreams"] == 0).await;

    for path in ["/livez", "/readyz", "/metrics", "/status"] {
        proxy.admin(path).await.assert_status(200);
        proxy.get(DOMAIN, path).await.assert_status(404);
    }
    let astray = Request::new(proxy.admin_port.unwrap(), "GET", &app, "/");
    astray.await.assert_status(404);
    assert_eq!(stack.proxy().start().await.admin_port, None);
}

#[tokio::test]
async fn the_proxy_is_live_but_not_ready_until_the_file_supplies_the_key() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let launch = observed(&stack).without_env("PROXY_API_KEY");
    let proxy = launch.env("BOXGATE_CONFIG", "live.yaml").start().await;
    for written in [false, true] {
        if written {
            roll_out(&proxy, "1", &ring(&["k1"])).await;
        }
        proxy.admin("/livez").await.assert_status(200);
        proxy.get(DOMAIN, "/health").await.assert_status(200);
        proxy.admin("/readyz").await.assert_status(503);
        proxy.get(&app, "/").await.assert_status(502);
        assert!(problems(&proxy).await.contains("apiKey"));
    }
    assert_eq!(stack.count(Call::Access), 0);

    roll_out(&proxy, "2", &format!("apiKey: {PROXY_KEY}")).await;
    proxy.admin("/readyz").await.assert_status(200);
    proxy.every_kind(&app, &[]).await.assert_admitted();
    assert_eq!(problems(&proxy).await, "[]");
}

#[tokio::test]
async fn a_mounted_secret_is_followed_through_its_symlinks() {
    let stack = Stack::start();
    let launch = observed(&stack).env("BOXGATE_CONFIG", "mount/live.yaml");
    let proxy = launch.start().await;
    let mount = proxy.path("mount");
    for revision in ["a", "b", "c"] {
        fs::create_dir_all(mount.join(revision)).unwrap();
        let yaml = format!("revision: {revision}");
        fs::write(mount.join(revision).join("live.yaml"), yaml).unwrap();
        symlink(revision, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
        symlink("..data/live.yaml", mount.join("live.yaml")).ok();
        eventually(async || status(&proxy).await["revision"] == revision).await;
    }
}

#[tokio::test]
async fn a_bad_or_vanished_file_keeps_the_last_good_settings() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let good = format!("apiKey: {PROXY_KEY}\n{}", ring(&["k1"]));
    let launch = with_live_file(&stack, &good).without_env("PROXY_API_KEY");
    let proxy = launch.start().await;
    let cookie = proxy.session(&app).await;
    let cases: [(Option<&[u8]>, &str); 6] = [
        (Some(b"revision: bad\napiKey: [MARKED"), "line 2"),
        (Some(b""), "empty"),
        (Some(b"\xff\xfe"), "UTF-8"),
        (Some(b"revision: bad"), "no apiKey"),
        (Some(b"cookieKeys: {signWith: k9, keys: []}"), "signWith"),
        (None, "cannot be read"),
    ];
    for (content, cause) in cases {
        roll_out(&proxy, cause, &good).await;
        eventually(async || problems(&proxy).await == "[]").await;
        let path = proxy.path("live.yaml");
        match content {
            Some(content) => fs::write(path, content).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        eventually(async || problems(&proxy).await.contains(cause)).await;
        assert_eq!(status(&proxy).await["revision"], cause);
        assert_eq!(metric(&proxy, "config_problems").await, 1);
        proxy.admin("/readyz").await.assert_status(200);
        assert!(enters_with(&proxy, &app, &cookie).await);
    }
    assert_eq!(times_logged(&proxy, "last good settings"), cases.len());
    assert!(!proxy.stderr().contains("MARKED"));
}

#[tokio::test]
async fn a_file_as_windows_saves_it_overrides_the_environment() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let yaml = format!("\u{feff}# Live\r\n\r\napiKey: |\r\n  {PROXY_KEY}\r\nlater: field\r\n");
    let launch = with_live_file(&stack, &yaml).env("PROXY_API_KEY", "overridden");
    let proxy = launch.start().await;
    proxy.get(&app, "/").await.assert_status(200);
    assert_eq!(problems(&proxy).await, "[]");
}

#[tokio::test]
async fn overlapping_keys_sign_nobody_out_and_a_removed_key_does() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let ahead = with_live_file(&stack, &ring(&["k1"])).start().await;
    let behind = with_live_file(&stack, &ring(&["k1", "k2"])).start().await;
    let old = ahead.session(&app).await;
    roll_out(&ahead, "promoted", &ring(&["k2", "k1"])).await;
    let new = ahead.session(&app).await;
    for proxy in [&ahead, &behind] {
        assert!(enters_with(proxy, &app, &old).await);
        assert!(enters_with(proxy, &app, &new).await);
    }
    roll_out(&ahead, "retired", &ring(&["k2"])).await;
    assert!(!enters_with(&ahead, &app, &old).await);
    assert!(enters_with(&ahead, &app, &new).await);
}

#[rstest]
#[case::a_rotation(&["k2", "k1"], true)]
#[case::a_new_epoch(&["k2"], false)]
#[tokio::test]
async fn a_request_in_flight_renews_its_session_only_if_the_key_is_kept(
    #[case] keys: &[&str],
    #[case] is_renewed: bool,
) {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let launch = with_live_file(&stack, &ring(&["k1"]));
    let proxy = launch.env("SESSION_LIFETIME_SEC", "12").start().await;
    let session = proxy.session(&app).await;
    let visit = || proxy.get(&app, "/").header("cookie", &session);
    eventually(async || visit().await.cookie(SESSION_COOKIE).is_some()).await;

    let mut check = stack.hold_once(Call::Access);
    let reply = visit().spawn();
    check.reached(1).await;
    roll_out(&proxy, "changed", &ring(keys)).await;
    drop(check);
    let reply = reply.await.unwrap();
    assert_eq!(reply.assert_status(200).cookie(SESSION_COOKIE).is_some(), is_renewed);
}

#[tokio::test]
async fn a_refused_api_key_leaves_the_previous_one_in_use_while_it_works() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = with_live_file(&stack, "revision: 0").start().await;
    let key_used = async || {
        proxy.every_kind(&app, &[]).await.assert_admitted();
        let call = stack.calls(Call::Access).pop().unwrap();
        call.header("authorization").unwrap().replace("Bearer ", "")
    };

    // The second wrong key must not push the working one out.
    for wrong in ["a-typo", "the-next-key"] {
        roll_out(&proxy, wrong, &format!("apiKey: {wrong}")).await;
        eventually(async || problems(&proxy).await.contains("previous key")).await;
        assert_eq!(key_used().await, PROXY_KEY);
        proxy.admin("/readyz").await.assert_status(200);
    }
    stack.platform.records().proxy_keys = vec!["the-next-key".into()];
    eventually(async || key_used().await == "the-next-key" && problems(&proxy).await == "[]").await;
}

#[tokio::test]
async fn a_key_that_was_never_tried_does_not_push_the_working_one_out() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = with_live_file(&stack, "revision: 0").start().await;
    stack.api.down().await;
    roll_out(&proxy, "1", "apiKey: a-typo").await;
    roll_out(&proxy, "2", "apiKey: another-typo").await;
    stack.api.up();
    proxy.get(&app, "/").await.assert_status(200);
}

#[tokio::test]
async fn a_refused_api_key_signs_nobody_out_where_sessions_derive_from_it() {
    let stack = Stack::start();
    let app = stack.private(Server::echo());
    let proxy = with_live_file(&stack, "revision: 0").start().await;
    let cookie = proxy.session(&app).await;
    roll_out(&proxy, "1", "apiKey: a-typo").await;
    eventually(async || problems(&proxy).await.contains("previous key")).await;
    eventually(async || enters_with(&proxy, &app, &cookie).await).await;

    // Once a new key works, whoever knows the old one can no longer make sessions.
    stack.platform.records().proxy_keys.push("next".into());
    roll_out(&proxy, "2", "apiKey: next").await;
    eventually(async || !enters_with(&proxy, &app, &cookie).await).await;
    let launch = stack.proxy().env("PROXY_API_KEY", "next");
    let other = launch.start().await;
    assert!(enters_with(&other, &app, &proxy.session(&app).await).await);
}
