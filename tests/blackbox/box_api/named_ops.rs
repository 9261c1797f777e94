//! `POST /exec` and `GET /ops`.

use serde_json::{Value, json};

use super::fixture::*;

pub const DECLARED: &str = "
boxApi:
  ops:
    - name: thread.view
      verb: thread-view
      description: One thread's messages
      args:
        - {name: limit, type: integer, min: 1, max: 50, default: 10}
        - {name: thread, type: string, required: true, positional: true}
        - {name: raw, type: boolean}
";

pub async fn with_declared_ops(launch: Launch) -> Proxy {
    let launch = launch.file("live.yaml", DECLARED);
    launch.env("BOXGATE_CONFIG", "live.yaml").start().await
}

#[tokio::test]
async fn the_signature_covers_the_body_in_its_own_namespace() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    let body = r#"{"op": "dm.log", "args": {"limit": 1, "agent": null}}"#;
    let mut signed = pip().sign_exec(body);
    let mut altered = signed.clone();
    altered.body = Some(body.replace('1', "2"));
    altered.to(&proxy).await.refused(401);
    let mut other = pip();
    other.namespace = Some("box-api");
    other.sign_exec(body).to(&proxy).await.refused(401);

    let rest = pip().get(&proxy, "/api/box/dm/log?limit=1").await;
    assert_eq!(signed.to(&proxy).await.assert_status(200).body, rest.body);
    signed.to(&proxy).await.refused(401);

    signed = pip().sign_exec(body);
    signed.target += "?agent=opm";
    signed.to(&proxy).await.refused(400);
    proxy.get(DOMAIN, "/exec").await.refused(405);
}

#[tokio::test]
async fn a_line_can_confine_a_key_to_one_namespace() {
    let fleet = Fleet::new();
    fleet.write("signers", pip().line("pip namespaces=\"exec-constrained\""));
    let proxy = fleet.proxy().start().await;
    pip().get(&proxy, UNREAD).await.refused(401);
    let reply = pip().sign_exec(r#"{"op":"fleet.unread"}"#).to(&proxy).await;
    assert_eq!(reply.rows("nodes"), [1]);
}

#[tokio::test]
async fn a_bad_call_is_400_and_says_what_is_wrong() {
    let fleet = Fleet::new();
    let proxy = fleet.proxy().start().await;
    for (body, named) in [
        ("", "JSON"),
        (r#"["dm.log"]"#, "JSON"),
        ("{}", "`op`"),
        (r#"{"op":"dm.send"}"#, "dm.send"),
        (r#"{"op":"dm.log","op":"dm.log"}"#, "duplicate"),
        (r#"{"op":"dm.log","agent":"opm"}"#, "`agent`"),
        (r#"{"op":"dm.log","args":[]}"#, "expected an object"),
        (r#"{"op":"dm.log","args":{"limit":"5"}}"#, "limit"),
        (r#"{"op":"dm.log","args":{"limit":101}}"#, "limit"),
        (r#"{"op":"dm.log","args":{"limit":1,"limit":1}}"#, "limit"),
        (r#"{"op":"dm.log","args":{"agent":["pip"]}}"#, "agent"),
        (r#"{"op":"fleet.unread","args":{"limit":5}}"#, "limit"),
    ] {
        let error = pip().sign_exec(body).to(&proxy).await.refused(400);
        assert!(error.contains(named), "{body}: {error}");
    }
    let huge = pip().sign_exec(" ".repeat(64 * 1024 + 1));
    huge.to(&proxy).await.refused(413);
}

#[tokio::test]
async fn a_declared_op_is_typed_and_scoped() {
    let fleet = Fleet::new();
    let proxy = with_declared_ops(fleet.proxy_running(ECHO_ARGS)).await;
    let view = |args: Value| pip().exec(&proxy, "thread.view", &args);
    let reply = view(json!({"thread": "a-1.b", "raw": true})).await;
    let words = "thread-view a-1.b --limit 10 --raw --agent pip".split(' ');
    assert_eq!(reply.json()["args"], json!(words.collect::<Vec<_>>()));

    let other = view(json!({"thread": "a", "agent": "opm"}));
    other.await.refused(403);
    for thread in ["", "--agent=opm", "a b", "a;id", "$(id)", "a/../b", "@file", "a\n"] {
        let error = view(json!({"thread": thread})).await.refused(400);
        assert!(error.contains("thread"));
    }
    for (args, named) in [
        (json!({}), "thread"),
        (json!({"thread": "a", "limit": -1}), "limit"),
        (json!({"thread": "a", "raw": "yes"}), "raw"),
    ] {
        assert!(view(args).await.refused(400).contains(named));
    }
}

#[tokio::test]
async fn an_upstream_gets_a_declared_op_at_its_verb() {
    let (fleet, upstream) = (Fleet::new(), super::upstream::mirror());
    let proxy = with_declared_ops(fleet.proxy_with("BOX_API_UPSTREAM", &upstream.url())).await;
    let args = json!({"thread": "a+b", "raw": false});
    let answer = pip().exec(&proxy, "thread.view", &args).await.json();
    let target = "/thread-view?agent=pip&limit=10&thread=a%2Bb&raw=false";
    assert_eq!(answer["target"], target);
}

#[tokio::test]
async fn a_data_folder_cannot_answer_declared_ops_and_says_so() {
    let fleet = Fleet::new();
    let proxy = with_declared_ops(fleet.proxy().env("ADMIN_PORT", "0")).await;
    let args = json!({"thread": "a"});
    pip().exec(&proxy, "thread.view", &args).await.refused(502);
    assert!(problems(&proxy).await[0].starts_with("boxApi.ops"));
}

#[tokio::test]
async fn the_list_of_ops_and_the_client_are_public() {
    let fleet = Fleet::new();
    let proxy = with_declared_ops(fleet.proxy_running(ECHO_ARGS)).await;
    let listed = proxy.get(DOMAIN, "/ops").await.assert_status(200).json();
    let ops = listed["ops"].as_array().unwrap();
    let names: Vec<_> = ops.iter().map(|op| op["name"].as_str().unwrap()).collect();
    let expected = "health.check thread.list fleet.unread dm.log thread.view";
    assert_eq!(names.join(" "), expected);
    assert!(ops.iter().all(|op| op["side_effecting"] == false));
    assert_eq!(ops[3]["args"][0]["max"], 100);

    let client = proxy.get(DOMAIN, "/box").await;
    assert!(client.text().starts_with("#!/bin/sh\n"));
    proxy.post(DOMAIN, "/ops").await.refused(405);
}
