//! Humans: another service vouches for their `ops_session` cookie.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use url::Url;

use crate::error::{Error, cause_of};
use crate::queue::Queue;

const COOKIE_PREFIX: &[u8] = b"ops_session=";
const DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct SessionChecker {
    http: reqwest::Client,
    url: Url,
    /// Anyone can send a cookie, so the checker is shielded from floods.
    queue: Queue,
}

impl SessionChecker {
    pub fn new(http: reqwest::Client, url: Url) -> Self {
        let queue = Queue::new(32, 512);
        Self { http, url, queue }
    }

    /// The verdict is never cached: signing out takes effect at once.
    pub async fn check(&self, headers: &HeaderMap) -> Result<(), Error> {
        let cookie = session_cookie(headers).ok_or_else(super::no_credentials)?;
        let status = tokio::time::timeout(DEADLINE, self.ask(cookie))
            .await
            .map_err(|_| Error::SessionChecker("no answer in time".into()))??;
        if status.is_success() {
            Ok(())
        } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            Err(Error::SessionChecker(format!("it answered {status}")))
        } else {
            Err(Error::Credentials("the session is not signed in".into()))
        }
    }

    async fn ask(&self, cookie: &[u8]) -> Result<StatusCode, Error> {
        let _turn = self.queue.turn().await?;
        let request = self.http.get(self.url.clone());
        let response = request.header(header::COOKIE, cookie).send().await;
        let response = response.map_err(|error| Error::SessionChecker(cause_of(error)))?;
        Ok(response.status())
    }
}

/// The whole `name=value` pair, as raw bytes: other cookies on the host may hold anything.
fn session_cookie(headers: &HeaderMap) -> Option<&[u8]> {
    let lines = headers.get_all(header::COOKIE).iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b';'))
        .map(<[u8]>::trim_ascii)
        .find(|pair| pair.starts_with(COOKIE_PREFIX) && pair.len() > COOKIE_PREFIX.len())
}
