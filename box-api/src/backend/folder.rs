//! `BOX_API_DATA_DIR`: answers from files, cached for as long as a file is unchanged.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::dm_log::DmLog;
use super::document::{Document, FLEET, Shape, THREADS, UNREAD};
use super::without_bom;
use crate::error::Error;
use crate::ops::{BuiltIn, Given};
use crate::queue::off_thread;
use crate::scope::Lookup;

const MAX_DOCUMENT: u64 = 32 * 1024 * 1024;
const MAX_CACHED_BYTES: usize = 8 * 1024 * 1024;
/// File times are coarse, so a file this fresh could change again without its stamp changing.
const SETTLING: Duration = Duration::from_millis(50);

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

/// Tells one version of a file from another. Unlike its modification time, a file's change time
/// cannot be set back.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    pub inode: (u64, u64),
    pub size: u64,
    pub changed: Duration,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            size: file.len(),
            changed: Duration::from_secs(file.ctime().cast_unsigned())
                + Duration::from_nanos(file.ctime_nsec().cast_unsigned()),
        }
    }

    fn if_settled(self) -> Option<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (now.abs_diff(self.changed) > SETTLING).then_some(self)
    }
}

struct DataFile {
    path: PathBuf,
    answers: parking_lot::Mutex<Answers>,
    reader: Arc<tokio::sync::Mutex<Reader>>,
}

#[derive(Default)]
struct Answers {
    stamp: Stamp,
    by_question: HashMap<Question, Bytes>,
    bytes: usize,
}

impl DataFile {
    async fn answer(&self, question: Question) -> Result<Bytes, String> {
        let metadata = self.path.metadata().map_err(|error| error.to_string())?;
        if let Some(answer) = self.answers.lock().get(Stamp::of(&metadata), &question) {
            return Ok(answer);
        }
        // The lock is given up between steps, so a long search holds up no other lookup.
        loop {
            let mut reader = self.reader.clone().lock_owned().await;
            let (path, asked) = (self.path.clone(), question.clone());
            if let (settled, Some(answer)) = off_thread(move || reader.step(&path, &asked)).await? {
                if let Some(stamp) = settled {
                    self.answers.lock().put(stamp, question, answer.clone());
                }
                return Ok(answer);
            }
        }
    }
}

impl Answers {
    fn get(&self, stamp: Stamp, question: &Question) -> Option<Bytes> {
        let answer = self.by_question.get(question);
        answer.filter(|_| self.stamp == stamp).cloned()
    }

    fn put(&mut self, stamp: Stamp, question: Question, answer: Bytes) {
        const ENTRY_OVERHEAD: usize = 256;
        if self.stamp != stamp || self.bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        self.stamp = stamp;
        self.bytes += answer.len() + ENTRY_OVERHEAD;
        self.by_question.insert(question, answer);
    }
}

enum Reader {
    Document(Shape, Option<Loaded>),
    DmLog(DmLog),
}

struct Loaded {
    settled: Option<Stamp>,
    whole: Bytes,
    document: Document,
}

impl Reader {
    /// Returns the file's stamp if it can be trusted, and the answer unless more steps are needed.
    fn step(
        &mut self,
        path: &Path,
        question: &Question,
    ) -> Result<(Option<Stamp>, Option<Bytes>), String> {
        let describe = |error: std::io::Error| error.to_string();
        let file = File::open(path).map_err(describe)?;
        let stamp = Stamp::of(&file.metadata().map_err(describe)?);
        let (settled, agent) = (stamp.if_settled(), question.agent.as_deref());
        let answer = match self {
            Self::DmLog(log) => {
                (log.step(&file, stamp, agent, question.limit)).map_err(describe)?
            }
            Self::Document(shape, loaded) => {
                let loaded = match loaded {
                    Some(loaded) if loaded.settled == Some(stamp) => loaded,
                    _ => loaded.insert(Loaded::read(file, settled, *shape)?),
                };
                Some(match agent {
                    Some(agent) => loaded.document.slice(agent)?,
                    None => loaded.whole.clone(),
                })
            }
        };
        Ok((settled, answer))
    }
}

impl Loaded {
    fn read(file: File, settled: Option<Stamp>, shape: Shape) -> Result<Self, String> {
        let mut text = Vec::new();
        let length = file.take(MAX_DOCUMENT + 1).read_to_end(&mut text);
        if length.map_err(|error| error.to_string())? as u64 > MAX_DOCUMENT {
            return Err("over 32 MiB".into());
        }
        let json = without_bom(&text);
        Ok(Self {
            settled,
            document: Document::parse(json, shape)?,
            whole: Bytes::copy_from_slice(json),
        })
    }
}
