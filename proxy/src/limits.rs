//! The fixed limits and deadlines that face clients and guests. `docs/limits-and-faults.md` lists them.

use std::time::Duration;

/// Of one request or response head.
pub const MAX_HEADER_BYTES: u32 = 128 * 1024;
/// hyper allocates 32 bytes a line for every head. At 256 that is the size of its read buffers,
/// and the two would keep filling the same pages of the allocator.
pub const MAX_HEADER_LINES: usize = 280;
/// Of one HTTP/2 client connection.
pub const MAX_STREAMS: u32 = 256;
/// Requests that wait for one box to wake.
pub const MAX_WAKE_WAITERS: usize = 4096;
/// Access checks that one worker has in flight.
pub const MAX_CHECKS_IN_FLIGHT: usize = 2048;
/// Of each cache.
pub const MAX_CACHE_ENTRIES: u64 = 50_000;
/// Of the warning page's form, which holds one escaped URL.
pub const MAX_FORM_BYTES: usize = 256 * 1024;
/// A connection whose requests have moved this much is closed when memory is short.
pub const LARGE_TRANSFER_BYTES: usize = 64 * 1024;

/// For a PROXY preamble with the TLS handshake, for a request head, and for a form.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 600 s for which Google's load balancers reuse a connection.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(620);
/// A client that has closed its sending half may still be reading. It is taken to be gone once
/// there has been nothing to send it for this long.
pub const HUNG_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// For a client that neither reads nor acknowledges what it is sent.
pub const STALLED_CLIENT_TIMEOUT: Duration = Duration::from_mins(10);
/// For a guest's response head, counted from the last byte of the request.
pub const RESPONSE_HEAD_TIMEOUT: Duration = Duration::from_mins(10);
/// For the rest of an upload whose response has ended.
pub const LATE_UPLOAD_TIMEOUT: Duration = Duration::from_mins(10);
/// For silence in a tunnel that one side has closed.
pub const HALF_CLOSED_TIMEOUT: Duration = Duration::from_mins(5);
