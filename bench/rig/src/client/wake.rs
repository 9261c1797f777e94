//! Requests to stopped boxes, timed from the moment the service listens to the response's head.

use std::io;
use std::time::{Duration, Instant};

use super::proxy::Proxy;
use super::{box_id, drive, expect, head, report, seconds};
use crate::clock;
use crate::options::Options;
use crate::server::guest::KIB;
use crate::wire::Wire;

/// How long a service takes to listen. The range spans several polls, so it favours no phase of them.
const BOOT_MICROS: std::ops::Range<u64> = 100_000..300_000;

pub async fn wake(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::from_options(&mut options)?;
    let api = Proxy::plain(options.required("api-port")?);
    let connections = options.or("connections", 16)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let mut wires = Vec::new();
    for _ in 0..connections {
        wires.push((proxy.wire().await?, api.wire().await?));
    }
    let (results, elapsed) = drive(wires, duration, |(mut proxy, mut api), deadline| async move {
        let mut latencies = Vec::new();
        while Instant::now() < deadline {
            latencies.push(wake_new_box(&mut proxy, &mut api).await?);
        }
        Ok(latencies)
    })
    .await?;
    report(results.concat(), elapsed)
}

async fn wake_new_box(proxy: &mut Wire, api: &mut Wire) -> io::Result<Duration> {
    let id = box_id("Nap", fastrand::usize(..1_000_000_000));
    let listens_at = clock::now() + Duration::from_micros(fastrand::u64(BOOT_MICROS));
    let stop = format!("GET /rig/stop/{id}/{} HTTP/1.1\r\n\r\n", listens_at.as_micros());
    api.send(stop.as_bytes()).await?;
    expect(api, 200, 0).await?;

    proxy.send(head("GET /1k", &id, "").as_bytes()).await?;
    expect(proxy, 200, KIB).await?;
    let latency = clock::now().checked_sub(listens_at);
    proxy.skip(KIB).await?;
    latency.ok_or_else(|| io::Error::other("got an answer before the service listened"))
}
