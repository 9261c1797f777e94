//! Changes reach running replicas, and visitors do not notice.

use std::time::Duration;

use serde_json::json;

use crate::support::release::{Pod, Release, from_secret};
use crate::support::signer::{Signer, lookup};
use crate::support::visitor::{Visitor, status};
use crate::support::{idp, until};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn keys_signers_and_sign_in_change_under_traffic_and_an_epoch_signs_everyone_out() {
    let recheck = "--set extraEnv[0].name=STREAM_RECHECK_SEC,extraEnv[0].value=1";
    let release = Release::demo_with_box_api("rollout", recheck).await;
    let replicas = release.replicas().await;
    let [one, other] = replicas.each_ref().map(Pod::address);
    let visitor = Visitor::sign_in(&release, &one).await;
    let mut socket = visitor.open_socket(&other).await;
    let traffic = visitor.keep_visiting(vec![one.clone(), other.clone()]);

    release
        .configure(json!({"cookieKeys": {"rotateEvery": "1s"}}))
        .await;
    until(true, async || replicas[0].status().await.keys.len() > 3).await;

    let signer = Signer::new().await;
    release.set_secret("signers", &signer.allowed_line()).await;
    let mut spec = json!({"boxApi": {"allowedSigners": from_secret("signers")}});
    release.configure(spec.clone()).await;
    release.settle().await;
    let request = signer.sign().await;
    let answer = lookup(&one, request.clone())
        .send()
        .await
        .unwrap()
        .json::<serde_json::Value>()
        .await;
    assert_eq!(
        answer.unwrap(),
        json!({"ok": true, "nodes": [{"node": "pip", "unread": 2}]})
    );
    assert_eq!(status(lookup(&other, request.clone())).await, Ok(401));

    // The bundled Redis keeps its nonces, so lookups resume as soon as it is back.
    release.kill("redis").await;
    until(Ok(200), async || signer.look_up(&other).await).await;
    assert_eq!(status(lookup(&other, request)).await, Ok(401));

    release
        .set_secret("signers", &Signer::new().await.allowed_line())
        .await;
    for address in [&one, &other] {
        until(Ok(401), async || signer.look_up(address).await).await;
    }

    for client in ["first", "second"] {
        let issuer = idp::start().await;
        spec["oidc"] = json!({"issuer": issuer, "clientId": client, "audience": "boxlite"});
        release.configure(spec.clone()).await;
        release.settle().await;
        for address in [&one, &other] {
            let url = idp::sign_in_url(address).await.to_string();
            assert!(
                url.starts_with(&issuer) && url.contains(&format!("client_id={client}")),
                "{url}"
            );
        }
    }
    traffic.assert_unbroken().await;
    assert!(socket.echoes().await);

    spec["cookieKeys"] = json!({"epoch": 1});
    release.configure(spec).await;
    release.settle().await;
    assert_eq!(
        [visitor.visit(&one).await, visitor.visit(&other).await],
        [Ok(401), Ok(401)]
    );
    socket.await_close().await;
    assert_eq!(
        Visitor::sign_in(&release, &one).await.visit(&other).await,
        Ok(200)
    );
    assert_eq!(release.replicas().await, replicas);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn a_rotation_outlasts_a_frozen_replica_and_a_controller_killed_in_each_phase() {
    let short_sessions = "--set extraEnv[0].name=SESSION_LIFETIME_SEC,extraEnv[0].value=4";
    let release = Release::demo_with_box_api("rotation", short_sessions).await;
    let [healthy, frozen] = release.replicas().await;
    let signer = Signer::new().await;
    release.set_secret("signers", &signer.allowed_line()).await;
    release
        .set_secret("own", "a key of our own, long enough to be used")
        .await;
    let mut spec = json!({"boxApi": {"allowedSigners": from_secret("signers")}});
    release.configure(spec.clone()).await;
    until(Ok(200), async || signer.look_up(&healthy.address()).await).await;
    let old = healthy.status().await.signing_key;

    // Published, and kept from signing by one replica.
    frozen.signal("STOP").await;
    spec["cookieKeys"] = from_secret("own");
    release.configure(spec).await;
    until(true, async || {
        release
            .condition("boxgate", "RotationBlocked")
            .await
            .1
            .contains(&frozen.name)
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
    frozen.signal("CONT").await;
    until(new.as_str(), async || {
        release.status().await["signingKey"].take()
    })
    .await;
    release.kill("controller").await;
    for replica in [&healthy, &frozen] {
        until(new.as_str(), async || replica.status().await.signing_key).await;
    }

    // Waiting for the old key's cookies to expire, which takes their 4 s and 60 s more.
    release.kill("controller").await;
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(healthy.status().await.keys, held.keys);
    for replica in [&healthy, &frozen] {
        until([new.as_str()], async || replica.status().await.keys).await;
    }
    assert_eq!(release.replicas().await, [healthy, frozen]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn an_upgrade_keeps_what_was_applied_and_fails_no_request() {
    let release = Release::demo("upgrade", "").await;
    release
        .configure(json!({"cookieKeys": {"epoch": 7}, "oidc": {"clientId": "previews"}}))
        .await;
    release.settle().await;
    let (before, replicas) = (release.get("ppc boxgate").await, release.replicas().await);
    let visitor = Visitor::sign_in(&release, &release.service()).await;
    let traffic = visitor.keep_visiting(vec![release.service()]);

    release
        .helm(
            "upgrade boxgate charts/boxgate --reuse-values --set image.tag=2 --wait --timeout 90s",
        )
        .await;
    // Two proxies, the controller and the demo, once the old ones have gone.
    until(4, async || {
        release.kubectl("get pods -o name").await.lines().count()
    })
    .await;
    release.settle().await;
    traffic.assert_unbroken().await;

    assert!(
        release
            .replicas()
            .await
            .iter()
            .all(|replica| !replicas.contains(replica))
    );
    let after = release.get("ppc boxgate").await;
    assert_eq!(
        (&after["spec"], &after["status"]["revision"]),
        (&before["spec"], &before["status"]["revision"])
    );
}
