//! Turns the resource and its Secrets into values. A fault in one input leaves the others alone.

use std::collections::BTreeMap;

use boxgate_crds::live::{self, LiveSettings};
use boxgate_crds::resource::{BoxApi, CookieKeys, Oidc, SecretKeyRef, SecretValue, Spec};
use boxgate_crds::signers::AllowedSigners;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::SignedDuration;

use crate::notice::Notice;
use crate::rotation::Source;
use crate::state::LastGood;

const DEFAULT_ROTATE_EVERY: &str = "720h";
/// These limits keep the live Secret under the API server's 1 MiB, past which nothing would roll.
const MAX_VALUE_BYTES: usize = 8 * 1024;
const MAX_OPS_BYTES: usize = 32 * 1024;
const MAX_SIGNERS_BYTES: usize = 768 * 1024;

/// The data of each Secret that the resource names and that exists.
pub type Secrets = BTreeMap<String, BTreeMap<String, ByteString>>;

pub struct Inputs<'a> {
    pub in_force: LastGood,
    pub box_api: Option<live::BoxApi>,
    pub key_source: Source<'a>,
    pub epoch: i64,
    /// Each of these makes the resource not ready.
    pub problems: Vec<Notice>,
    /// These deserve an Event when they first appear.
    pub signer_warnings: Vec<Notice>,
}

pub fn secret_names(spec: &Spec) -> impl Iterator<Item = &String> {
    let values = [
        Some(&spec.api_key),
        spec.oidc.as_ref().and_then(|oidc| oidc.client_secret.as_ref()),
        spec.box_api.as_ref().and_then(|api| api.allowed_signers.as_ref()),
    ];
    let own_key = spec.cookie_keys.as_ref().and_then(|keys| keys.secret_key_ref.as_ref());
    let references = values.into_iter().flatten().map(|value| &value.secret_key_ref);
    references.chain(own_key).map(|reference| &reference.name)
}

pub fn resolve<'a>(spec: &Spec, secrets: &'a Secrets, last: &LastGood) -> Inputs<'a> {
    let mut reader = Reader { secrets, problems: Vec::new(), signer_warnings: Vec::new() };
    let api_key = reader.text("apiKey", &spec.api_key, live::check_api_key);
    let keys = spec.cookie_keys.clone().unwrap_or_default();
    let key_source = reader.key_source(&keys);
    let oidc = spec.oidc.as_ref().and_then(|oidc| reader.oidc(oidc, last.oidc.as_ref()));
    let box_api = reader.box_api(&spec.box_api.clone().unwrap_or_default(), last);
    Inputs {
        in_force: LastGood {
            api_key: api_key.or_else(|| last.api_key.clone()),
            oidc,
            ops: box_api.ops.clone(),
            had_signers: box_api.allowed_signers.is_some(),
        },
        box_api: (box_api != live::BoxApi::default()).then_some(box_api),
        key_source,
        epoch: keys.epoch.unwrap_or_default(),
        problems: reader.problems,
        signer_warnings: reader.signer_warnings,
    }
}

struct Reader<'a> {
    secrets: &'a Secrets,
    problems: Vec<Notice>,
    signer_warnings: Vec<Notice>,
}

impl<'a> Reader<'a> {
    fn refuse<T>(&mut self, reason: &'static str, message: String) -> Option<T> {
        self.problems.push(Notice::warning(reason, message));
        None
    }

    /// Looks a value up and passes it through `check`, whose fault completes "key K of Secret S".
    fn read<T>(
        &mut self,
        field: &str,
        SecretKeyRef { name, key }: &SecretKeyRef,
        check: impl FnOnce(&'a [u8]) -> Result<T, &'static str>,
    ) -> Option<T> {
        let (reason, fault) = match self.secrets.get(name).map(|data| data.get(key)) {
            None => ("SecretNotFound", "cannot be read: the Secret is not found"),
            Some(None) => ("SecretKeyNotFound", "does not exist"),
            Some(Some(value)) => match check(&value.0) {
                Ok(value) => return Some(value),
                Err(fault) => ("InvalidSecret", fault),
            },
        };
        self.refuse(reason, format!("spec.{field}: key {key} of Secret {name} {fault}"))
    }

    fn text(
        &mut self,
        field: &str,
        value: &SecretValue,
        check: impl FnOnce(&str) -> Result<(), &'static str>,
    ) -> Option<String> {
        self.read(field, &value.secret_key_ref, |bytes| {
            let text = str::from_utf8(trimmed(bytes)?).map_err(|_| "is not UTF-8 text")?;
            check(text).map(|()| text.to_owned())
        })
    }

    fn key_source(&mut self, keys: &CookieKeys) -> Source<'a> {
        let every = keys.rotate_every.as_deref().unwrap_or(DEFAULT_ROTATE_EVERY);
        let source = match (&keys.secret_key_ref, every.parse::<SignedDuration>()) {
            (Some(own), _) => self.read("cookieKeys", own, trimmed).map(Source::Own),
            (None, Ok(every)) if every.as_secs() > 0 => {
                Some(Source::Generated { every_sec: every.as_secs() })
            }
            (None, _) => self.refuse(
                "InvalidSpec",
                "spec.cookieKeys.rotateEvery is not a duration such as 720h".into(),
            ),
        };
        source.unwrap_or(Source::Unavailable)
    }

