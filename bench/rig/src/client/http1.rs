//! HTTP/1.1 request load, in a closed loop or at a fixed rate.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::proxy::Proxy;
use super::{PATIENCE, box_id, closed_loop, expect, head, patiently, report, seconds};
use crate::clock::Timer;
use crate::options::Options;
use crate::server::guest::{KIB, MIB, PAYLOAD};
use crate::wire::{CHUNK, Wire};

/// What to ask for, and what must come back.
struct Requests {
    proxy: Proxy,
    /// One for each box.
    heads: Vec<String>,
    /// One cursor for all connections: with more boxes than connections,
    /// requests in flight are for different boxes.
    cursor: AtomicUsize,
    upload: usize,
    download: usize,
    reconnects: bool,
}

impl Requests {
    fn from_options(options: &mut Options) -> io::Result<&'static Self> {
        let (start, upload, download) = match options.or("body", "1k".to_owned())?.as_str() {
            "1k" => ("GET /1k", 0, KIB),
            "1m" => ("GET /1m", 0, MIB),
            "upload" => ("POST /upload", MIB, KIB),
            _ => return Err(io::Error::other("--body is 1k, 1m or upload")),
        };
        let reconnects = options.or("reconnect", false)?;
        let extra = [
            options.optional("header")?,
            (upload > 0).then(|| format!("Content-Length: {upload}")),
            reconnects.then(|| "Connection: close".to_owned()),
        ];
        let extra: String = extra.into_iter().flatten().map(|line| line + "\r\n").collect();
        let prefix = if options.or("private", false)? { "Prv" } else { "Box" };
        let boxes: usize = options.or("boxes", 1)?;
        Ok(Box::leak(Box::new(Self {
            proxy: Proxy::from_options(options)?,
            heads: (0..boxes.max(1))
                .map(|index| head(start, &box_id(prefix, index), &extra))
                .collect(),
            // From a fixed start, short rounds would only ever see the first boxes.
            cursor: AtomicUsize::new(fastrand::usize(..=boxes)),
            upload,
            download,
            reconnects,
        })))
    }

    /// Connections to start with. `None` stands for one that is opened when it is needed.
    async fn connect(&self, count: usize) -> io::Result<Vec<Option<Wire>>> {
        let mut wires = Vec::new();
        for _ in 0..count {
            wires.push(if self.reconnects {
                None
            } else {
                Some(patiently(PATIENCE, self.proxy.wire()).await?)
            });
        }
        Ok(wires)
    }

    /// Makes the next request, and returns its connection if that stays open.
    async fn exchange(&self, wire: Option<Wire>) -> io::Result<Option<Wire>> {
        let mut wire = match wire {
            Some(wire) => wire,
            None => self.proxy.wire().await?,
        };
        let head = &self.heads[self.cursor.fetch_add(1, Relaxed) % self.heads.len()];
        wire.send(head.as_bytes()).await?;
        for _ in 0..self.upload / CHUNK {
            wire.send(&PAYLOAD).await?;
        }
        expect(&mut wire, 200, self.download).await?;
        wire.skip(self.download).await?;
        if self.reconnects {
            // The side that closes first keeps the port in TIME_WAIT, and the client would run out.
            return wire.closed().await.map(|()| None);
        }
        Ok(Some(wire))
    }
}

pub async fn load(mut options: Options) -> io::Result<()> {
    let requests = Requests::from_options(&mut options)?;
    let connections = options.or("connections", 64)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let wires = requests.connect(connections).await?;
    closed_loop(wires, duration, |wire| requests.exchange(wire)).await
}

/// Requests arrive whether or not earlier ones are done, and each is timed from when it was due.
/// So a stall counts against every request that it holds up.
pub async fn paced(mut options: Options) -> io::Result<()> {
    let requests = Requests::from_options(&mut options)?;
    let connections = options.or("connections", 64)?;
    let rate: std::num::NonZeroU32 = options.required("rate")?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let mut spare = requests.connect(connections).await?;
    let (timer, mut tasks, mut latencies) =
        (Timer::new()?, JoinSet::<io::Result<_>>::new(), Vec::new());
    // Poisson arrivals, the same for every proxy.
    let mut random = fastrand::Rng::with_seed(1);
    let start = Instant::now();
    let mut due = start;
    while due < start + duration {
        let wait = due.saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            timer.sleep(wait).await?;
        }
        while let Some(result) = tasks.try_join_next() {
            let (wire, latency) = result??;
            spare.push(wire);
            latencies.push(latency);
        }
        let wire = spare.pop().flatten();
        tasks.spawn(async move { Ok((requests.exchange(wire).await?, due.elapsed())) });
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(rate.get()));
    }
    for result in tokio::time::timeout(PATIENCE, tasks.join_all()).await? {
        latencies.push(result?.1);
    }
    report(latencies, start.elapsed().as_secs_f64())
}
