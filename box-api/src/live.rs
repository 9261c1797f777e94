//! What changes while the proxy runs: signers, fleet readers and declared ops.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use boxgate_crds::live::BoxApi as Section;
use boxgate_crds::signers::AllowedSigners;
use parking_lot::Mutex;

use crate::ops::Table;

/// Comparing contents notices every kind of change: edits, renames and the kubelet's symlink swap.
const REREAD_EVERY: Duration = Duration::from_millis(500);
/// A file of the wrong kind is void on every line, and must not flood the log.
const MAX_WARNINGS: usize = 100;

/// One consistent set of rules, which a request holds from start to end.
pub(crate) struct Rules {
    pub signers: Arc<AllowedSigners>,
    pub fleet_readers: Vec<String>,
    pub ops: Arc<Table>,
}

pub(crate) struct Live {
    rules: ArcSwapOption<Rules>,
    inputs: Mutex<Inputs>,
    env_fleet_readers: Vec<String>,
}

#[derive(Default)]
struct Inputs {
    /// The contents of `BOX_API_ALLOWED_SIGNERS`, if it is set.
    file: Option<Result<Vec<u8>, io::ErrorKind>>,
    section: Section,
    /// The last valid table, and what is wrong with a newer one.
    ops: Arc<Table>,
    ops_fault: Option<String>,
    /// The text behind the signers in force.
    parsed: Vec<u8>,
}

impl Live {
    pub fn start(signers_file: Option<PathBuf>, env_fleet_readers: Vec<String>) -> Arc<Self> {
        let live = Arc::new(Self {
            rules: ArcSwapOption::empty(),
            inputs: Mutex::default(),
            env_fleet_readers,
        });
        if let Some(path) = signers_file {
            live.reread(&path);
            tokio::spawn(keep_rereading(Arc::downgrade(&live), path));
        }
        live
    }

    /// `None` while box-api is off.
    pub fn rules(&self) -> Option<Arc<Rules>> {
        self.rules.load_full()
    }

    pub fn apply(&self, section: Option<&Section>) {
        let mut inputs = self.inputs.lock();
        inputs.section = section.cloned().unwrap_or_default();
        match Table::with_declared(inputs.section.ops.as_deref().unwrap_or_default()) {
            Ok(table) => (inputs.ops, inputs.ops_fault) = (Arc::new(table), None),
            Err(fault) => {
                tracing::error!(fault, "boxApi.ops is not valid; keeping the previous ops");
                inputs.ops_fault = Some(format!("boxApi.ops: {fault}"));
            }
        }
        self.publish(&mut inputs);
    }

    pub fn problems(&self) -> Vec<String> {
        let inputs = self.inputs.lock();
        let mut problems = Vec::from_iter(inputs.ops_fault.clone());
        if let (None, Some(Err(error))) = (&inputs.section.allowed_signers, &inputs.file) {
            problems.push(format!("BOX_API_ALLOWED_SIGNERS cannot be read: {error}"));
        }
        problems
    }

    fn reread(&self, path: &Path) {
        let file = Some(std::fs::read(path).map_err(|error| error.kind()));
        let mut inputs = self.inputs.lock();
        if inputs.file != file {
            if let Some(Err(error)) = &file {
                tracing::warn!(?path, %error, "cannot read BOX_API_ALLOWED_SIGNERS; it admits nobody");
            }
            inputs.file = file;
            self.publish(&mut inputs);
        }
    }

    fn publish(&self, inputs: &mut Inputs) {
        let text = match (&inputs.section.allowed_signers, &inputs.file) {
            (Some(text), _) => text.as_bytes(),
            (None, Some(file)) => file.as_deref().unwrap_or_default(),
            (None, None) => return self.rules.store(None),
        };
        let signers = match self.rules() {
            Some(rules) if inputs.parsed == text => rules.signers.clone(),
            _ => Arc::new(parse_signers(text)),
        };
        inputs.parsed = text.to_vec();
        let fleet_readers = inputs.section.fleet_readers.as_ref();
        self.rules.store(Some(Arc::new(Rules {
            signers,
            fleet_readers: fleet_readers.unwrap_or(&self.env_fleet_readers).clone(),
            ops: inputs.ops.clone(),
        })));
    }
}

fn parse_signers(text: &[u8]) -> AllowedSigners {
    let signers = AllowedSigners::parse(text);
    for void in signers.void_lines().iter().take(MAX_WARNINGS) {
        tracing::warn!("allowed signers: skipped {void}");
    }
    if signers.is_empty() {
        tracing::warn!("allowed signers: no usable line, so no signature is accepted");
    }
    signers
}

async fn keep_rereading(live: Weak<Live>, path: PathBuf) {
    loop {
        tokio::time::sleep(REREAD_EVERY).await;
        let (Some(live), path) = (live.upgrade(), path.clone()) else {
            return;
        };
        crate::queue::off_thread(move || live.reread(&path)).await;
    }
}
