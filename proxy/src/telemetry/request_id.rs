//! The ID that ties an error page, a response, a log line and a span together.

use std::fmt::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use arrayvec::ArrayString;
use http::request::Parts;
use http::{HeaderName, HeaderValue};

pub const HEADER: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone, Copy)]
pub struct RequestId(ArrayString<16>);

impl RequestId {
    /// Never taken from the client, and it tells nothing of how much traffic there is.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        static SCRAMBLE: LazyLock<std::hash::RandomState> =
            LazyLock::new(std::hash::RandomState::new);
        let number =
            std::hash::BuildHasher::hash_one(&*SCRAMBLE, NEXT.fetch_add(1, Ordering::Relaxed));
        let mut text = ArrayString::new();
        write!(text, "{number:016x}").expect("16 digits fit");
        Self(text)
    }

    /// A request that nothing records gets its ID only if it comes to need one.
    pub fn of(request: &Parts) -> Self {
        request.extensions.get().copied().unwrap_or_else(Self::new)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<RequestId> for HeaderValue {
    fn from(id: RequestId) -> Self {
        Self::from_str(id.as_str()).expect("hex digits are valid in a header")
    }
}
