//! Commands that need no platform of their own: `dev`, and the chart's `demo-stack` and `probe`.

mod box_api;
pub mod demo;
mod guest;
pub mod probe;

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;

use axum::Router;
use boxgate_devstack::{Platform, Sandbox, api, preview_host, runner, secret, sign_in};
use futures_util::future::select_all;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::box_api::SampleFleet;
use self::guest::Guest;
use crate::settings::Settings;
use crate::{Failure, Proxy};

/// Browsers resolve every name under `localhost`, and accept `Secure` cookies there without TLS.
const DOMAIN: &str = "dev.localhost";
const DEFAULT_PORT: &str = "4000";
const ANY_LOOPBACK_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// A port has one tunnel, so it takes two boxes to show one server both ways.
const PUBLIC_BOX: &str = "DevPublic001";
const PRIVATE_BOX: &str = "DevPrivate01";

/// Settings that would reach a real deployment, borrow its keys or break the printed URLs.
const IGNORED_PREFIXES: [&str; 9] = [
    "BOXLITE_",
    "BOXGATE_CONFIG",
    "BOX_API_",
    "ENABLE_TLS",
    "OIDC_",
    "PROXY_PROTOCOL_HEADER",
    "REDIS_",
    "TLS_",
    "TUNNEL_COOKIE_KEY",
];

#[derive(clap::Args)]
pub struct Options {
    /// Preview the server on this local port, instead of the sample app
    #[arg(long, value_name = "N")]
    port: Option<NonZeroU16>,

    /// Stop the command after this long without an activity report (at least 60)
    // An open stream is only reported every 50 s.
    #[arg(long, value_name = "SECONDS", default_value_t = 120, requires = "command")]
    #[arg(value_parser = clap::value_parser!(u32).range(60..))]
    idle: u32,

    /// The server's command: started by the first request, stopped when idle and on exit
    #[arg(last = true, requires = "port")]
    command: Vec<OsString>,
}

/// Runs the proxy in front of an embedded platform until it is told to stop.
pub async fn run(options: Options) -> Result<(), Failure> {
    let stop = stop_signal()?;
    let guest = Guest::prepare(&options).await?;
    let (listener, port) = listen(ANY_LOOPBACK_PORT).await?;
    let url = format!("http://127.0.0.1:{port}");
    let (key, token) = (secret::random(), secret::token());

    let platform = Platform::new(&key, &url);
    for (id, token) in [(PUBLIC_BOX, None), (PRIVATE_BOX, Some(token.clone()))] {
        let mut sandbox = Sandbox::new(guest.machine.clone());
        sandbox.members.insert(sign_in::USER.into());
        sandbox.declare(guest.port, token);
        platform.records().boxes.insert(id.into(), sandbox);
    }
    let routes = platform_routes(&platform).merge(sign_in::router(platform, &url, DOMAIN));
    tokio::spawn(boxgate_devstack::serve(listener, routes));

    let fleet = SampleFleet::create()?;
    let var = |name: &str| fleet.setting(name).or_else(|| setting(name, &url, &key));
    let proxy = Proxy::start(Settings::from_vars(&var)?)?;
    guest.check_port_is_its_own(proxy.port()).await?;

    let origin = |id| format!("http://{}:{}", preview_host(id, guest.port, DOMAIN), proxy.port());
    let (public, private) = (origin(PUBLIC_BOX), origin(PRIVATE_BOX));
    announce(&format!(
        "Public   {public}/\n\
         Private  {private}/?boxlite-access-token={token}\n\
         Sign in  {private}/\n\n\
         {}\n\n\
         {} Press Ctrl-C to stop.",
        fleet.instructions(&format!("http://{DOMAIN}:{}", proxy.port())),
        guest.description,
    ));
    proxy.log_listening();

    // No drain: an open tab's event stream would keep a developer waiting for an hour.
    stop.await;
    guest.close().await;
    Ok(())
}

fn setting(name: &str, platform_url: &str, key: &str) -> Option<String> {
    let inherited = std::env::var(name).ok().filter(|value| !value.is_empty());
    Some(match name {
        "PROXY_PORT" => inherited.unwrap_or_else(|| DEFAULT_PORT.into()),
        // Anyone who can reach this sign-in passes it, so it is never offered to the network.
        "PROXY_BIND" => Ipv4Addr::LOCALHOST.to_string(),
        "PROXY_PROTOCOL" => "http".into(),
        "PROXY_DOMAIN" => DOMAIN.into(),
        "PROXY_API_KEY" => key.into(),
        "BOXLITE_API_URL" => format!("{platform_url}/api"),
        "OIDC_DOMAIN" => platform_url.into(),
        "OIDC_CLIENT_ID" => sign_in::CLIENT_ID.into(),
        "OIDC_AUDIENCE" => sign_in::AUDIENCE.into(),
        _ if IGNORED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => {
            return None;
        }
        _ => inherited?,
    })
}

fn platform_routes(platform: &Platform) -> Router {
    api::router(platform.clone()).merge(runner::router(platform.clone()))
}

/// Also returns the port, which the system chooses if `address` has none.
async fn listen(address: SocketAddr) -> Result<(TcpListener, u16), Failure> {
    let bound = TcpListener::bind(address).await;
    bound
        .and_then(|listener| listener.local_addr().map(|local| (listener, local.port())))
        .map_err(|error| Failure::Runtime(format!("cannot listen on {address}: {error}")))
}

/// Starts catching signals at once, and resolves on the first.
fn stop_signal() -> Result<impl Future, Failure> {
    let kinds =
        [SignalKind::interrupt, SignalKind::terminate, SignalKind::hangup, SignalKind::quit];
    let mut signals =
        (kinds.into_iter().map(|kind| signal(kind()))).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

/// Unlike `println!`, survives a reader that has left, as `boxgate dev | head -1` does.
fn announce(text: &str) {
    writeln!(io::stdout(), "{text}").ok();
}
