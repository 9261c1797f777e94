//! The `boxgate` program.

use std::process::ExitCode;

use boxgate::settings::Settings;
use boxgate::{Failure, Proxy, dev};
use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SETTINGS_HELP: &str = "\
The proxy is configured by the environment, or by .env files in the working directory.

Required:
  PROXY_PORT        Port to listen on
  PROXY_PROTOCOL    http or https, as browsers see the proxy
  PROXY_API_KEY     The proxy's key for the control plane
  BOXLITE_API_URL   The control plane, ending in /api

Often set:
  PROXY_DOMAIN      Serve only this host and the previews under it
  ADMIN_PORT        Port for /livez, /readyz, /metrics and /status
  BOXGATE_CONFIG    YAML file of settings that apply without a restart

docs/settings.md lists the rest. To try it with no set-up, run `boxgate dev`.
Exit codes: 0 clean, 1 failure or forced stop, 2 bad configuration.";

/// The front door to sandboxes: checks access, wakes the box, and tunnels HTTP, WebSocket and TCP.
#[derive(Parser)]
#[command(version, after_help = SETTINGS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy (the default)
    #[command(after_help = SETTINGS_HELP)]
    Serve,
    /// Run the proxy on this computer, in front of a sample app or your own server
    Dev(dev::Options),
    /// Run the control plane and runner of the Helm chart's demo
    DemoStack(dev::demo::Options),
    /// Get a URL, retrying for up to 30 s, and succeed once it answers 200
    Probe(dev::probe::Options),
}

fn main() -> ExitCode {
    let command = Cli::parse().command.unwrap_or(Command::Serve);
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(command));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("boxgate: {failure}");
            failure.exit_code()
        }
    }
}

async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Serve => Proxy::start(Settings::from_env()?)?.run_until_signal().await,
        Command::Dev(options) => dev::run(options).await,
        Command::DemoStack(options) => dev::demo::run(options).await,
        Command::Probe(options) => dev::probe::run(options).await,
    }
}
