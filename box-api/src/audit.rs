//! One log line for each lookup.

use std::net::IpAddr;

use ssh_key::Fingerprint;

use crate::error::Error;

/// Filled in as a request advances and written on drop, so a caller who hangs up is logged too.
pub(crate) struct Audit {
    client: IpAddr,
    route: &'static str,
    /// As claimed by the request: proven only if the status is not 401.
    pub identity: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    pub op: Option<String>,
    /// The slice that was read; `*` is the whole fleet.
    pub agent: Option<String>,
    status: Option<u16>,
    result: &'static str,
    detail: Option<String>,
}

impl Audit {
    pub fn begin(client: IpAddr, route: &'static str) -> Self {
        Self {
            client,
            route,
            identity: None,
            fingerprint: None,
            op: None,
            agent: None,
            status: None,
            result: "CANCELLED",
            detail: None,
        }
    }

    pub fn finish(mut self, error: Option<&Error>) {
        let (status, code) = error.map_or((http::StatusCode::OK, "OK"), Error::status_and_code);
        self.status = Some(status.as_u16());
        self.result = code;
        self.detail = error.map(Error::detail);
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        tracing::info!(
            target: "audit",
            identity = self.identity,
            fingerprint = self.fingerprint.map(tracing::field::display),
            route = self.route,
            op = self.op,
            agent = self.agent,
            status = self.status,
            result = self.result,
            detail = self.detail,
            client = %self.client,
            "box-api lookup"
        );
    }
}
