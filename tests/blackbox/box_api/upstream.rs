//! `BOX_API_UPSTREAM`.

use axum::{Json, Router};
use http::{HeaderMap, Uri};
use serde_json::json;

use super::fixture::*;

/// Answers with the target that it was asked for, and the names of the request's headers.
pub fn mirror() -> Server {
    Server::router(Router::new().fallback(async |uri: Uri, headers: HeaderMap| {
        let names: Vec<_> = headers.keys().map(ToString::to_string).collect();
        let fleet = json!([{"node": "pip", "n": 1}, {"node": "opm", "n": 2}]);
        Json(json!({"target": uri.to_string(), "headers": names, "fleet": fleet}))
    }))
}

#[tokio::test]
async fn the_upstream_gets_the_scoped_query_and_none_of_the_callers_headers() {
    let (fleet, upstream) = (Fleet::new(), mirror());
    let launch = fleet.proxy_with("BOX_API_UPSTREAM", &format!("{}/v1/", upstream.url()));
    let proxy = launch.start().await;
    for (signer, route, target) in [
        (pip(), ROUTES[0], "/v1/fleet?agent=pip"),
        (pip(), ROUTES[1], "/v1/threads?agent=pip"),
        (pip(), ROUTES[2], "/v1/unread?agent=pip"),
        (pip(), ROUTES[3], "/v1/dm/log?agent=pip&limit=20"),
        (boss(), ROUTES[2], "/v1/unread"),
    ] {
        let request = signer.get(&proxy, route).header("cookie", "a=b");
        let answer = request.await.json();
        assert_eq!(answer["target"], target);
        let names = answer["headers"].to_string();
        assert!(!names.contains("x-box") && !names.contains("cookie"));
    }
    assert_eq!(pip().get(&proxy, ROUTES[0]).await.rows("fleet"), [1]);
    assert_eq!(boss().get(&proxy, ROUTES[0]).await.rows("fleet"), [1, 2]);
}

#[tokio::test]
async fn anything_but_whole_json_in_a_2xx_is_502() {
    let (fleet, elsewhere) = (Fleet::new(), mirror());
    for answer in [
        "HTTP/1.1 500 X\r\n\r\n{}".to_owned(),
        format!("HTTP/1.1 302 X\r\nlocation: {}\r\n\r\n{{}}", elsewhere.url()),
        "HTTP/1.1 200 X\r\n\r\n<html>".to_owned(),
        "HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\n{}".to_owned(),
        format!("HTTP/1.1 200 X\r\n\r\n{}", json!("x".repeat(4 << 20))),
        String::new(),
    ] {
        let upstream = Server::canned(answer);
        let url = upstream.url().replace("//", "//user:s3cret@");
        let proxy = fleet.proxy_with("BOX_API_UPSTREAM", &url).start().await;
        pip().get(&proxy, UNREAD).await.refused(502);
        proxy.wait_for_log("box-api lookup").await;
        assert!(!proxy.stderr().contains("s3cret"));
    }
}

#[tokio::test]
async fn slow_peers_are_cut_off() {
    let fleet = Fleet::new();
    let silent = Server::raw(async |mut peer| drop(peer.read_to_end().await));
    let launch = fleet.proxy_with("BOX_API_UPSTREAM", &silent.url());
    let proxy = launch.env("BOX_API_SESSION_URL", silent.url());
    let proxy = proxy.start().await;

    let never = futures_util::stream::pending::<std::io::Result<Vec<u8>>>();
    let exec = pip().sign_exec("{}").to(&proxy);
    let (upstream, checker, client) = tokio::join!(
        pip().get(&proxy, UNREAD),
        proxy.get(DOMAIN, UNREAD).header("cookie", "ops_session=1"),
        exec.body(axum::body::Body::from_stream(never)),
    );
    upstream.refused(504);
    checker.refused(503);
    client.refused(408);
}
