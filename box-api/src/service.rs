//! The parts that serve a lookup, put together from the settings.

use std::sync::{Arc, Once};

use tokio::runtime::Handle;

use crate::auth::{SessionChecker, Verifier};
use crate::backend::Backend;
use crate::live::Live;
use crate::nonces::Nonces;
use crate::settings::{NO_BACKEND, NO_NONCE_STORE, Settings};

pub(crate) struct Service {
    pub live: Arc<Live>,
    pub agents: Option<Vec<String>>,
    pub verifier: Verifier,
    pub sessions: Option<SessionChecker>,
    /// These two may be missing, because signers can arrive through the live file.
    pub nonces: Option<Nonces>,
    pub backend: Option<Backend>,
    switched_on: Once,
    runtime: Handle,
}

impl Service {
    pub fn start(
        settings: Settings,
        redis: Option<redis::Client>,
        http: reqwest::Client,
    ) -> Arc<Self> {
        let sessions = settings.session_url;
        let service = Self {
            live: Live::start(settings.allowed_signers, settings.fleet_readers),
            agents: settings.agents,
            verifier: Verifier::new(),
            sessions: sessions.map(|url| SessionChecker::new(http.clone(), url)),
            nonces: Nonces::new(redis, settings.state_dir, settings.max_nonces),
            backend: settings.backend.map(|source| Backend::new(source, http)),
            switched_on: Once::new(),
            runtime: Handle::current(),
        };
        service.apply(None);
        Arc::new(service)
    }

    pub fn apply(&self, section: Option<&boxgate_crds::live::BoxApi>) {
        self.live.apply(section);
        if let (Some(_), Some(nonces)) = (self.live.rules(), &self.nonces) {
            self.switched_on.call_once(|| nonces.open(&self.runtime));
        }
    }

    pub fn problems(&self) -> Vec<String> {
        let Some(rules) = self.live.rules() else {
            return Vec::new();
        };
        let mut problems = self.live.problems();
        // Signers that were set by mistake and then removed stay behind as an empty list.
        if self.backend.is_none() && rules.signers.is_empty() {
            return problems;
        }
        problems.extend(match &self.nonces {
            Some(nonces) => nonces.problem(),
            None => Some(NO_NONCE_STORE.to_owned()),
        });
        problems.extend(match &self.backend {
            None => Some(NO_BACKEND.to_owned()),
            Some(Backend::Folder(_)) if rules.ops.has_declared() => {
                Some("boxApi.ops needs BOX_API_COMMAND or BOX_API_UPSTREAM".to_owned())
            }
            Some(_) => None,
        });
        problems
    }
}
