//! Where answers come from: a command, an HTTP service or a data folder.

mod command;
mod dm_log;
mod document;
mod folder;
mod upstream;
mod version;

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use serde_json::value::RawValue;
use url::Url;

use crate::error::Error;
use crate::ops::BuiltIn;
use crate::queue::off_thread;
use crate::scope::Lookup;
use command::Command;
use document::{Document, FLEET};
use folder::Folder;
use upstream::Upstream;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_OUTPUT: usize = 4 * 1024 * 1024;
/// Callers who may wait for a busy backend.
const MAX_WAITING: usize = 512;

#[derive(Clone)]
pub(crate) enum Source {
    Command { program: String, args: Vec<String> },
    Upstream(Url),
    Folder(PathBuf),
}

pub(crate) enum Backend {
    Command(Command),
    Upstream(Upstream),
    Folder(Box<Folder>),
}

impl Backend {
    pub fn new(source: Source, http: reqwest::Client) -> Self {
        match source {
            Source::Command { program, args } => Self::Command(Command::new(program, args)),
            Source::Upstream(base) => Self::Upstream(Upstream::new(http, base)),
            Source::Folder(path) => Self::Folder(Box::new(Folder::new(&path))),
        }
    }

    pub async fn answer(&self, lookup: &Lookup<'_>) -> Result<Bytes, Error> {
        let answering = async {
            match self {
                Self::Command(command) => checked(command.run(lookup).await?, lookup).await,
                Self::Upstream(upstream) => checked(upstream.get(lookup).await?, lookup).await,
                Self::Folder(folder) => folder.read(lookup).await,
            }
        };
        let answer = tokio::time::timeout(DEADLINE, answering).await;
        answer.map_err(|_| Error::BackendTimeout)?
    }
}

/// JSON passes through untouched, except the fleet's: its verb takes no agent, so we narrow it.
async fn checked(output: Vec<u8>, lookup: &Lookup<'_>) -> Result<Bytes, Error> {
    let is_fleet = lookup.op().built_in == Some(BuiltIn::Fleet);
    let narrow_to = lookup.agent().filter(|_| is_fleet).map(String::from);
    let check = move || {
        let json = without_bom(&output);
        if let Some(agent) = narrow_to {
            return Document::parse(json, FLEET)?.slice(&agent);
        }
        serde_json::from_slice::<&RawValue>(json).map_err(|error| not_json(&error))?;
        Ok(Bytes::copy_from_slice(json))
    };
    off_thread(check).await.map_err(Error::Backend)
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Serde's own message may quote the text, which is somebody's private data.
fn not_json(error: &serde_json::Error) -> String {
    let (line, column) = (error.line(), error.column());
    format!("not the expected JSON, at line {line}, column {column}")
}

fn too_large() -> Error {
    Error::Backend("its output is over 4 MiB".into())
}
