//! The audit log.

use serde_json::{Value, json};

use super::fixture::*;

async fn lookups(proxy: &Proxy, count: usize) -> Vec<Value> {
    let is_lookup = |line: &Value| line["message"] == "box-api lookup";
    let lines = || proxy.logs().into_iter().filter(is_lookup);
    eventually(async || lines().count() >= count).await;
    lines().collect()
}

#[tokio::test]
async fn each_lookup_leaves_one_line() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let signed = pip().sign(UNREAD);
    let forged = "pip\" result=\"OK";
    signed.to(&proxy).await;
    signed.to(&proxy).await;
    pip().exec(&proxy, "dm.log", &json!({"agent": "opm"})).await;
    pip().named(forged).get(&proxy, UNREAD).await;

    let key = pip().key.fingerprint(ssh_key::HashAlg::Sha256).to_string();
    let fields = ["identity", "fingerprint", "route", "status", "result"];
    let summary = |line: Value| json!(fields.map(|name| &line[name]));
    let lines: Vec<_> = lookups(&proxy, 4).await.into_iter().map(summary).collect();
    let expected = [
        json!(["pip", key, UNREAD, 200, "OK"]),
        json!(["pip", key, UNREAD, 401, "NONCE_REUSED"]),
        json!(["pip", key, "/exec", 403, "FORBIDDEN"]),
        json!([forged, key, UNREAD, 401, "UNAUTHORIZED"]),
    ];
    assert_eq!(lines, expected);
    assert!(!proxy.stderr().contains(&signed.headers[3].1));
}

#[tokio::test]
async fn a_caller_who_hangs_up_is_logged_too() {
    let fleet = Fleet::new();
    let launch = fleet.proxy_running(r#"touch "$FLEET/started"; sleep 300"#);
    let proxy = launch.start().await;
    let call = pip().get(&proxy, UNREAD).spawn();
    eventually(async || fleet.path("started").exists()).await;
    call.abort();
    let line = &lookups(&proxy, 1).await[0];
    assert!(line["identity"] == "pip" && line["result"] == "CANCELLED");
}
