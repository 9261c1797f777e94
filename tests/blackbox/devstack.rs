//! The embedded platform keeps to BoxLite's wire, since every other test leans on it.

use boxgate_devstack::{Principal, StartError, secret, sign_in};
use serde_json::{Value, json};

use crate::support::*;

fn call(stack: &Stack, method: &str, path: &str, bearer: &str) -> Request {
    let request = stack.api.request(method, &format!("/api{path}"));
    request.header("authorization", format!("Bearer {bearer}"))
}

#[tokio::test]
async fn access_depends_on_the_body_and_the_tunnel() {
    let stack = Stack::start();
    let sandbox = stack.add_box();
    sandbox.public(1, Server::echo());
    let token = sandbox.private(2, Server::echo()).token;
    sandbox.private(3, Server::echo()).revoke();

    // Public, private, revoked, undeclared.
    for (body, statuses) in [
        (json!({}), [200, 200, 404, 404]),
        (json!({ "token": token }), [200, 200, 404, 404]),
        (json!({ "token": "" }), [200, 403, 404, 404]),
        (json!({ "userId": USER }), [200, 200, 404, 404]),
        (json!({ "userId": "stranger" }), [404; 4]),
        (json!({ "userId": USER, "token": "wrong" }), [200, 403, 404, 404]),
        (json!({ "userId": "stranger", "token": "wrong" }), [404; 4]),
        (json!({ "other": "" }), [400; 4]),
        (json!({ "token": null }), [400; 4]),
        (json!({ "token": "t".repeat(257) }), [400; 4]),
        (json!({ "userId": "u".repeat(129) }), [400; 4]),
        (Value::Null, [400; 4]),
    ] {
        for (port, status) in (1..).zip(statuses) {
            let path = format!("/preview/{}/tunnels/{port}/access", sandbox.id);
            let reply = call(&stack, "POST", &path, PROXY_KEY).json(&body).await;
            assert_eq!(reply.status, status, "{body} on port {port}");
        }
    }
}

#[tokio::test]
async fn each_call_wants_its_own_credential() {
    let stack = Stack::start();
    let id = stack.private(Server::echo()).sandbox.id;
    stack.add_bearer("outsider", Principal::User("outsider".into()));

    let bearers = [PROXY_KEY, API_KEY, USER_TOKEN, "outsider", "unknown"];
    for (method, path, statuses) in [
        ("GET", "/config".into(), [200; 5]),
        ("GET", format!("/preview/{id}/inbound"), [200, 401, 401, 401, 401]),
        ("GET", format!("/preview/{id}/access"), [404, 200, 200, 404, 401]),
        ("GET", format!("/preview/{id}/tunnels/3000/session"), [400, 400, 200, 404, 401]),
        ("POST", format!("/preview/{id}/ensure-ready"), [204, 401, 401, 401, 401]),
        ("GET", format!("/runners/by-box/{id}"), [200, 401, 401, 401, 401]),
        ("POST", format!("/box/{id}/last-activity"), [201, 401, 401, 401, 401]),
    ] {
        for (bearer, status) in bearers.into_iter().zip(statuses) {
            let reply = call(&stack, method, &path, bearer).await;
            assert_eq!(reply.status, status, "{path} with {bearer}");
        }
        let with_null = call(&stack, method, &path, PROXY_KEY).json(&Value::Null).await;
        assert_eq!(with_null.assert_status(400).json()["path"], format!("/api{path}"));
    }
}

#[tokio::test]
async fn a_handoff_ticket_is_good_once() {
    let stack = Stack::start();
    let handoff = |body| call(&stack, "POST", "/preview/tunnel-handoff", PROXY_KEY).json(&body);
    let issued = handoff(json!({ "grant": "opaque" })).await.json();
    assert_eq!(handoff(issued.clone()).await.json(), json!({ "grant": "opaque" }));
    handoff(issued).await.assert_status(403);
    for body in [json!({}), json!({ "grant": "" }), json!({ "grant": "a", "ticket": "b" })] {
        handoff(body).await.assert_status(400);
    }
}

#[tokio::test]
async fn the_runner_reaches_only_declared_ports_of_running_boxes() {
    let stack = Stack::start();
    let app = stack.public(Server::raw(Raw::echo));
    let (id, key) = (&app.sandbox.id, stack.platform.records().runner_key.clone());
    let dial = |port: u16, key: &str| {
        let target = format!("/v1/boxes/{id}/network/tunnel?port={port}");
        stack.runner.request("CONNECT", &target).header(BEARER_HEADER, format!("Bearer {key}"))
    };

    let mut tunnel = dial(3000, &key).tunnel().await;
    tunnel.send("ping").await;
    tunnel.finish().await;
    assert_eq!(tunnel.read_to_end().await, "ping");

    dial(3000, "wrong").await.assert_error(401, "UNAUTHORIZED");
    dial(0, &key).await.assert_status(400);
    dial(app.guest.port(), &key).await.assert_status(502);

    app.sandbox.stop().await;
    assert_eq!(dial(3000, &key).await.assert_status(409).json()["code"], "box_not_running");
    let wake = || call(&stack, "POST", &format!("/preview/{id}/ensure-ready"), PROXY_KEY);
    app.sandbox.refuse_wake(Some(StartError::AutoResumeOff));
    wake().await.assert_status(409);
    app.sandbox.refuse_wake(None);
    wake().await.assert_status(204);
    dial(3000, &key).await.assert_status(200);
}

#[tokio::test]
async fn a_code_needs_its_verifier_and_is_good_once() {
    let stack = Stack::start();
    let callback = format!("http://{DOMAIN}/callback");
    let authorize = |callback: &str| {
        let (client, challenge) = (sign_in::CLIENT_ID, secret::hash("verifier"));
        format!(
            "/authorize?response_type=code&client_id={client}&redirect_uri={callback}\
             &code_challenge={challenge}&code_challenge_method=S256"
        )
    };
    stack.idp.request("GET", &authorize("http://elsewhere.test/callback")).await.assert_status(400);

    for attempts in [[("verifier", 200), ("verifier", 400)], [("guess", 400), ("verifier", 400)]] {
        let url = stack.approve(&(stack.idp.url() + &authorize(&callback)), USER).await;
        for (verifier, status) in attempts {
            let form = [
                ("grant_type", "authorization_code"),
                ("code", url.split_once("?code=").unwrap().1),
                ("redirect_uri", &callback),
                ("code_verifier", verifier),
            ];
            stack.idp.request("POST", "/token").form(&form).await.assert_status(status);
        }
    }
}

#[tokio::test]
async fn a_hang_up_sends_no_byte() {
    let stack = Stack::start();
    stack.answer(Call::Config, Answer::HangUp);
    let mut client = Raw::connect(stack.api.port()).await;
    client.send("GET /api/config HTTP/1.1\r\nHost: api\r\n\r\n").await;
    assert_eq!(client.read_to_end().await, "");
}
