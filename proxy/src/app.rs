//! What all threads share, and what each has of its own. Both live as long as the process, so
//! requests borrow them with no reference counting.

use std::sync::atomic::{AtomicBool, Ordering};

use boxgate_box_api::BoxApi;
use opentelemetry_sdk::trace::SdkTracer;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cache::Caches;
use crate::cache::shared::SharedStore;
use crate::control_plane::ControlPlane;
use crate::guest::activity::Activity;
use crate::guest::recheck::Rechecks;
use crate::guest::runner::Runners;
use crate::guest::wake::Wakes;
use crate::net::link::Protocol;
use crate::net::pool::{Pool, SWEEP_INTERVAL};
use crate::preview::host::Target;
use crate::session::oidc::Identity;
use crate::settings::Settings;
use crate::settings::live::LiveState;

pub struct App {
    pub settings: Settings,
    pub live: &'static LiveState,
    pub caches: Caches,
    pub runners: Runners,
    pub wakes: Wakes,
    pub activity: Activity,
    pub rechecks: Rechecks,
    pub identity: Identity,
    pub box_api: BoxApi,
    pub tracer: Option<SdkTracer>,
    /// The runtime for all that is not preview traffic: box-api, reloads, Redis, the admin port.
    pub services: Handle,
    /// One token per client connection, tunnels included, and per HTTP/2 stream.
    pub connections: TaskTracker,
    /// A signal has come. The proxy may still be accepting.
    pub is_leaving: AtomicBool,
    /// Cancelled when the proxy stops accepting.
    pub draining: CancellationToken,
    /// Set when descriptors run out, until an accept succeeds again.
    pub is_out_of_descriptors: AtomicBool,
}

fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl App {
    /// The current runtime becomes the one for services.
    pub fn start(
        settings: Settings,
        box_api: boxgate_box_api::Settings,
        tracer: Option<SdkTracer>,
    ) -> &'static Self {
        let http = crate::tls::http_client();
        let live = forever(LiveState::new(&settings));
        let store = settings.redis.clone().map(|client| forever(SharedStore::new(client)));
        if let Some(store) = store {
            tokio::spawn(store.monitor());
        }
        forever(Self {
            live,
            caches: Caches::new(store, live),
            runners: Runners::new(),
            wakes: Wakes::default(),
            activity: Activity::default(),
            rechecks: Rechecks::default(),
            identity: Identity::new(http.clone()),
            box_api: BoxApi::start(box_api, settings.redis.clone(), http),
            tracer,
            services: Handle::current(),
            connections: TaskTracker::new(),
            is_leaving: AtomicBool::new(false),
            draining: CancellationToken::new(),
            is_out_of_descriptors: AtomicBool::new(false),
            settings,
        })
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    pub fn connection_limit(&self) -> usize {
        self.settings.max_connections.min(crate::memory::affordable_connections())
    }

    /// How many more client connections there is room for.
    pub fn spare_connections(&self) -> usize {
        if self.is_out_of_descriptors.load(Ordering::Relaxed) || crate::memory::is_short() {
            return 0;
        }
        self.connection_limit().saturating_sub(self.connections.len())
    }

    /// What is wrong with the configuration. Other services' outages are not listed.
    pub fn problems(&self) -> Vec<String> {
        let key_problem = match &self.live.load().api_keys {
            None => Some("there is no API key yet: set PROXY_API_KEY, or apiKey in BOXGATE_CONFIG"),
            Some(keys) => keys
                .uses_previous()
                .then_some("the API refuses the changed API key; the previous key stays in use"),
        };
        let certificate = self.settings.certificate.as_ref();
        self.live
            .problem
            .get()
            .into_iter()
            .chain(certificate.and_then(|certificate| certificate.problem.get()))
            .chain(key_problem.map(String::from))
            .chain(self.box_api.problems())
            .collect()
    }
}

/// One thread's connections to other services. A request stays on one thread from end to end.
pub struct Worker {
    pub app: &'static App,
    pub api: ControlPlane,
    pub guest_links: Pool<(Target, Protocol)>,
}

impl Worker {
    pub fn new(app: &'static App) -> &'static Self {
        forever(Self { app, api: ControlPlane::new(app), guest_links: Pool::new() })
    }

    /// Closes stale idle links. They use the descriptors that clients do not need at the moment.
    pub async fn tend_pools(&self) {
        let settings = &self.app.settings;
        loop {
            let spare = 2 * self.app.spare_connections() / settings.workers;
            self.guest_links.sweep(spare - spare / 8);
            self.api.sweep_idle((spare / 8).max(8));
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
