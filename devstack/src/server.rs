//! Serving a router.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Router};
use http::StatusCode;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Above what the proxy lets through, plus the lines that it adds.
const MAX_HEADERS: usize = 2048;

/// Accepting fails while descriptors are short, and would spin if retried at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Serves HTTP/1.1 and h2c. Dropping the future closes its connections and runner tunnels too.
pub async fn serve(listener: TcpListener, router: Router) -> Infallible {
    let stopped = CancellationToken::new();
    let _stop = stopped.clone().drop_guard();
    let router = router.layer(Extension(stopped.clone()));
    let mut http = Builder::new(TokioExecutor::new());
    // A real runner accepts a tunnel with no headers at all.
    http.http1().auto_date_header(false).max_headers(MAX_HEADERS);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let service = TowerToHyperService::new(router.clone());
        let connection = http.serve_connection_with_upgrades(TokioIo::new(stream), service);
        tokio::spawn(stopped.clone().run_until_cancelled_owned(connection.into_owned()));
    }
}

pub(crate) fn html(page: &impl askama::Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}
