//! `BOX_API_COMMAND`: one process for each lookup, with no shell.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{MAX_OUTPUT, MAX_WAITING, too_large};
use crate::error::Error;
use crate::ops::{BuiltIn, Given};
use crate::queue::Queue;
use crate::scope::Lookup;

/// Sixteen Python interpreters fit beside the proxy in a small Pod.
const MAX_PROCESSES: usize = 16;
/// How long the children of a command that has exited may keep its output open.
const LINGER: Duration = Duration::from_secs(1);
const LOGGED_STDERR: usize = 500;

/// The proxy's own settings, which include its secrets. The rest of the environment is passed on.
const WITHHELD: [&str; 9] =
    ["BOXGATE_", "BOXLITE_", "BOX_API_", "OIDC_", "OTEL_", "PROXY_", "REDIS_", "TLS_", "TUNNEL_"];

pub(crate) struct Command {
    program: String,
    args: Vec<String>,
    queue: Queue,
}

impl Command {
    pub(super) fn new(program: String, args: Vec<String>) -> Self {
        Self { program, args, queue: Queue::new(MAX_PROCESSES, MAX_WAITING) }
    }

    /// Dropping the future, at the deadline or when the caller hangs up, kills the processes.
    pub(super) async fn run(&self, lookup: &Lookup<'_>) -> Result<Vec<u8>, Error> {
        let _turn = self.queue.turn().await?;
        let failed = |error| Error::Backend(format!("cannot run {}: {error}", self.program));
        let mut child = self.prepare(lookup).spawn().map_err(failed)?;
        let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let exited_long_ago = async {
            drop(child.wait().await);
            tokio::time::sleep(LINGER).await;
            group.kill();
            std::future::pending().await
        };
        let (stdout, stderr) = tokio::select! {
            output = async { tokio::try_join!(read_all(stdout), read_all(stderr)) } => output?,
            never = exited_long_ago => never,
        };
        let status = child.wait().await.map_err(failed)?;
        if status.success() {
            return Ok(stdout);
        }
        let last_words = stderr[stderr.len().saturating_sub(LOGGED_STDERR)..].trim_ascii();
        let last_words = String::from_utf8_lossy(last_words);
        Err(Error::Backend(format!("{status}: {last_words}")))
    }

    fn prepare(&self, lookup: &Lookup<'_>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.args).args(words(lookup));
        command.process_group(0).kill_on_drop(true);
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if WITHHELD.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(&name);
            }
        }
        command
    }
}

/// `verb [positional...] [--name value]... [--agent X]`
fn words(lookup: &Lookup<'_>) -> Vec<String> {
    let mut words = vec![lookup.op().spec.verb.clone()];
    let mut options = Vec::new();
    for argument in lookup.arguments() {
        let option = format!("--{}", argument.spec.name);
        match &argument.value {
            Given::Boolean(on) => options.extend(on.then_some(option)),
            value if argument.spec.positional => words.push(value.to_string()),
            value => options.extend([option, value.to_string()]),
        }
    }
    words.append(&mut options);
    if let Some(agent) = lookup.agent()
        && lookup.op().built_in != Some(BuiltIn::Fleet)
    {
        words.extend(["--agent".into(), agent.into()]);
    }
    words
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    if let Some(pipe) = pipe {
        let mut pipe = pipe.take(MAX_OUTPUT as u64 + 1);
        let read = pipe.read_to_end(&mut output).await;
        read.map_err(|error| Error::Backend(error.to_string()))?;
    }
    if output.len() > MAX_OUTPUT {
        return Err(too_large());
    }
    Ok(output)
}

/// The command and everything that it started. None of it outlives the lookup.
struct Group(Option<Pid>);

impl Group {
    fn kill(&self) {
        if let Some(leader) = self.0 {
            // Fails when all have exited already.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
