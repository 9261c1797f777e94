//! A runner that is also every guest, which halves the descriptors that the test needs.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::routing::{get, post};
use futures_util::TryStreamExt;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;

use crate::support::{Raw, Server, endless_body};

pub fn runner() -> Server {
    let app = Router::new()
        .route("/", get("hello"))
        .route("/endless", get(async || endless_body()))
        .route("/upload", post(measure))
        .route("/ws", get(echo));
    Server::raw(move |mut proxy| {
        let app = TowerToHyperService::new(app.clone());
        async move {
            proxy.read_head().await;
            proxy.send("HTTP/1.1 200 OK\r\n\r\n").await;
            let guest = http1::Builder::new().serve_connection(TokioIo::new(proxy.stream), app);
            guest.with_upgrades().await.ok();
        }
    })
}

async fn measure(body: Body) -> String {
    let add = async |total, data: Bytes| Ok(total + data.len());
    let total = body.into_data_stream().try_fold(0, add).await;
    total.unwrap().to_string()
}

/// Echoes frames as bytes: a WebSocket library's buffers would take gigabytes here.
async fn echo(request: Request) -> (StatusCode, [(&'static str, &'static str); 2]) {
    tokio::spawn(async {
        let upgraded = hyper::upgrade::on(request).await.unwrap();
        let parts = upgraded.downcast::<TokioIo<_>>().unwrap();
        Raw::new(parts.io.into_inner()).echo().await;
    });
    let headers = [("connection", "upgrade"), ("upgrade", "websocket")];
    (StatusCode::SWITCHING_PROTOCOLS, headers)
}
