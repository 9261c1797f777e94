//! Just enough of an identity provider to see where a replica sends a browser.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;

use super::visitor::{self, PRIVATE_HOST};

/// The node's address on the network of its Pods.
const NODE_IP: &str = "10.244.0.1";

/// Gives the issuer's URL.
pub async fn start() -> String {
    let listener = TcpListener::bind((NODE_IP, 0)).await.unwrap();
    let issuer = format!("http://{}", listener.local_addr().unwrap());
    let discovery = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    });
    let routes = Router::new()
        .route("/.well-known/openid-configuration", get(Json(discovery)))
        .route("/keys", get(Json(json!({"keys": []}))));
    tokio::spawn(axum::serve(listener, routes).into_future());
    issuer
}

/// Follows a navigation with no session through the replica's two redirects.
pub async fn sign_in_url(address: &str) -> reqwest::Url {
    let redirect = async |request: reqwest::RequestBuilder| {
        let response = request.header("accept", "text/html").send().await.unwrap();
        assert_eq!(response.status(), 302);
        reqwest::Url::parse(response.headers()["location"].to_str().unwrap()).unwrap()
    };
    let login = redirect(visitor::get(address, PRIVATE_HOST, "/")).await;
    let target = format!("{}?{}", login.path(), login.query().unwrap());
    redirect(visitor::get(address, login.host_str().unwrap(), &target)).await
}
