//! `boxgate demo-stack`: the control plane and runner behind the chart's demo mode.

use std::net::IpAddr;

use boxgate_devstack::{Platform, Sandbox, preview_host, secret};
use url::Url;

use super::guest::{SAMPLE_PORT, start_sample};
use super::{announce, listen, platform_routes, stop_signal};
use crate::Failure;

const BOX_ID: &str = "DemoBox00001";
const PRIVATE_PORT: u16 = SAMPLE_PORT + 1;

#[derive(clap::Args)]
pub struct Options {
    /// The port for both the control plane (under /api) and the runner
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,

    /// The URL at which proxies reach that port
    #[arg(long, value_name = "URL")]
    advertise: Url,

    /// The listen address
    #[arg(long, value_name = "ADDRESS", env = "PROXY_BIND", default_value = "0.0.0.0")]
    bind: IpAddr,

    /// The domain in the preview hosts that are printed
    #[arg(long, env = "PROXY_DOMAIN", default_value = "localhost")]
    domain: String,
}

/// Serves one box that holds the sample app. The runner can reach nothing else.
pub async fn run(options: Options) -> Result<(), Failure> {
    let stop = stop_signal()?;
    let key = std::env::var("PROXY_API_KEY").unwrap_or_default();
    let key = key.trim();
    if key.is_empty() {
        return Err(Failure::Config(vec!["PROXY_API_KEY is required".into()]));
    }
    // Derived, so that it outlives this process and the chart's notes can say how to compute it.
    let token = format!("blt_{}", secret::hash(&format!("boxgate-demo-token:{key}")));

    let mut sandbox = Sandbox::new(start_sample().await?);
    sandbox.declare(SAMPLE_PORT, None);
    sandbox.declare(PRIVATE_PORT, Some(token.clone()));
    let platform = Platform::new(key, options.advertise.as_str());
    // Proxies cache it, so a new one would fail their requests when this Pod is replaced.
    platform.records().runner_key = secret::hash(&format!("boxgate-demo-runner:{key}"));
    platform.records().boxes.insert(BOX_ID.into(), sandbox);

    let (listener, _) = listen((options.bind, options.port).into()).await?;
    tokio::spawn(boxgate_devstack::serve(listener, platform_routes(&platform)));
    let host = |port| preview_host(BOX_ID, port, &options.domain);
    let (public, private) = (host(SAMPLE_PORT), host(PRIVATE_PORT));
    announce(&format!("Public host   {public}\nPrivate host  {private}\nIts token     {token}"));
    stop.await;
    Ok(())
}
