//! Header names that `http` does not define, and reading comma-separated values.

use http::{HeaderMap, HeaderName};

pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
pub const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub const PLATFORM_AUTHORIZATION: &str = "x-boxlite-authorization";
pub const ACCESS_TOKEN: &str = "x-boxlite-access-token";
pub const DISABLE_CORS: &str = "x-boxlite-disable-cors";
pub const SKIP_WARNING: &str = "x-boxlite-skip-preview-warning";

/// The trimmed items of a list, over all its lines.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

pub fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    items(headers, name).any(|listed| listed.eq_ignore_ascii_case(item.as_bytes()))
}

pub fn starts_with_ignoring_case(bytes: &[u8], prefix: &str) -> bool {
    bytes.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Splits at the first `separator`. Without one, the second part is empty.
pub fn split_once(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    memchr::memchr(separator, bytes).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

/// gRPC-Web, which is ordinary HTTP/1, does not count.
pub fn is_grpc(request: &HeaderMap) -> bool {
    request.get(http::header::CONTENT_TYPE).is_some_and(|value| {
        starts_with_ignoring_case(value.as_bytes(), "application/grpc")
            && !starts_with_ignoring_case(value.as_bytes(), "application/grpc-")
    })
}