    fn oidc(&mut self, spec: &Oidc, last: Option<&live::Oidc>) -> Option<live::Oidc> {
        let client_secret = spec.client_secret.as_ref().and_then(|secret| {
            let secret = self.text("oidc.clientSecret", secret, |_| Ok(()));
            secret.or_else(|| last?.client_secret.clone())
        });
        let mut oidc = live::Oidc {
            issuer: spec.issuer.clone(),
            public_issuer: spec.public_issuer.clone(),
            client_id: spec.client_id.clone(),
            client_secret,
            audience: spec.audience.clone(),
        };
        match oidc.validate() {
            Ok(()) => Some(oidc),
            Err(fault) => {
                self.refuse("InvalidSpec", format!("spec.{fault}")).or_else(|| last.cloned())
            }
        }
    }

    fn box_api(&mut self, spec: &BoxApi, last: &LastGood) -> live::BoxApi {
        let allowed_signers = match &spec.allowed_signers {
            Some(signers) => Some(self.signers(&signers.secret_key_ref).unwrap_or_default()),
            None => last.had_signers.then(String::new),
        };
        let ops = spec.ops.clone().and_then(|ops| {
            let only_ops = live::BoxApi { ops: Some(ops.clone()), ..live::BoxApi::default() };
            let fault = match boxgate_crds::ops::validate(&ops) {
                Ok(()) if rendered_size(only_ops) <= MAX_OPS_BYTES => return Some(ops),
                Ok(()) => "larger than 32 KiB".to_owned(),
                Err(fault) => fault,
            };
            self.refuse("InvalidSpec", format!("spec.boxApi.ops: {fault}"))
                .or_else(|| last.ops.clone())
        });
        live::BoxApi { allowed_signers, fleet_readers: spec.fleet_readers.clone(), ops }
    }

    fn signers(&mut self, reference: &SecretKeyRef) -> Option<String> {
        let text = self.read("boxApi.allowedSigners", reference, |bytes| {
            let text = String::from_utf8_lossy(bytes).into_owned();
            let only_signers =
                live::BoxApi { allowed_signers: Some(text.clone()), ..live::BoxApi::default() };
            let fits = rendered_size(only_signers) <= MAX_SIGNERS_BYTES;
            fits.then_some(text).ok_or("takes more than 768 KiB, so nobody is admitted")
        })?;
        let place = format!("key {} of Secret {}", reference.key, reference.name);
        let signers = AllowedSigners::parse(text.as_bytes());
        let void = signers
            .void_lines()
            .iter()
            .map(|line| format!("line {}: {}", line.number, line.reason));
        let void = void.collect::<Vec<_>>().join("; ");
        if !void.is_empty() {
            self.signer_warnings
                .push(Notice::warning("SignerSkipped", format!("Skipped in {place}: {void}")));
        }
        if signers.is_empty() {
            self.signer_warnings.push(Notice::warning(
                "NoSigners",
                format!("Nobody is admitted: {place} lists no signer"),
            ));
        }
        Some(text)
    }
}

/// Drops what editors and `echo` add to a value.
fn trimmed(bytes: &[u8]) -> Result<&[u8], &'static str> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    match bytes.len() {
        0 => Err("is empty"),
        1..=MAX_VALUE_BYTES => Ok(bytes),
        _ => Err("is larger than 8 KiB"),
    }
}

fn rendered_size(box_api: live::BoxApi) -> usize {
    LiveSettings { box_api: Some(box_api), ..LiveSettings::default() }.to_yaml().len()
}
