//! A measuring instrument for a preview proxy: the servers behind it and the
//! clients in front of it. Everything runs on one thread and on 127.0.0.1 only.

#![forbid(unsafe_code)]

mod client;
mod clock;
mod options;
mod server;
mod wire;

use std::io;
use std::process::ExitCode;

use options::Options;

const USAGE: &str = "\
usage: rig COMMAND [--option value]...

  serve    --api-port P --guest-port P [--access-latency-us 0] [--access-capacity 0]
           Control plane, and runner plus guest. Capacity 0 is unbounded.
  load     [--connections 64] [--boxes 1] [--body 1k|1m|upload] [--reconnect false]
           [--private false] [--header 'Name: value']
           HTTP/1.1 requests in a closed loop.
  paced    --rate N, and the options of load
           HTTP/1.1 requests in an open loop, N a second.
  streams  [--connections 4] [--streams 16]
           HTTP/2 requests in a closed loop.
  page     [--files 1500]
           Loads a page over a new HTTP/2 connection, again and again.
  wake     --api-port P [--connections 16]
           Requests to stopped boxes, timed from when the service listens.
  ping     [--via upgrade|connect] [--connections 64] [--reconnect false]
           Echoes small messages through tunnels.
  bulk     [--via upgrade|connect] [--direction down|up] [--connections 1]
           Streams bytes through tunnels.
  idle     [--via upgrade|connect] [--connections 5000] [--bytes 64]
           Opens tunnels, echoes --bytes through each, holds them until stdin closes.

Every client takes --port P and [--tls CERTIFICATE], and all but idle [--seconds 3].
A client fails on a wrong status or length.
Each command prints one line of JSON when it is ready or done.";

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let command = args.next().unwrap_or_default();
    let outcome = Options::parse(args).and_then(|options| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(run(&command, options))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rig: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: &str, options: Options) -> io::Result<()> {
    match command {
        "serve" => server::serve(options).await,
        "load" => client::http1::load(options).await,
        "paced" => client::http1::paced(options).await,
        "streams" => client::http2::streams(options).await,
        "page" => client::http2::page(options).await,
        "wake" => client::wake::wake(options).await,
        "ping" => client::tunnels::ping(options).await,
        "bulk" => client::tunnels::bulk(options).await,
        "idle" => client::tunnels::idle(options).await,
        _ => Err(io::Error::other(USAGE)),
    }
}
