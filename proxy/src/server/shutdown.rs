//! From the first signal to the exit.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::Failure;
use crate::app::App;

/// Supervisors and shells often deliver one stop as two signals.
const ECHO: Duration = Duration::from_millis(100);

pub struct Signals([Signal; 2]);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) -> Instant {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Instant::now()
    }
}

pub async fn on_signal(
    app: &App,
    mut signals: Signals,
    accepting: JoinHandle<()>,
) -> Result<(), Failure> {
    let first = signals.next().await;
    let forced = async { while signals.next().await < first + ECHO {} };
    let cut =
        |why| Failure::Runtime(format!("{why}, with {} connections open", app.connections.len()));
    tokio::select! {
        drained = drain(app, accepting) => drained.map_err(|_| cut("SHUTDOWN_TIMEOUT_SEC has passed")),
        () = forced => Err(cut("stopped by a second signal")),
    }
}

async fn drain(app: &App, accepting: JoinHandle<()>) -> Result<(), tokio::time::error::Elapsed> {
    let settings = &app.settings;
    app.is_leaving.store(true, Ordering::Relaxed);
    tracing::info!(delay_sec = settings.shutdown_delay.as_secs(), "shutting down");
    // Load balancers need this long to stop sending new connections.
    sleep(settings.shutdown_delay).await;
    app.draining.cancel();
    let drained = async {
        let _ = accepting.await;
        tracing::info!(connections = app.connections.len(), "draining");
        app.connections.close();
        app.connections.wait().await;
    };
    timeout(settings.shutdown_timeout, drained).await
}
