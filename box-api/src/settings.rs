//! The `BOX_API_*` variables and `STATE_DIR`.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use url::Url;

use crate::backend::Source;
use crate::scope::is_agent_name;

pub(crate) const NO_BACKEND: &str =
    "BOX_API_COMMAND, BOX_API_UPSTREAM or BOX_API_DATA_DIR: box-api needs one of these backends";
pub(crate) const NO_NONCE_STORE: &str =
    "STATE_DIR: box-api needs a folder for used nonces, or Redis (REDIS_HOST)";

/// Does not implement `Debug`: a URL or a command line may hold a credential.
#[derive(Clone, Default)]
pub struct Settings {
    pub(crate) allowed_signers: Option<PathBuf>,
    pub(crate) backend: Option<Source>,
    pub(crate) agents: Option<Vec<String>>,
    pub(crate) fleet_readers: Vec<String>,
    pub(crate) session_url: Option<Url>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) max_nonces: Option<usize>,
}

impl Settings {
    /// `var` returns trimmed values, and `None` for an unset or empty variable. The error lists
    /// every fault, each starting with the variable's name.
    pub fn from_env(
        var: &dyn Fn(&str) -> Option<String>,
        has_redis: bool,
    ) -> Result<Self, Vec<String>> {
        let mut env = Env { var, faults: Vec::new() };
        let settings = Self {
            allowed_signers: var("BOX_API_ALLOWED_SIGNERS").map(PathBuf::from),
            backend: env.backend(),
            agents: env.read("BOX_API_AGENTS", agents),
            fleet_readers: list(&var("BOX_API_FLEET_READERS").unwrap_or_default()),
            session_url: env.read("BOX_API_SESSION_URL", http_url),
            state_dir: match var("STATE_DIR") {
                Some(dir) if dir == "none" => None,
                Some(dir) => Some(dir.into()),
                None => users_state_dir(),
            },
            max_nonces: env.read("BOX_API_MAX_NONCES", |text| {
                let count = text.parse().ok().filter(|&count| count >= 10);
                count.ok_or("must be a whole number, at least 10")
            }),
        };
        if settings.allowed_signers.is_some() && settings.state_dir.is_none() && !has_redis {
            env.faults.push(NO_NONCE_STORE.to_owned());
        }
        if env.faults.is_empty() { Ok(settings) } else { Err(env.faults) }
    }
}

type Parser<T> = fn(&str) -> Result<T, &'static str>;

struct Env<'a> {
    var: &'a dyn Fn(&str) -> Option<String>,
    faults: Vec<String>,
}

impl Env<'_> {
    fn read<T>(&mut self, name: &str, parse: Parser<T>) -> Option<T> {
        parse(&(self.var)(name)?)
            .map_err(|reason| self.faults.push(format!("{name}: {reason}")))
            .ok()
    }

    fn backend(&mut self) -> Option<Source> {
        let choices: [(&str, Parser<Source>); 3] = [
            ("BOX_API_COMMAND", command),
            ("BOX_API_UPSTREAM", |url| http_url(url).map(Source::Upstream)),
            ("BOX_API_DATA_DIR", folder),
        ];
        let (names, parsers): (Vec<_>, Vec<_>) =
            choices.into_iter().filter(|(name, _)| (self.var)(name).is_some()).unzip();
        match names[..] {
            [name] => return self.read(name, parsers[0]),
            [] if (self.var)("BOX_API_ALLOWED_SIGNERS").is_none() => {}
            [] => self.faults.push(NO_BACKEND.to_owned()),
            _ => self.faults.push(names.join(", ") + ": set only one"),
        }
        None
    }
}

fn command(text: &str) -> Result<Source, &'static str> {
    let mut words = shlex::split(text).ok_or("a quote is not closed")?.into_iter();
    Ok(Source::Command { program: words.next().ok_or("names no program")?, args: words.collect() })
}

fn folder(text: &str) -> Result<Source, &'static str> {
    let path = Some(PathBuf::from(text)).filter(|path| path.is_dir());
    path.map(Source::Folder).ok_or("is not a folder")
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or("must be an http or https URL")
}

fn agents(text: &str) -> Result<Vec<String>, &'static str> {
    Some(list(text))
        .filter(|names| !names.is_empty() && names.iter().all(|name| is_agent_name(name)))
        .ok_or("must be a comma list of names, each of letters, digits, _ and -")
}

fn list(text: &str) -> Vec<String> {
    let items = text.split(',').map(str::trim);
    items.filter(|i| !i.is_empty()).map(String::from).collect()
}

fn users_state_dir() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.state_dir()?.join("boxgate"))
}
