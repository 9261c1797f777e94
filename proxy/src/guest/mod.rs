//! Everything that touches a box: dialling, pooling, waking, activity and rechecks.

pub mod activity;
pub mod recheck;
pub mod runner;
pub mod wake;

use std::pin::Pin;

use axum::body::Body;
use futures_util::StreamExt;
use http::HeaderValue;
use http_body_util::{BodyStream, StreamBody};
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::activity::Presence;
use crate::app::Worker;
use crate::error::Error;
use crate::limits::LATE_UPLOAD_TIMEOUT;
use crate::net::link::{Link, Protocol};
use crate::net::socket::Socket;
use crate::preview::policy::Grant;

/// Resolves if the API comes to refuse a stream that it once admitted.
pub type Revocation = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

/// An admitted request's time in a box, and the only way to reach one.
pub struct Stay {
    worker: &'static Worker,
    grant: Grant,
    visitor: HeaderValue,
    presence: Presence,
    revocation: Option<Revocation>,
}

impl Stay {
    /// Keeps the box awake until the stay is dropped.
    pub fn begin(
        worker: &'static Worker,
        grant: &Grant,
        visitor: &HeaderValue,
    ) -> Result<Self, Error> {
        let presence = worker.app.activity.enter(worker, grant)?;
        Ok(Self {
            worker,
            grant: grant.clone(),
            visitor: visitor.clone(),
            presence,
            revocation: None,
        })
    }

    pub fn worker(&self) -> &'static Worker {
        self.worker
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// A new stream to the guest's port. Wakes the box if it sleeps.
    pub async fn connect(&self) -> Result<Socket, Error> {
        wake::connect(self.worker, &self.grant).await
    }

    pub fn idle_link(&self, protocol: Protocol) -> Option<Link> {
        self.worker.guest_links.take(&(*self.grant.target(), protocol))
    }

    /// Ends the stay, for a link whose response has been read to its end. `reuse` pools the link.
    pub fn release(mut self, mut link: Link, reuse: Option<Protocol>) {
        let Some(protocol) = reuse else { return };
        if link.is_ready() {
            self.worker.guest_links.put((*self.grant.target(), protocol), link);
        } else if !link.is_closed() {
            tokio::spawn(async move {
                tokio::select! {
                    _ = timeout(LATE_UPLOAD_TIMEOUT, link.finish_upload()) => {}
                    () = self.revoked() => {}
                }
            });
        }
    }

    /// Runs a link whose response is still coming, in a task that does not depend on the client
    /// reading it: an upload goes on, and a revocation ends the stay, even while it does not.
    ///
    /// Send on the result when the response has ended. It is closed if access ends first.
    pub fn stream(mut self, mut link: Link, reuse: Option<Protocol>) -> oneshot::Sender<()> {
        let (on_end, ended) = oneshot::channel();
        tokio::spawn(async move {
            let has_ended = tokio::select! {
                biased;
                ended = ended => ended.is_ok(),
                () = self.revoked() => false,
                never = link.drive() => match never {},
            };
            if has_ended {
                self.release(link, reuse);
            }
        });
        on_end
    }

    /// From the first call on, the stay is an open stream and is rechecked.
    pub fn revoked(&mut self) -> &mut Revocation {
        self.revocation
            .get_or_insert_with(|| recheck::watch(self.worker, &self.grant, &self.visitor))
    }

    /// Fails a request body once access has ended. An HTTP/2 link sends it from a task of its own,
    /// which can outlast the stay, so the body counts toward the box's limit too.
    pub fn until_revoked(&self, body: Body) -> Body {
        let revoked = recheck::signal(self.worker, &self.grant, &self.visitor);
        let presence = self.presence.clone();
        Body::new(StreamBody::new(BodyStream::new(body).map(move |frame| {
            let _held = &presence;
            if revoked.is_cancelled() { Err(axum::Error::new("access was revoked")) } else { frame }
        })))
    }

    /// The little that a tunnel has to keep.
    pub fn into_stream(self) -> (Presence, Revocation) {
        let revocation = self
            .revocation
            .unwrap_or_else(|| recheck::watch(self.worker, &self.grant, &self.visitor));
        (self.presence, revocation)
    }
}
