//! What the API server accepts and refuses.

use serde_json::json;

use crate::support::release::{Release, config, from_secret};
use crate::support::shell::line;

const DRY_RUN: &str = "apply --dry-run=server -f -";

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_malformed_resource_is_refused_with_a_readable_message() {
    let release = Release::prepare("malformed").await;
    let cases = [
        ("apiKey", json!(null), "spec.apiKey: Required value"),
        ("apiKey", json!({"secretKeyRef": {"name": "", "key": "k"}}), "secretKeyRef.name"),
        ("apiKey", json!({"secretKeyRef": {"name": "n"}}), "secretKeyRef.key: Required"),
        ("cookieKey", json!({}), "unknown field"),
        ("cookieKeys", json!({"rotateEvery": "30d"}), "such as 720h"),
        ("cookieKeys", json!({"rotateEvery": "0s"}), "above zero"),
        (
            "cookieKeys",
            json!({"rotateEvery": "1h", "secretKeyRef": {"name": "n", "key": "k"}}),
            "not both",
        ),
        ("cookieKeys", json!({"epoch": -1}), "epoch"),
        ("oidc", json!({"issuer": "id.example.com"}), "must be an http(s) URL"),
        ("oidc", json!({"publicIssuer": "ftp://id.example.com"}), "must be an http(s) URL"),
        (
            "boxApi",
            json!({"ops": [{"name": "o", "verb": "v", "args": [{"name": "n", "type": "text"}]}]}),
            "supported values",
        ),
    ];
    for (field, value, message) in cases {
        let mut spec = json!({"apiKey": from_secret("key")});
        spec[field] = value;
        let refusal =
            release.try_kubectl(DRY_RUN, &config("boxgate", &spec).to_string()).await.unwrap_err();
        assert!(refusal.contains(message), "{spec}: {refusal}");
    }
    let long_name = config(&"a".repeat(64), &json!({"apiKey": from_secret("key")}));
    assert!(
        release
            .try_kubectl(DRY_RUN, &long_name.to_string())
            .await
            .unwrap_err()
            .contains("63 characters")
    );
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_examples_are_accepted() {
    let release = Release::prepare("examples").await;
    release
        .kubectl("apply --dry-run=server -f examples/config.yaml -f examples/config-own-key.yaml")
        .await;
    let manifests =
        line("helm template -n examples boxgate charts/boxgate -f examples/values/layer4.yaml", "")
            .await;
    release.try_kubectl(DRY_RUN, &manifests).await.unwrap();
}
