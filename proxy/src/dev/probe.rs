//! `boxgate probe`: a check for images that hold no curl.

use std::time::Duration;

use http::header::HOST;
use http::{HeaderValue, StatusCode};
use tokio::time::{sleep, timeout};
use url::Url;

use super::announce;
use crate::Failure;

const PATIENCE: Duration = Duration::from_secs(30);
/// So that one connection that hangs does not use up the rest.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    url: Url,

    /// Send this Host header, such as a preview host, instead of the URL's
    #[arg(long)]
    host: Option<HeaderValue>,
}

/// Repeats a GET until it gets a 200.
pub async fn run(Options { url, host }: Options) -> Result<(), Failure> {
    let client = crate::tls::http_client();
    let headers: http::HeaderMap = host.map(|host| (HOST, host)).into_iter().collect();
    let mut last = String::new();
    let attempts = async {
        loop {
            let request = client.get(url.clone()).headers(headers.clone()).timeout(ATTEMPT_LIMIT);
            last = match request.send().await {
                Ok(response) if response.status() == StatusCode::OK => break,
                Ok(response) => response.status().to_string(),
                // The URL may hold a token.
                Err(error) => root_cause(&error.without_url()),
            };
            sleep(PAUSE).await;
        }
    };
    timeout(PATIENCE, attempts).await.map_err(|_| {
        Failure::Runtime(format!("no 200 within {} s; last result: {last}", PATIENCE.as_secs()))
    })?;
    announce("200 OK");
    Ok(())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
