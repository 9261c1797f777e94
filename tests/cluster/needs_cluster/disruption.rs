//! Pods are killed, frozen and replaced, and the work goes on.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::release::{Release, from_secret};
use crate::support::signer::Signer;
use crate::support::visitor::{Visitor, get, status};
use crate::support::{until, within};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn a_rotation_outlasts_a_frozen_replica_and_a_controller_killed_in_each_phase() {
    let short_sessions = "--set extraEnv[0].name=SESSION_LIFETIME_SEC,extraEnv[0].value=4";
    let release = Release::demo_with_box_api("rotation", short_sessions).await;
    let [healthy, frozen] = release.replicas().await;
    let signer = Signer::new().await;
    release.set_secret("signers", &signer.allowed_line()).await;
    release.set_secret("own", "a key of our own, long enough to be used").await;
    let mut spec = json!({"boxApi": {"allowedSigners": from_secret("signers")}});
    release.configure(spec.clone()).await;
    until(Ok(200), async || signer.look_up(&healthy.address()).await).await;
    let old = healthy.status().await.signing_key;

    // Published, and kept from signing by one replica.
    frozen.signal("STOP").await;
    spec["cookieKeys"] = from_secret("own");
    release.configure(spec).await;
    until(true, async || {
        release.condition("boxgate", "RotationBlocked").await.1.contains(&frozen.name)
    })
    .await;
    release.kill("controller").await;
    release.kubectl("delete secret signers").await;
    until(Ok(401), async || signer.look_up(&healthy.address()).await).await;
    release.await_reason("SecretNotFound").await;
    let held = healthy.status().await;
    assert_eq!((&held.signing_key, held.keys.len()), (&old, 2));
    let new = &held.keys[1];

    // Promoted, while the replicas are yet to load that.
    let thawed = Instant::now();
    frozen.signal("CONT").await;
    until(new.as_str(), async || release.status().await["signingKey"].take()).await;
    release.kill("controller").await;
    for replica in [&healthy, &frozen] {
        until(new.as_str(), async || replica.status().await.signing_key).await;
    }

    // Waiting for the old key's cookies to expire, which takes their 4 s and 60 s more.
    release.kill("controller").await;
    for replica in [&healthy, &frozen] {
        within(Duration::from_secs(150), [new.as_str()], async || replica.status().await.keys)
            .await;
        assert!(thawed.elapsed() > Duration::from_secs(64));
    }
    assert_eq!(release.replicas().await, [healthy, frozen]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn an_upgrade_keeps_what_was_applied_and_fails_no_request() {
    let release = Release::demo("upgrade", "").await;
    release.configure(json!({"cookieKeys": {"epoch": 7}, "oidc": {"clientId": "previews"}})).await;
    release.settle().await;
    let (before, replicas) = (release.get("ppc boxgate").await, release.replicas().await);
    let visitor = Visitor::sign_in(&release, &release.service()).await;
    let traffic = visitor.keep_visiting(vec![release.service()]);

    let upgrade = "upgrade boxgate charts/boxgate --reuse-values --wait --timeout 180s --set";
    let mut socket = visitor.open_socket(&replicas[0].address()).await;
    release.helm(&format!("{upgrade} podAnnotations.restart=now")).await;
    until(true, async || {
        status(get(&replicas[0].address(), "localhost", "/health")).await.is_err()
    })
    .await;
    assert!(socket.echoes().await);
    drop(socket);

    // This replaces the controller and the demo as well.
    release.helm(&format!("{upgrade} image.tag=2")).await;
    // Two proxies, the controller and the demo, once the old ones have gone.
    until(4, async || release.kubectl("get pods -o name").await.lines().count()).await;
    release.settle().await;
    traffic.assert_unbroken().await;

    assert!(release.replicas().await.iter().all(|replica| !replicas.contains(replica)));
    let after = release.get("ppc boxgate").await;
    assert_eq!(
        (&after["spec"], &after["status"]["revision"]),
        (&before["spec"], &before["status"]["revision"])
    );
}
