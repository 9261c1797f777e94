//! The clients, and what they share: running many at once, checking answers and reporting.

pub mod http1;
pub mod http2;
mod proxy;
pub mod tunnels;
pub mod wake;

use std::io;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::options::Options;
use crate::wire::{Reply, Wire};

const HTTP_PORT: u16 = 3000;
/// How long a proxy may stall before the run fails.
const PATIENCE: Duration = Duration::from_secs(10);
/// Sent with every request, as a small client would.
const HEADERS: [(&str, &str); 4] = [
    ("User-Agent", "rig/1"),
    ("Accept", "*/*"),
    ("Accept-Encoding", "identity"),
    ("Accept-Language", "en"),
];

/// Runs `work` on every connection at once. Returns the results and the seconds taken.
async fn drive<C, T, F>(
    connections: Vec<C>,
    duration: Duration,
    work: impl Fn(C, Instant) -> F,
) -> io::Result<(Vec<T>, f64)>
where
    T: Send + 'static,
    F: Future<Output = io::Result<T>> + Send + 'static,
{
    let start = Instant::now();
    let mut tasks: JoinSet<_> =
        connections.into_iter().map(|connection| work(connection, start + duration)).collect();
    patiently(duration + PATIENCE, async {
        let mut results = Vec::new();
        while let Some(result) = tasks.join_next().await {
            results.push(result??);
        }
        Ok((results, start.elapsed().as_secs_f64()))
    })
    .await
}

/// Has every connection repeat `exchange`, which hands it back each time, and reports the latencies.
async fn closed_loop<C, F>(
    connections: Vec<C>,
    duration: Duration,
    exchange: impl Fn(C) -> F + Copy + Send + 'static,
) -> io::Result<()>
where
    C: Send + 'static,
    F: Future<Output = io::Result<C>> + Send,
{
    let (results, elapsed) = drive(connections, duration, |mut connection, deadline| async move {
        let mut latencies = Vec::new();
        let mut sent = Instant::now();
        while sent < deadline {
            connection = exchange(connection).await?;
            let done = Instant::now();
            latencies.push(done - sent);
            sent = done;
        }
        Ok(latencies)
    })
    .await?;
    report(results.concat(), elapsed)
}

/// Prints the count and the percentiles of `latencies`.
fn report(mut latencies: Vec<Duration>, elapsed: f64) -> io::Result<()> {
    if latencies.is_empty() {
        return Err(io::Error::other("no request completed"));
    }
    latencies.sort_unstable();
    let count = latencies.len();
    let micros = |percent: usize| latencies[count * percent / 100].as_secs_f64() * 1e6;
    println!(
        r#"{{"requests":{count},"seconds":{elapsed:.4},"p50_us":{:.1},"p95_us":{:.1},"p99_us":{:.1}}}"#,
        micros(50),
        micros(95),
        micros(99),
    );
    Ok(())
}

async fn expect(wire: &mut Wire, status: u16, length: usize) -> io::Result<()> {
    check(&wire.reply().await?, status, length)
}

fn check(reply: &Reply, status: u16, length: usize) -> io::Result<()> {
    if reply.status != status {
        return Err(io::Error::other(format!("got status {}, expected {status}", reply.status)));
    }
    if reply.length != length {
        return Err(io::Error::other(format!("got {} bytes, expected {length}", reply.length)));
    }
    Ok(())
}

async fn patiently<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(limit, work).await?
}

fn seconds(options: &mut Options) -> io::Result<Duration> {
    Duration::try_from_secs_f64(options.or("seconds", 3.0)?).map_err(io::Error::other)
}

/// `prefix` has three letters, since a box ID has twelve characters.
fn box_id(prefix: &str, index: usize) -> String {
    format!("{prefix}{index:09}")
}

/// The preview host of a guest port.
fn host(box_id: &str, port: u16) -> String {
    let hex: String = box_id.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("{port}-d-{hex}.proxy.localhost")
}

/// An HTTP/1.1 request head for a box's web port. Each of the `extra` lines ends in CRLF.
fn head(method_and_path: &str, box_id: &str, extra: &str) -> String {
    let common = HEADERS.map(|(name, value)| format!("{name}: {value}\r\n")).concat();
    let host = host(box_id, HTTP_PORT);
    format!("{method_and_path} HTTP/1.1\r\nHost: {host}\r\n{common}{extra}\r\n")
}
