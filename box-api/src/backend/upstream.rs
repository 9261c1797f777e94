//! `BOX_API_UPSTREAM`: one GET for each lookup. None of the caller's headers go with it.

use http::header;
use url::Url;

use super::{MAX_OUTPUT, MAX_WAITING, too_large};
use crate::error::{Error, cause_of};
use crate::queue::Queue;
use crate::scope::Lookup;

/// With answers of the largest size, this many take 128 MiB.
const MAX_CALLS: usize = 32;

pub(crate) struct Upstream {
    http: reqwest::Client,
    base: Url,
    queue: Queue,
}

impl Upstream {
    pub(super) fn new(http: reqwest::Client, base: Url) -> Self {
        let queue = Queue::new(MAX_CALLS, MAX_WAITING);
        Self { http, base, queue }
    }

    pub(super) async fn get(&self, lookup: &Lookup<'_>) -> Result<Vec<u8>, Error> {
        let _turn = self.queue.turn().await?;
        let failed = |error| Error::Backend(cause_of(error));
        let request = self.http.get(self.url(lookup));
        let request = request.header(header::ACCEPT, "application/json");
        let mut response = request.send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(Error::Backend(format!("it answered {}", response.status())));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_OUTPUT {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn url(&self, lookup: &Lookup<'_>) -> Url {
        let op = lookup.op();
        let path = op.built_in.map_or(op.spec.verb.as_str(), |built_in| {
            built_in.route().trim_start_matches("/api/box/")
        });
        let mut url = self.base.clone();
        url.set_path(&[self.base.path().trim_end_matches('/'), path].join("/"));
        if let Some(agent) = lookup.agent() {
            url.query_pairs_mut().append_pair("agent", agent);
        }
        for argument in lookup.arguments() {
            let (name, value) = (&argument.spec.name, argument.value.to_string());
            url.query_pairs_mut().append_pair(name, &value);
        }
        url
    }
}
