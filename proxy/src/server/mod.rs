//! Starts the proxy: its listeners, worker threads and background tasks.

mod admin;
pub mod certificate;
pub mod client_io;
mod connection;
mod destination;
mod listener;
pub mod peer;
mod preamble;
mod router;
mod shutdown;
mod watchdog;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use self::shutdown::Signals;
use crate::Failure;
use crate::app::{App, Worker};
use crate::settings::Settings;
use crate::settings::api_key::ApiKeys;
use crate::settings::watch::FileWatch;
use crate::telemetry::Exporters;

/// Enough to finish one round of ready connections before taking on the next. With tokio's 61,
/// a busy worker merges rounds into batches so large that it and its peers take turns idling.
const TASKS_BETWEEN_POLLS: u32 = 1024;

pub struct Proxy {
    app: &'static App,
    port: u16,
    admin_port: Option<u16>,
    signals: Signals,
    accepting: JoinHandle<()>,
    exporters: Exporters,
}

impl Proxy {
    /// Sets up logging and begins to serve. The caller's runtime gets the background work.
    pub fn start(mut settings: Settings) -> Result<Self, Failure> {
        let exporters = Exporters::start(&settings.telemetry)
            .map_err(|error| Failure::Runtime(format!("telemetry cannot start: {error}")))?;
        let signals = Signals::listen()?;
        let public = listen(&settings, "PROXY_PORT", settings.port)?;
        let admin =
            settings.admin_port.map(|port| listen(&settings, "ADMIN_PORT", port)).transpose()?;
        let port = public.local_addr()?.port();
        let admin_port = admin
            .as_ref()
            .map(std::net::TcpListener::local_addr)
            .transpose()?
            .map(|address| address.port());

        let box_api = settings.box_api.take().expect("valid settings include box-api's");
        let app = App::start(settings, box_api, exporters.tracer());
        start_services(app);
        if let Some(admin) = admin {
            tokio::spawn(admin::serve(app, TcpListener::from_std(admin)?));
        }

        let workers = (0..app.settings.workers)
            .map(|index| start_worker(app, index))
            .collect::<io::Result<Vec<_>>>()?;
        let first = workers[0].1.clone();
        let _on_first_worker = first.enter();
        let accepting = first.spawn(listener::accept(app, TcpListener::from_std(public)?, workers));
        Ok(Self { app, port, admin_port, signals, accepting, exporters })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Apart from [`Self::start`], so that `boxgate dev` can print its URLs before anything else.
    pub(crate) fn log_listening(&self) {
        let settings = &self.app.settings;
        tracing::info!(
            port = self.port,
            admin_port = self.admin_port,
            version = crate::VERSION,
            workers = settings.workers,
            max_connections = settings.max_connections,
            memory_limit = settings.memory_limit,
            "listening"
        );
    }

    /// Serves until SIGINT or SIGTERM, then drains.
    pub async fn run_until_signal(self) -> Result<(), Failure> {
        self.log_listening();
        let outcome = shutdown::on_signal(self.app, self.signals, self.accepting).await;
        self.exporters.flush();
        outcome
    }
}

fn listen(
    settings: &Settings,
    variable: &str,
    port: u16,
) -> Result<std::net::TcpListener, Failure> {
    listener::bind(settings.bind, port).map_err(|error| {
        Failure::Runtime(match error.kind() {
            io::ErrorKind::AddrInUse => format!("port {port} is already in use: stop what listens there, or set {variable} to another"),
            _ => format!("cannot listen on port {port} ({variable}, PROXY_BIND): {error}"),
        })
    })
}

/// A thread with a runtime of its own: no task moves between threads, and no pool is shared.
fn start_worker(app: &'static App, index: usize) -> io::Result<(&'static Worker, Handle)> {
    let worker = Worker::new(app);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .event_interval(TASKS_BETWEEN_POLLS)
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(format!("worker-{index}"))
        .spawn(move || runtime.block_on(worker.tend_pools()))?;
    Ok((worker, handle))
}

fn start_services(app: &'static App) {
    let worker = Worker::new(app);
    tokio::spawn(worker.tend_pools());
    if let Some(path) = app.settings.live_file.clone() {
        let watch = FileWatch::new(vec![path.clone()]);
        app.live.reload(&path, &app.settings, &app.box_api);
        tokio::spawn(follow_live_file(worker, path, watch));
    }
    if let Some(certificate) = &app.settings.certificate {
        tokio::spawn(certificate.keep_current());
    }
    if let Some(limit) = app.settings.memory_limit {
        tokio::spawn(crate::memory::watch(limit, &app.connections));
    }
    // Spares the first visitor the wait, and shows a wrong API address in the log at once.
    tokio::spawn(app.identity.settings(worker));
}

async fn follow_live_file(worker: &'static Worker, path: PathBuf, mut watch: FileWatch) {
    let app = worker.app;
    let mut tried: Option<Arc<ApiKeys>> = None;
    loop {
        if let Some(keys) = app.live.load().api_keys.clone()
            && !tried.as_ref().is_some_and(|tried| Arc::ptr_eq(tried, &keys))
        {
            tokio::spawn(worker.api.try_changed_key(keys.clone()));
            tried = Some(keys);
        }
        tokio::select! {
            () = watch.changed(app.live.problem.get().is_some()) => {
                app.live.reload(&path, &app.settings, &app.box_api);
            }
            Some(()) = OptionFuture::from(tried.as_ref().map(|keys| keys.switched.notified())) => {
                app.live.follow_api_key(&app.settings);
            }
        }
    }
}
