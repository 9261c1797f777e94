//! The sample app: a page with a form, an event stream and a WebSocket echo.

use std::convert::Infallible;
use std::time::Duration;

use askama::Template;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Form, Router};
use futures_util::stream;
use http::HeaderMap;
use serde::Deserialize;

use crate::server::html;

const SHOWN_HEADERS: [&str; 3] = ["Host", "X-Forwarded-For", "X-Forwarded-Proto"];

#[derive(Template)]
#[template(path = "sample.html")]
struct Page<'a> {
    message: Option<String>,
    headers: Vec<(&'static str, &'a str)>,
}

#[derive(Deserialize)]
struct Submission {
    message: Option<String>,
}

pub fn router() -> Router {
    Router::new()
        .route("/", get(async |headers| page(&headers, None)).post(submit))
        .route("/events", get(events))
        .route("/ws", get(async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(echo)))
}

async fn submit(headers: HeaderMap, Form(form): Form<Submission>) -> Response {
    page(&headers, form.message)
}

fn page(headers: &HeaderMap, message: Option<String>) -> Response {
    let shown = |name| Some((name, headers.get(name)?.to_str().ok()?));
    html(&Page { message, headers: SHOWN_HEADERS.into_iter().filter_map(shown).collect() })
}

async fn events() -> impl IntoResponse {
    let seconds = tokio::time::interval(Duration::from_secs(1));
    Sse::new(stream::unfold((seconds, 1_u64), async |(mut seconds, tick)| {
        seconds.tick().await;
        let event = Event::default().data(format!("tick {tick}"));
        Some((Ok::<_, Infallible>(event), (seconds, tick + 1)))
    }))
}

/// Sends every text or binary message back.
pub async fn echo(mut socket: WebSocket) {
    while let Some(Ok(message)) = socket.recv().await {
        let is_data = matches!(message, Message::Text(_) | Message::Binary(_));
        if is_data && socket.send(message).await.is_err() {
            break;
        }
    }
}
