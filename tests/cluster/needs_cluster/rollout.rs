//! Changes reach running replicas, and visitors do not notice.

use serde_json::json;

use crate::support::release::{Pod, Release, from_secret};
use crate::support::shell::ROOT;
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

    release.configure(json!({"cookieKeys": {"rotateEvery": "1s"}})).await;
    until(true, async || replicas[0].status().await.keys.len() > 3).await;

    let signer = Signer::new().await;
    release.set_secret("signers", &signer.allowed_line()).await;
    let mut spec = json!({"boxApi": {"allowedSigners": from_secret("signers")}});
    release.configure(spec.clone()).await;
    release.settle().await;
    let request = signer.sign().await;
    let answer =
        lookup(&one, request.clone()).send().await.unwrap().json::<serde_json::Value>().await;
    assert_eq!(answer.unwrap(), json!({"ok": true, "nodes": [{"node": "pip", "unread": 2}]}));
    assert_eq!(status(lookup(&other, request.clone())).await, Ok(401));

    // The bundled Redis keeps its nonces, so lookups resume as soon as it is back.
    release.kill("redis").await;
    until(Ok(200), async || signer.look_up(&other).await).await;
    assert_eq!(status(lookup(&other, request)).await, Ok(401));

    release.set_secret("signers", &Signer::new().await.allowed_line()).await;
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
    assert_eq!([visitor.visit(&one).await, visitor.visit(&other).await], [Ok(401), Ok(401)]);
    socket.await_close().await;
    assert_eq!(Visitor::sign_in(&release, &one).await.visit(&other).await, Ok(200));
    assert_eq!(release.replicas().await, replicas);
    assert_the_chart_uses_real_metrics(&release, &replicas[0]).await;
}

/// Some metrics appear only once they have counted something, as they now have.
async fn assert_the_chart_uses_real_metrics(release: &Release, replica: &Pod) {
    let scraped = replica.admin("/metrics").await
        + &release.pods("controller").await[0].admin("/metrics").await;
    assert!(scraped.contains("boxgate_controller_ready{config=\"boxgate\"} 1"));
    for file in ["alerts.yaml", "dashboard.json"] {
        let text = std::fs::read_to_string(format!("{ROOT}/charts/boxgate/files/{file}")).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for metric in words.filter(|word| word.starts_with("boxgate_")) {
            let family = ["_total", "_bucket", "_count"]
                .iter()
                .find_map(|end| metric.strip_suffix(end))
                .unwrap_or(metric);
            assert!(scraped.contains(&format!("# TYPE {family} ")), "{file} uses {metric}");
        }
    }
}
