//! What `boxgate dev` previews: the sample app, a running server, or a command.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use boxgate_devstack::{CommandBox, LocalServer, Machine, dial_loopback, sample};

use super::{ANY_LOOPBACK_PORT, Options, listen};
use crate::Failure;

/// The port in the sample app's preview hosts. It really listens on any free one.
pub(super) const SAMPLE_PORT: u16 = 3000;

pub(super) struct Guest {
    pub machine: Arc<dyn Machine>,
    pub port: u16,
    pub description: String,
    /// The port that the user named.
    local_port: Option<u16>,
    command: Option<CommandBox>,
}

impl Guest {
    pub async fn prepare(options: &Options) -> Result<Self, Failure> {
        let local_port = options.port.map(u16::from);
        let mut command = None;
        let (machine, description): (Arc<dyn Machine>, _) =
            match (local_port, options.command.split_first()) {
                (None, _) => (start_sample().await?, "These lead to a sample app.".into()),
                (Some(port), None) => (
                    Arc::new(LocalServer(port)),
                    format!("These lead to your server on port {port}."),
                ),
                (Some(port), Some((program, arguments))) => {
                    let idle = Duration::from_secs(options.idle.into());
                    let machine =
                        command.insert(CommandBox::new(program, arguments, port, idle, report));
                    let text = format!("The first request starts `{}`.", program.display());
                    (Arc::new(machine.clone()), text)
                }
            };
        let port = local_port.unwrap_or(SAMPLE_PORT);
        Ok(Self { machine, port, description, local_port, command })
    }

    /// Otherwise the previews would show the proxy itself, or some other program.
    pub async fn check_port_is_its_own(&self, proxy_port: u16) -> Result<(), Failure> {
        match self.local_port {
            Some(port) if port == proxy_port => Err(Failure::Config(vec![format!(
                "--port {port} is the proxy's own port: set PROXY_PORT to another"
            )])),
            Some(port) if self.command.is_some() && dial_loopback(port).await.is_ok() => {
                Err(Failure::Runtime(format!(
                    "port {port} is already in use, so the command could not listen on it: \
                     stop that server, or leave the command out to preview it"
                )))
            }
            _ => Ok(()),
        }
    }

    pub async fn close(&self) {
        if let Some(command) = &self.command {
            command.close().await;
        }
    }
}

pub(super) async fn start_sample() -> Result<Arc<dyn Machine>, Failure> {
    let (listener, port) = listen(ANY_LOOPBACK_PORT).await?;
    tokio::spawn(boxgate_devstack::serve(listener, sample::router()));
    Ok(Arc::new(LocalServer(port)))
}

/// After a hang-up there is no terminal to write to, and the command must be stopped all the same.
fn report(event: &str) {
    writeln!(io::stderr(), "boxgate: {event}").ok();
}
