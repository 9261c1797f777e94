//! A small web app, for the browser to use and to misuse.

use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::response::Html;
use axum::routing::{any, get};
use boxgate_devstack::sample;
use http::HeaderMap;

use crate::support::*;

pub const FILES: usize = 1500;
const JAVASCRIPT: [(&str, &str); 1] = [("content-type", "text/javascript")];

/// Takes note of its requests, as [`Call::Unknown`].
#[derive(Default)]
pub struct Site {
    pub calls: Calls,
}

impl Site {
    pub fn server(&self) -> Server {
        let socket = async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(sample::echo);
        let import = |number| format!("import '/modules/{number}';");
        let imports: String = (0..FILES).map(import).collect();
        let module = "globalThis.loaded = (globalThis.loaded ?? 0) + 1";
        let routes = Router::new()
            .route("/", get(Html(include_str!("site.html"))))
            .route("/note", any(note))
            .route("/socket", any(socket))
            .route("/modules", get((JAVASCRIPT, imports)))
            .route("/modules/{number}", get((JAVASCRIPT, module)));
        Server::router(self.calls.watch(routes))
    }
}

async fn note(headers: HeaderMap, body: String) -> Html<String> {
    let origin = headers.get("origin").map(|origin| origin.to_str().unwrap());
    let origin = origin.unwrap_or("nowhere");
    Html(format!(
        "<link rel=icon href=data:,><p>{body} from {origin}.<p><a id=home href=/>Back</a>"
    ))
}
