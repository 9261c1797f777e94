//! box-api with a throwaway key and sample data, in a folder that is removed on exit.

use std::fs;

use boxgate_box_api::ThrowawayKey;
use serde_json::json;
use tempfile::TempDir;

use crate::Failure;

const IDENTITY: &str = "operator-pip";
const LOOKUP: &str = "/api/box/unread";
const AGENTS: [&str; 3] = ["muse", "pip", "opm"];

pub struct SampleFleet {
    folder: TempDir,
    signed_headers: Vec<String>,
}

impl SampleFleet {
    pub fn create() -> Result<Self, Failure> {
        Self::write_files().map_err(|error| {
            Failure::Runtime(format!("cannot write box-api's sample files: {error}"))
        })
    }

    fn write_files() -> Result<Self, Box<dyn std::error::Error>> {
        let folder = TempDir::with_prefix("boxgate-dev-")?;
        let key = ThrowawayKey::generate()?;
        key.save(&folder.path().join("key"))?;
        let signers = format!("{IDENTITY} {}\n", key.public()?);
        for (name, text) in [("allowed_signers", signers)].into_iter().chain(data()) {
            fs::write(folder.path().join(name), text)?;
        }
        Ok(Self { folder, signed_headers: key.sign(IDENTITY, LOOKUP)? })
    }

    /// The value of the variable `name`, if it is one that points box-api here.
    pub fn setting(&self, name: &str) -> Option<String> {
        match name {
            "BOX_API_ALLOWED_SIGNERS" => Some(self.path("allowed_signers")),
            "BOX_API_DATA_DIR" | "STATE_DIR" => Some(self.path("")),
            _ => None,
        }
    }

    /// Two commands to paste, each on one line.
    pub fn instructions(&self, url: &str) -> String {
        let headers = self.signed_headers.join("' -H '");
        let key = self.path("key").replace('\'', r"'\''");
        format!(
            "A box-api lookup signed as {IDENTITY}, good once in the next five minutes:\n  \
             curl -s -w '\\n' {url}{LOOKUP} -H '{headers}'\n\
             Or sign your own with the shell client and the throwaway key:\n  \
             curl -s {url}/box | BOX_URL={url} BOX_IDENTITY={IDENTITY} BOX_KEY='{key}' sh -s dm log"
        )
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }
}

fn data() -> [(&'static str, String); 4] {
    let fleet = AGENTS.map(|node| json!({"node": node, "status": "online"}));
    let threads = AGENTS.map(|agent| json!({"agent": agent, "id": format!("{agent}-tasks")}));
    let nodes = AGENTS.map(|node| {
        let (title, thread) = (format!("{node} (1)"), format!("{node}-tasks"));
        json!({"node": node, "unread": 1, "approval_pending": false, "title": title, "thread": thread})
    });
    let log = [("opm", "pip"), ("muse", "opm"), ("pip", "muse")].map(|(agent, to)| {
        let (id, ts) = (format!("{agent}-1"), jiff::Timestamp::now());
        json!({"type": "sent", "id": id, "agent": agent, "to": to, "ts": ts}).to_string()
    });
    let answer = |list: &str, rows| json!({"ok": true, list: rows}).to_string();
    [
        ("fleet.json", answer("fleet", fleet)),
        ("threads.json", answer("threads", threads)),
        ("unread.json", answer("nodes", nodes)),
        ("dm-log.jsonl", log.join("\n") + "\n"),
    ]
}
