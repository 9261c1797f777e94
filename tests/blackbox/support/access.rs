//! Shorthands for asking whether a caller gets in.

use super::{Answer, Preview, Proxy, Reply, SESSION_COOKIE};

impl Proxy {
    /// The `Cookie` header of a new session, from the tunnel's token.
    pub async fn session(&self, app: &Preview) -> String {
        let reply = self.get(app, &app.token_path()).await;
        reply.cookie(SESSION_COOKIE).expect("a token earns a session").stripped().to_string()
    }

    /// Sends a GET, a WebSocket upgrade and a `CONNECT` at once, each with these headers.
    pub async fn every_kind(&self, host: impl AsRef<str>, headers: &[(&str, &str)]) -> Replies {
        let (http, upgrade, connect) = tokio::join!(
            self.get(&host, "/").headers(headers),
            self.get(&host, "/").upgrade().headers(headers),
            self.connect(&host).headers(headers),
        );
        Replies { http, upgrade, connect, case: format!("{} with {headers:?}", host.as_ref()) }
    }
}

#[derive(Debug)]
pub struct Replies {
    pub http: Reply,
    pub upgrade: Reply,
    pub connect: Reply,
    #[expect(dead_code, reason = "failed assertions print it")]
    case: String,
}

impl Replies {
    pub fn each(&self) -> [&Reply; 3] {
        [&self.http, &self.upgrade, &self.connect]
    }

    pub fn statuses(&self) -> [u16; 3] {
        self.each().map(|reply| reply.status.as_u16())
    }

    /// The guest must be an echo server.
    #[track_caller]
    pub fn assert_admitted(&self) -> &Self {
        assert_eq!(self.statuses(), [200, 101, 200], "{self:#?}");
        self
    }

    /// Checks the status, the JSON body for HTTP, and the one line of plain text for `CONNECT`.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str) -> &Self {
        assert_eq!(self.statuses(), [status; 3], "{self:#?}");
        self.http.assert_error(status, code);
        self.upgrade.assert_error(status, code);
        assert_eq!(self.connect.header("content-type"), Some("text/plain; charset=utf-8"));
        assert_eq!(self.connect.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(self.connect.text().lines().count(), 1, "{self:#?}");
        let leaks = |reply: &Reply| reply.text().contains(Answer::INTERNAL_TEXT);
        assert!(!self.each().into_iter().any(leaks), "{self:#?}");
        self
    }
}
