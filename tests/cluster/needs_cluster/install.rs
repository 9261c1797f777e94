//! What one `helm install` gives.

use std::time::Duration;

use crate::support::release::Release;
use crate::support::shell::line;
use crate::support::until;
use crate::support::visitor::{PUBLIC_HOST, get, status};

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_demo_serves_a_preview_and_then_the_controller_writes_nothing() {
    let release = Release::demo("demo", "").await;
    assert_eq!(status(get(&release.service(), PUBLIC_HOST, "/")).await, Ok(200));
    assert!(release.helm("test boxgate --logs").await.contains("200 OK"));
    assert!(release.helm("get notes boxgate").await.contains(PUBLIC_HOST));

    let versions = "get ppc,secrets,pods -l app.kubernetes.io/component!=test -o jsonpath={.items[*].metadata.resourceVersion}";
    let written = async || {
        (
            release.kubectl(versions).await,
            release
                .kubectl(
                    "get events --field-selector involvedObject.kind=PreviewProxyConfig -o name",
                )
                .await,
        )
    };
    // A starved replica may miss a probe, which is news; a controller that always writes never passes.
    let quiet_for_two_passes = async || {
        let before = written().await;
        tokio::time::sleep(Duration::from_secs(11)).await;
        written().await == before
    };
    until(true, quiet_for_two_passes).await;

    let can = async |what: &str| {
        let words = format!("auth can-i --as system:serviceaccount:demo:boxgate-controller {what}");
        release.try_kubectl(&words, "").await.is_ok()
    };
    assert!(can("get secrets").await);
    for forbidden in ["get secrets -n default", "delete secrets", "create pods", "update ppc"] {
        assert!(!can(forbidden).await, "{forbidden}");
    }
    let [replica, _] = release.replicas().await;
    assert!(
        !release
            .get(&format!("pod {}", replica.name))
            .await
            .to_string()
            .contains("serviceAccountToken")
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_proxy_serves_a_wildcard_certificate() {
    let release = Release::prepare("tls").await;
    let folder = tempfile::tempdir().unwrap();
    let [key, certificate] =
        ["key", "crt"].map(|name| folder.path().join(name).display().to_string());
    let request =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test";
    line(
        &format!(
            "{request} -addext subjectAltName=DNS:*.dev.localhost -keyout {key} -out {certificate}"
        ),
        "",
    )
    .await;
    release.kubectl(&format!("create secret tls wildcard --key {key} --cert {certificate}")).await;
    release.install("--set replicas=1,domain=dev.localhost,tls.existingSecret=wildcard").await;

    let curl = format!(
        "curl -fsS --retry 5 --retry-connrefused --cacert {certificate} --connect-to ::boxgate.tls.svc.cluster.local:"
    );
    assert!(line(&format!("{curl} https://{PUBLIC_HOST}/"), "").await.contains(PUBLIC_HOST));
}
