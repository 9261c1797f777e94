//! Whatever goes missing, previews go on, and the resource says what is wrong.

use serde_json::json;

use crate::support::release::{Release, config, from_secret};
use crate::support::until;
use crate::support::visitor::Visitor;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster"]
async fn bad_and_deleted_inputs_leave_previews_up() {
    let release = Release::demo("faults", "").await;
    let key = release.secret("boxgate-demo", "api-key").await;
    let visitor = Visitor::sign_in(&release, &release.service()).await;
    let traffic = visitor.keep_visiting(vec![release.service()]);

    release.configure(json!({"apiKey": from_secret("key")})).await;
    release.await_reason("SecretNotFound").await;
    release.await_event("key value of Secret key").await;
    assert!(
        release
            .kubectl("describe ppc boxgate")
            .await
            .contains("spec.apiKey: key value of Secret key")
    );
    release.set_secret("key", "MARKED\nMARKED").await;
    release.await_reason("InvalidSecret").await;
    release.set_secret("key", "MARKED-and-refused").await;
    release.await_reason("ReplicaProblem").await;
    release.set_secret("key", &format!("{key}\n")).await;
    release.settle().await;

    let told = release.kubectl("describe ppc boxgate").await
        + &release.kubectl("logs deployment/boxgate-controller").await;
    assert!(!told.contains("MARKED") && !told.contains(&key));

    // A replica that starts with no resource and no controller still serves the same sessions.
    let before = release.status().await;
    release.kubectl("scale deployment boxgate-controller --replicas 0").await;
    release.kubectl("delete ppc boxgate").await;
    release.kubectl("scale deployment boxgate --replicas 3").await;
    release.kubectl("rollout status deployment boxgate --timeout 60s").await;
    for replica in release.pods("proxy").await {
        assert_eq!(visitor.visit(&replica.address()).await, Ok(200));
    }
    release.kubectl("scale deployment boxgate-controller --replicas 1").await;
    release.configure(json!({"apiKey": from_secret("key")})).await;
    release.settle().await;
    assert_eq!(release.status().await["keys"], before["keys"]);
    traffic.assert_unbroken().await;

    // With the API key's Secret gone as well, replicas keep the key that they have.
    release.kubectl("delete secret key boxgate-live").await;
    release.await_event("LiveSecretRecreated").await;
    for replica in release.pods("proxy").await {
        until(Ok(401), async || visitor.visit(&replica.address()).await).await;
    }
    assert_eq!(
        Visitor::sign_in(&release, &release.service()).await.visit(&release.service()).await,
        Ok(200)
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_secret_of_someone_else_is_never_overwritten() {
    let release = Release::demo("foreign", "--set replicas=1").await;
    let reason = async || release.condition("other", "Ready").await.0;
    release.set_secret("key", "key").await;
    release.set_secret("other-live", "theirs").await;
    release.apply(config("other", &json!({"apiKey": from_secret("key")}))).await;
    until("SecretConflict", reason).await;
    assert_eq!(release.secret("other-live", "value").await, "theirs");

    release.kubectl("delete secret other-live").await;
    until("NoReplicas", reason).await;
}
