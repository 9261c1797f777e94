//! Where each agent's latest lines are.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::backend::document::name_in;
use crate::backend::without_bom;
use crate::ops::MAX_LIMIT;

pub(super) struct Entry<'a> {
    pub json: &'a str,
    from: Option<String>,
    to: Option<String>,
}

impl<'a> Entry<'a> {
    /// `None` unless the line is a JSON object.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Parties<'a> {
            #[serde(borrow)]
            agent: Option<&'a RawValue>,
            #[serde(borrow)]
            to: Option<&'a RawValue>,
        }
        let json = str::from_utf8(without_bom(line).trim_ascii()).ok();
        let json = json.filter(|json| json.starts_with('{'))?;
        let parties: Parties<'_> = serde_json::from_str(json).ok()?;
        Some(Self { json, from: parties.agent.and_then(name_in), to: parties.to.and_then(name_in) })
    }

    pub fn concerns(&self, agent: Option<&str>) -> bool {
        agent.is_none() || agent == self.from.as_deref() || agent == self.to.as_deref()
    }
}

type Lines = VecDeque<Range<u64>>;

/// Byte ranges, oldest first, and no more for one agent than a lookup can ask for. The whole
/// fleet's lines are under `None`.
#[derive(Default)]
pub(super) struct Index(HashMap<Option<String>, Lines>);

impl Index {
    /// Indexes `text`, which was read at `offset`.
    pub fn of(text: &[u8], mut offset: u64) -> Self {
        let mut index = Self::default();
        let mut first_skipped = None;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let range = offset..offset + line.len() as u64;
            offset = range.end;
            if let Some(Entry { from, to, .. }) = Entry::parse(line) {
                let to = to.filter(|to| Some(to) != from.as_ref());
                for agent in from.into_iter().chain(to).map(Some).chain([None]) {
                    index.add(agent, [range.clone()]);
                }
            } else if !line.trim_ascii().is_empty() {
                first_skipped.get_or_insert(range.start);
            }
        }
        if let Some(at_byte) = first_skipped {
            tracing::warn!(
                at_byte,
                "dm-log.jsonl: skipped a line that is not a JSON object, or is over 1 MiB"
            );
        }
        index
    }

    pub fn lines_of(&self, agent: Option<&str>) -> impl DoubleEndedIterator<Item = &Range<u64>> {
        self.0.get(&agent.map(String::from)).into_iter().flatten()
    }

    pub fn append(&mut self, later: Self) {
        for (agent, lines) in later.0 {
            self.add(agent, lines);
        }
    }

    pub fn prepend(&mut self, earlier: Self) {
        for (agent, earlier) in earlier.0 {
            let lines = self.0.entry(agent).or_default();
            let room = usize::from(MAX_LIMIT) - lines.len();
            for line in earlier.into_iter().rev().take(room) {
                lines.push_front(line);
            }
        }
    }

    fn add(&mut self, agent: Option<String>, later: impl IntoIterator<Item = Range<u64>>) {
        let lines = self.0.entry(agent).or_default();
        lines.extend(later);
        lines.drain(..lines.len().saturating_sub(MAX_LIMIT.into()));
    }
}
