//! Everything that the environment configures, validated once at start.

pub(crate) mod api_key;
mod env_file;
pub(crate) mod live;
mod services;
mod site;
mod vars;
pub(crate) mod watch;

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use boxgate_crds::live::Oidc;
use ipnet::IpNet;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use secrecy::SecretString;
use url::Url;

pub(crate) use self::services::{ApiAddress, Telemetry};
pub(crate) use self::site::{Scheme, Site};
use self::vars::Vars;
use crate::Failure;
use crate::server::certificate::Certificate;

const PORT: &str = "a port number";
const WEB_URL: &str = "an http or https URL";

pub struct Settings {
    pub(crate) site: Site,
    pub(crate) bind: Option<IpAddr>,
    pub(crate) port: u16,
    pub(crate) admin_port: Option<u16>,
    pub(crate) certificate: Option<Certificate>,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) expects_preamble: bool,
    pub(crate) workers: usize,
    pub(crate) max_connections: usize,
    pub(crate) max_connections_per_box: usize,
    /// In bytes.
    pub(crate) memory_limit: Option<u64>,
    pub(crate) wake_timeout: Duration,
    /// Zero leaves open streams alone.
    pub(crate) stream_recheck: Duration,
    pub(crate) shutdown_delay: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) api: ApiAddress,
    pub(crate) api_key: Option<SecretString>,
    pub(crate) cookie_key: Option<SecretString>,
    pub(crate) oidc: Oidc,
    pub(crate) live_file: Option<PathBuf>,
    pub(crate) redis: Option<redis::Client>,
    pub(crate) telemetry: Telemetry,
    /// Taken when box-api starts.
    pub(crate) box_api: Option<boxgate_box_api::Settings>,
}

impl Settings {
    /// Reads the environment and the `.env` files of the working directory.
    pub fn from_env() -> Result<Self, Failure> {
        let vars = vars::environment().map_err(|fault| Failure::Config(vec![fault]))?;
        Self::from_vars(&|name| vars.get(name).cloned())
    }

    pub fn from_vars(source: &dyn Fn(&str) -> Option<String>) -> Result<Self, Failure> {
        crate::tls::install_provider();
        let mut vars = Vars::new(source);
        match Self::read(&mut vars) {
            Some(settings) if vars.faults.is_empty() => Ok(settings),
            _ => Err(Failure::Config(vars.faults)),
        }
    }

    /// Reads every variable before it gives up, so that one message names every fault.
    fn read(vars: &mut Vars) -> Option<Self> {
        let port = vars.required("PROXY_PORT", PORT, |text| text.parse().ok());
        let site = site::read(vars);
        let api = services::api(vars);
        let live_file = vars.text("BOXGATE_CONFIG").map(PathBuf::from);
        let printable = |text: &str| api_key::bearer(text).map(|_| SecretString::from(text));
        let api_key = if live_file.is_some() {
            vars.optional("PROXY_API_KEY", "one line of text", printable)
        } else {
            vars.required("PROXY_API_KEY", "the proxy's key for the API, on one line", printable)
        };
        let admin_port = vars.optional("ADMIN_PORT", PORT, |text| text.parse().ok());
        if admin_port.is_some_and(|admin| admin != 0 && Some(admin) == port) {
            vars.fault("ADMIN_PORT", "must differ from PROXY_PORT");
        }
        let network =
            |text: &str| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok();
        let trusted_proxies = vars.list("TRUSTED_PROXIES", "CIDRs", network);
        let expects_preamble = vars.flag("PROXY_PROTOCOL_HEADER");
        if expects_preamble && vars.text("TRUSTED_PROXIES").is_none() {
            vars.fault(
                "PROXY_PROTOCOL_HEADER",
                "needs TRUSTED_PROXIES, the peers that send the header",
            );
        }
        let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let affordable = affordable_connections();
        let max_connections = vars.number("MAX_CONNECTIONS", 1..=10_000_000).unwrap_or(affordable);
        let per_box = vars.number("MAX_CONNECTIONS_PER_BOX", 1..=10_000_000);
        let has_redis = vars.text("REDIS_HOST").is_some();
        let box_api = boxgate_box_api::Settings::from_env(&|name| vars.text(name), has_redis);
        let shutdown_timeout = vars.seconds("SHUTDOWN_TIMEOUT_SEC", 0, 0);
        Some(Self {
            bind: vars.optional("PROXY_BIND", "an IP address", |text| {
                text.trim_matches(['[', ']']).parse().ok()
            }),
            admin_port,
            certificate: read_certificate(vars),
            trusted_proxies,
            expects_preamble,
            workers: vars.number("WORKER_THREADS", 1..=1024).unwrap_or(cpus),
            max_connections,
            max_connections_per_box: per_box.unwrap_or(max_connections - max_connections / 8),
            memory_limit: vars
                .number("MEMORY_LIMIT_MIB", 32..=10_000_000)
                .map(|mebibytes| (mebibytes as u64) << 20)
                .or_else(crate::memory::cgroup_limit),
            wake_timeout: vars.seconds("WAKE_TIMEOUT_SEC", 1, 30),
            stream_recheck: vars.seconds("STREAM_RECHECK_SEC", 0, 30),
            shutdown_delay: vars.seconds("SHUTDOWN_DELAY_SEC", 0, 0),
            shutdown_timeout: if shutdown_timeout.is_zero() {
                Duration::from_hours(1)
            } else {
                shutdown_timeout
            },
            api_key,
            cookie_key: vars.text("TUNNEL_COOKIE_KEY").map(SecretString::from),
            oidc: services::oidc(vars),
            live_file,
            redis: services::redis(vars),
            telemetry: services::telemetry(vars),
            box_api: box_api.map_err(|faults| vars.faults.extend(faults)).ok(),
            port: port?,
            site: site?,
            api: api?,
        })
    }
}

fn read_certificate(vars: &mut Vars) -> Option<Certificate> {
    if !vars.flag("ENABLE_TLS") {
        return None;
    }
    let mut path = |name| {
        vars.required(name, "a PEM file, since ENABLE_TLS is set", |text| Some(PathBuf::from(text)))
    };
    let (chain, key) = (path("TLS_CERT_FILE"), path("TLS_KEY_FILE"));
    Certificate::load(chain?, key?).map_err(|fault| vars.faults.push(fault)).ok()
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Raises the descriptor limit as far as allowed. A client connection needs two descriptors, and
/// about 20 KiB of memory, which sets the ceiling.
fn affordable_connections() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // Where this is refused, the limit that is read back is simply lower.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors =
        getrlimit(Resource::Nofile).current.and_then(|limit| usize::try_from(limit).ok());
    let descriptors = descriptors.unwrap_or(usize::MAX);
    ((descriptors - (descriptors / 4).min(512)) / 2).min(16_384)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_the_variables_that_are_read() {
        let read = RefCell::new(BTreeSet::new());
        let outcome = Settings::from_vars(&|name| {
            read.borrow_mut().insert(name.to_owned());
            // These two open up further variables.
            matches!(name, "ENABLE_TLS" | "REDIS_HOST").then(|| "t".to_owned())
        });
        assert!(outcome.is_err());

        let manual = std::fs::read_to_string("../docs/settings.md").unwrap();
        let first_cells =
            manual.lines().filter_map(|line| line.strip_prefix("| `")?.split("` |").next());
        let listed = first_cells.flat_map(|cell| cell.split("`, `")).map(String::from);
        assert_eq!(listed.collect::<BTreeSet<_>>(), read.into_inner());
    }
}
