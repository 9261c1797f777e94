//! Clients of tunnels: bulk streams, idle tunnels, small messages and set-up.

use std::io;
use std::str::FromStr;
use std::time::Instant;

use super::proxy::Proxy;
use super::{HTTP_PORT, PATIENCE, box_id, closed_loop, drive, expect, host, patiently, seconds};
use crate::options::Options;
use crate::server::guest::{PAYLOAD, Stream};
use crate::wire::{CHUNK, Wire};

const MESSAGE_BYTES: usize = 64;

#[derive(Clone, Copy)]
enum Via {
    Upgrade,
    Connect,
}

impl FromStr for Via {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "upgrade" => Ok(Self::Upgrade),
            "connect" => Ok(Self::Connect),
            _ => Err(()),
        }
    }
}

pub async fn bulk(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::from_options(&mut options)?;
    let via = options.or("via", Via::Upgrade)?;
    let stream = match options.or("direction", "down".to_owned())?.as_str() {
        "down" => Stream::Source,
        "up" => Stream::Sink,
        _ => return Err(io::Error::other("--direction is down or up")),
    };
    let connections = options.or("connections", 1)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let mut wires = Vec::new();
    for _ in 0..connections {
        wires.push(patiently(PATIENCE, open(&proxy, via, stream)).await?);
    }
    let (results, elapsed) = drive(wires, duration, |mut wire, deadline| async move {
        let mut bytes = 0;
        while Instant::now() < deadline {
            match stream {
                Stream::Source => wire.skip(CHUNK).await?,
                _ => wire.send(&PAYLOAD).await?,
            }
            bytes += CHUNK;
        }
        Ok(bytes)
    })
    .await?;
    println!(r#"{{"bytes":{},"seconds":{elapsed:.4}}}"#, results.iter().sum::<usize>());
    Ok(())
}

pub async fn idle(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::from_options(&mut options)?;
    let via = options.or("via", Via::Upgrade)?;
    let connections = options.or("connections", 5000)?;
    let bytes = options.or("bytes", 64)?;
    options.finish()?;
    let message = PAYLOAD.get(..bytes).ok_or_else(|| io::Error::other("--bytes is too large"))?;

    let mut wires = Vec::with_capacity(connections);
    for _ in 0..connections {
        let tunnel = async {
            let mut wire = open(&proxy, via, Stream::Echo).await?;
            wire.send(message).await?;
            wire.skip(bytes).await?;
            Ok(wire)
        };
        wires.push(patiently(PATIENCE, tunnel).await?);
    }
    println!(r#"{{"connections":{connections}}}"#);
    io::copy(&mut io::stdin(), &mut io::sink())?;

    // A proxy that saved memory by dropping tunnels fails here.
    for wire in &mut wires {
        wire.send(b"x").await?;
        patiently(PATIENCE, wire.skip(1)).await?;
    }
    Ok(())
}

pub async fn ping(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::from_options(&mut options)?;
    let via = options.or("via", Via::Upgrade)?;
    let connections = options.or("connections", 64)?;
    let reconnects = options.or("reconnect", false)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let mut wires = Vec::new();
    for _ in 0..connections {
        wires.push(patiently(PATIENCE, open(&proxy, via, Stream::Echo)).await?);
    }
    let proxy = &*Box::leak(Box::new(proxy));
    closed_loop(wires, duration, move |mut wire| async move {
        if reconnects {
            drop(wire);
            wire = open(proxy, via, Stream::Echo).await?;
        }
        wire.send(&PAYLOAD[..MESSAGE_BYTES]).await?;
        wire.skip(MESSAGE_BYTES).await?;
        Ok(wire)
    })
    .await
}

async fn open(proxy: &Proxy, via: Via, stream: Stream) -> io::Result<Wire> {
    let (request, status) = match via {
        Via::Connect => {
            let host = host(&box_id("Box", 0), stream.port());
            (format!("CONNECT {host}:443 HTTP/1.1\r\nHost: {host}:443\r\n\r\n"), 200)
        }
        Via::Upgrade => {
            let request = format!(
                "GET {} HTTP/1.1\r\nHost: {}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n",
                stream.path(),
                host(&box_id("Box", 0), HTTP_PORT)
            );
            (request, 101)
        }
    };
    let mut wire = proxy.wire().await?;
    wire.send(request.as_bytes()).await?;
    expect(&mut wire, status, 0).await?;
    Ok(wire)
}
