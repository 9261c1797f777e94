//! A box that is a local command: started on demand, stopped when idle.

use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{DialError, Machine, StartError, dial_loopback};

/// Under the proxy's wake deadline, so that the hint is printed before a visitor's request fails.
const LISTEN_PATIENCE: Duration = Duration::from_secs(20);
/// From SIGTERM to SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(2);
const STOP_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Stopped,
    /// Running, but its port has not answered yet.
    Starting,
    Serving,
    Stopping,
}

/// The command runs in a process group of its own, so that its children stop with it.
#[derive(Clone)]
pub struct CommandBox(Arc<Inner>);

struct Inner {
    command: Mutex<Command>,
    name: String,
    port: u16,
    idle: Duration,
    report: Box<dyn Fn(&str) + Send + Sync>,
    state: watch::Sender<State>,
    activity: Notify,
    closed: CancellationToken,
}

impl CommandBox {
    /// The command should listen on `port`, and is stopped after `idle` without an activity report.
    /// `report` gets one sentence for its user whenever it starts, stops or fails.
    pub fn new(
        program: &OsStr,
        arguments: &[OsString],
        port: u16,
        idle: Duration,
        report: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let mut command = Command::new(program);
        // Its input is a pipe that stays open: a background group may not read the terminal, and
        // many dev servers exit at the end of their input.
        command
            .args(arguments)
            .env("PORT", port.to_string())
            .stdin(Stdio::piped())
            .process_group(0);
        Self(Arc::new(Inner {
            command: Mutex::new(command),
            name: format!("`{}`", program.display()),
            port,
            idle,
            report: Box::new(report),
            state: watch::Sender::new(State::Stopped),
            activity: Notify::new(),
            closed: CancellationToken::new(),
        }))
    }

    /// Stops the command for good, and returns once it is gone.
    pub async fn close(&self) {
        self.0.closed.cancel();
        self.0.leave(|state| state != State::Stopped).await;
    }
}

impl Machine for CommandBox {
    fn dial(&self, _port: u16) -> BoxFuture<'_, Result<TcpStream, DialError>> {
        Box::pin(async {
            let state = *self.0.state.borrow();
            if matches!(state, State::Stopped | State::Stopping) {
                return Err(DialError::NotRunning);
            }
            // Until it listens it counts as not running, so that a request which is no part of the
            // wake (a later one, or one through another box) waits instead of getting a 502.
            let stream = match dial_loopback(self.0.port).await {
                Err(_) if state == State::Starting => return Err(DialError::NotRunning),
                dialled => dialled?,
            };
            self.0.advance(State::Starting, State::Serving);
            Ok(stream)
        })
    }

    /// Waits for the proxy's first successful dial, so that a command that dies before it listens
    /// fails the request at once instead of at the wake deadline.
    fn ensure_ready(&self) -> BoxFuture<'_, Result<(), StartError>> {
        let Inner { name, port, report, .. } = &*self.0;
        Box::pin(async move {
            self.0.leave(|state| state == State::Stopping).await;
            if self.0.advance(State::Stopped, State::Starting) {
                self.0.start();
            }
            match timeout(LISTEN_PATIENCE, self.0.leave(|state| state == State::Starting)).await {
                Ok(State::Serving) => Ok(()),
                Ok(_) => Err(StartError::Failed),
                Err(_) => {
                    report(&format!("{name} is running, but nothing listens on port {port} yet."));
                    Ok(())
                }
            }
        })
    }

    fn record_activity(&self) {
        self.0.activity.notify_one();
    }
}

impl Inner {
    /// Moves from one state to another, unless the box is in some other state.
    fn advance(&self, from: State, to: State) -> bool {
        self.state.send_if_modified(|state| {
            let applies = *state == from;
            if applies {
                *state = to;
            }
            applies
        })
    }

    /// Waits until `waiting` no longer holds, and returns the state that ended the wait.
    async fn leave(&self, waiting: impl Fn(State) -> bool) -> State {
        let mut states = self.state.subscribe();
        states.wait_for(|state| !waiting(*state)).await.map_or(State::Stopped, |state| *state)
    }

    fn start(self: &Arc<Self>) {
        if !self.closed.is_cancelled() {
            match self.command.lock().spawn() {
                Ok(child) => {
                    (self.report)(&format!("Started {}.", self.name));
                    tokio::spawn(self.clone().supervise(child));
                    return;
                }
                Err(error) => (self.report)(&format!("Cannot start {}: {error}.", self.name)),
            }
        }
        self.state.send_replace(State::Stopped);
    }

    async fn supervise(self: Arc<Self>, mut child: Child) {
        let Self { name, idle, .. } = &*self;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let _input = child.stdin.take();
        let again = "The next request starts it again.";
        let ending = tokio::select! {
            status = child.wait() => match status {
                Ok(status) => format!("{name} exited ({status}). {again}"),
                Err(error) => format!("Lost track of {name}: {error}. {again}"),
            },
            () = self.idleness() => format!("Stopping {name}, idle for {} s. {again}", idle.as_secs()),
            () = self.closed.cancelled() => format!("Stopping {name}."),
        };
        self.state.send_replace(State::Stopping);
        (self.report)(&ending);
        if let Some(group) = group {
            stop_group(group, &mut child).await;
        }
        self.state.send_replace(State::Stopped);
    }

    async fn idleness(&self) {
        while timeout(self.idle, self.activity.notified()).await.is_ok() {}
    }
}

/// Signalling fails only when the group is already gone, which is the aim.
async fn stop_group(group: Pid, leader: &mut Child) {
    kill_process_group(group, Signal::TERM).ok();
    let gone = async {
        leader.wait().await.ok();
        while test_kill_process_group(group).is_ok() {
            sleep(STOP_POLL).await;
        }
    };
    if timeout(STOP_GRACE, gone).await.is_err() {
        kill_process_group(group, Signal::KILL).ok();
        leader.wait().await.ok();
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test]
    async fn reports_keep_the_command_running_and_their_absence_stops_it() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let idle = Duration::from_millis(500);
        let machine = CommandBox::new("cat".as_ref(), &[], port, idle, |_| {});
        for _ in 0..2 {
            assert!(matches!(machine.dial(port).await, Err(DialError::NotRunning)));
            let (ready, dialed) = tokio::join!(biased; machine.ensure_ready(), machine.dial(port));
            assert!(ready.is_ok() && dialed.is_ok());

            sleep(idle / 5).await;
            let reported = Instant::now();
            machine.record_activity();
            machine.0.leave(|state| state != State::Stopped).await;
            assert!(reported.elapsed() >= idle);
        }
    }
}
