//! `BOX_API_DATA_DIR`: answers from files, cached for as long as a file is unchanged.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::dm_log::DmLog;
use super::document::{Document, FLEET, Shape, THREADS, UNREAD};
use super::version::Version;
use super::without_bom;
use crate::error::Error;
use crate::ops::{BuiltIn, Given};
use crate::queue::off_thread;
use crate::scope::Lookup;

const MAX_DOCUMENT: u64 = 32 * 1024 * 1024;
const MAX_CACHED_BYTES: usize = 8 * 1024 * 1024;

pub(crate) struct Folder {
    fleet: DataFile,
    threads: DataFile,
    unread: DataFile,
    dm_log: DataFile,
}

impl Folder {
    pub(super) fn new(path: &Path) -> Self {
        let file = |name, reader| DataFile {
            path: path.join(name),
            answers: parking_lot::Mutex::default(),
            reader: Arc::new(tokio::sync::Mutex::new(reader)),
        };
        Self {
            fleet: file("fleet.json", Reader::Document(FLEET, None)),
            threads: file("threads.json", Reader::Document(THREADS, None)),
            unread: file("unread.json", Reader::Document(UNREAD, None)),
            dm_log: file("dm-log.jsonl", Reader::DmLog(DmLog::default())),
        }
    }

    pub(super) async fn read(&self, lookup: &Lookup<'_>) -> Result<Bytes, Error> {
        let file = match lookup.op().built_in {
            Some(BuiltIn::Fleet) => &self.fleet,
            Some(BuiltIn::Threads) => &self.threads,
            Some(BuiltIn::Unread) => &self.unread,
            Some(BuiltIn::DmLog) => &self.dm_log,
            None => return Err(Error::Backend("a folder has no declared ops".into())),
        };
        let question = Question {
            agent: lookup.agent().map(String::from),
            limit: match lookup.arguments().first().map(|limit| &limit.value) {
                Some(&Given::Integer(limit)) => limit.try_into().unwrap_or(0),
                _ => 0,
            },
        };
        let answer = file.answer(question).await;
        answer.map_err(|cause| Error::Backend(format!("{}: {cause}", file.path.display())))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    agent: Option<String>,
    limit: usize,
}

struct DataFile {
    path: PathBuf,
    answers: parking_lot::Mutex<Answers>,
    reader: Arc<tokio::sync::Mutex<Reader>>,
}

#[derive(Default)]
struct Answers {
    version: Version,
    by_question: HashMap<Question, Bytes>,
    bytes: usize,
}

impl DataFile {
    async fn answer(&self, question: Question) -> Result<Bytes, String> {
        let metadata = self.path.metadata().map_err(|error| error.to_string())?;
        let version = Version::of(&metadata);
        let cached = || self.answers.lock().get(version, &question);
        if let Some(answer) = cached() {
            return Ok(answer);
        }
        // The lock is given up between steps, so a long search holds up no other lookup.
        loop {
            let mut reader = self.reader.clone().lock_owned().await;
            if let Some(answer) = cached() {
                return Ok(answer);
            }
            let (path, asked) = (self.path.clone(), question.clone());
            let (step, reader) = off_thread(move || (reader.step(&path, &asked), reader)).await;
            if let (version, Some(answer)) = step? {
                // A busy log never settles, but every append changes its size.
                if version.is_settled || matches!(*reader, Reader::DmLog(_)) {
                    self.answers.lock().put(version, question, answer.clone());
                }
                return Ok(answer);
            }
        }
    }
}

impl Answers {
    fn get(&self, version: Version, question: &Question) -> Option<Bytes> {
        let answer = self.by_question.get(question);
        answer.filter(|_| self.version == version).cloned()
    }

    fn put(&mut self, version: Version, question: Question, answer: Bytes) {
        const ENTRY_OVERHEAD: usize = 256;
        if self.version != version || self.bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        self.version = version;
        self.bytes += answer.len() + ENTRY_OVERHEAD;
        self.by_question.insert(question, answer);
    }
}

enum Reader {
    Document(Shape, Option<Loaded>),
    DmLog(DmLog),
}

struct Loaded {
    version: Version,
    whole: Bytes,
    document: Document,
}

impl Reader {
    /// Returns the version that it read, and the answer unless more steps are needed.
    fn step(&mut self, path: &Path, asked: &Question) -> Result<(Version, Option<Bytes>), String> {
        let describe = |error: std::io::Error| error.to_string();
        let file = File::open(path).map_err(describe)?;
        let version = Version::of(&file.metadata().map_err(describe)?);
        let agent = asked.agent.as_deref();
        let answer = match self {
            Self::DmLog(log) => {
                log.step(&file, version.stamp, agent, asked.limit).map_err(describe)?
            }
            Self::Document(shape, loaded) => {
                let loaded = match loaded {
                    Some(loaded) if version.is_settled && loaded.version == version => loaded,
                    _ => loaded.insert(Loaded::read(file, version, *shape)?),
                };
                Some(match agent {
                    Some(agent) => loaded.document.slice(agent)?,
                    None => loaded.whole.clone(),
                })
            }
        };
        Ok((version, answer))
    }
}

impl Loaded {
    fn read(file: File, version: Version, shape: Shape) -> Result<Self, String> {
        let mut text = Vec::new();
        let length = file.take(MAX_DOCUMENT + 1).read_to_end(&mut text);
        if length.map_err(|error| error.to_string())? as u64 > MAX_DOCUMENT {
            return Err("over 32 MiB".into());
        }
        let json = without_bom(&text);
        Ok(Self {
            version,
            document: Document::parse(json, shape)?,
            whole: Bytes::copy_from_slice(json),
        })
    }
}
