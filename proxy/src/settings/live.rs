//! The settings that change while the proxy runs: the environment's, overridden by `BOXGATE_CONFIG`.

use std::path::Path;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use boxgate_box_api::BoxApi;
use boxgate_crds::live::{LiveSettings, Oidc};
use secrecy::ExposeSecret;

use super::Settings;
use super::api_key::{self, ApiKeys};
use super::watch::Problem;
use crate::cache::seal::Seal;
use crate::session::keyring::Keyring;
use crate::session::oidc::overlay;

#[derive(Default)]
pub struct Live {
    pub revision: String,
    /// `None` until the file has supplied what the environment lacks.
    pub api_keys: Option<Arc<ApiKeys>>,
    pub seal: Option<Seal>,
    pub keyring: Keyring,
    pub oidc: Oidc,
    file: Arc<LiveSettings>,
}

impl Live {
    fn new(settings: &Settings, file: &Arc<LiveSettings>, before: &Self) -> Self {
        let kept = file.cookie_keys.as_ref().and(before.api_keys.as_deref());
        let api_key = file
            .api_key
            .as_deref()
            .or(settings.api_key.as_ref().map(ExposeSecret::expose_secret))
            // A controller that has lost the API key must still be able to revoke keys and signers.
            .or(kept.map(ApiKeys::secret));
        let api_keys = api_key.and_then(api_key::bearer).map(|key| match &before.api_keys {
            Some(keys) if keys.configured == key => keys.clone(),
            keys => Arc::new(ApiKeys::new(key, keys.as_deref())),
        });
        let api_key = api_keys.as_deref().map(ApiKeys::secret);
        let single_key = settings.cookie_key.as_ref().map(ExposeSecret::expose_secret).or(api_key);
        let keyring = match (&file.cookie_keys, single_key) {
            (Some(ring), _) => {
                let keys = ring.keys.iter().map(|key| (key.id.as_str(), key.secret.as_str()));
                before.keyring.succeeded_by(keys, &ring.sign_with)
            }
            (None, Some(secret)) => before.keyring.succeeded_by([("default", secret)], "default"),
            (None, None) => Keyring::default(),
        };
        Self {
            revision: file.revision.clone().unwrap_or_default(),
            seal: api_key.map(Seal::new),
            api_keys,
            file: file.clone(),
            keyring,
            oidc: overlay(&file.oidc.clone().unwrap_or_default(), &settings.oidc),
        }
    }
}

pub struct LiveState {
    current: ArcSwap<Live>,
    pub problem: Problem,
}

impl LiveState {
    pub fn new(settings: &Settings) -> Self {
        let live = Live::new(settings, &Arc::default(), &Live::default());
        Self { current: ArcSwap::from_pointee(live), problem: Problem::default() }
    }

    pub fn load(&self) -> Guard<Arc<Live>> {
        self.current.load()
    }

    /// Keys that derive from the API key follow the one in use, so that a mistyped key signs
    /// nobody out.
    pub fn follow_api_key(&self, settings: &Settings) {
        let before = self.load();
        self.current.store(Arc::new(Live::new(settings, &before.file, &before)));
    }

    /// Puts the file in force, or keeps the last good settings and says why.
    pub fn reload(&self, path: &Path, settings: &Settings, box_api: &BoxApi) {
        let path_shown = path.display();
        self.problem.set(self.apply(path, settings, box_api).err().map(|why| {
            format!("BOXGATE_CONFIG ({path_shown}) {why}; the last good settings stay in force")
        }));
    }

    fn apply(&self, path: &Path, settings: &Settings, box_api: &BoxApi) -> Result<(), String> {
        let text =
            std::fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"))?;
        let file = LiveSettings::parse(&text).map_err(|error| format!("is not valid: {error}"))?;
        let (file, before) = (Arc::new(file), self.load());
        let live = Live::new(settings, &file, &before);
        if live.api_keys.is_none() && before.api_keys.is_some() {
            return Err("has no apiKey, and PROXY_API_KEY is not set".into());
        }
        for field in &file.unknown_fields {
            tracing::warn!(field, "the live settings have an unknown field");
        }
        // First, so that `/status` never shows a revision whose signers are not in force.
        box_api.apply(file.box_api.as_ref());
        tracing::info!(
            revision = live.revision,
            signing_key = live.keyring.signing_id(),
            "live settings applied"
        );
        self.current.store(Arc::new(live));
        Ok(())
    }
}
