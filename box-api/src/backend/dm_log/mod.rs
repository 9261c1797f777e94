//! `dm-log.jsonl`: the last entries of an append-only log of any length.
//!
//! The index grows backwards from the end of the file, only as far as lookups need, and forwards
//! as lines are appended. So no line is scanned twice, and the size of the log costs nothing.

mod index;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use super::MAX_OUTPUT;
use super::version::Stamp;
use index::{Entry, Index};

/// The most that one step reads, and therefore the longest line.
const STEP: u64 = if cfg!(test) { 512 } else { 1024 * 1024 };
/// This much of the indexed text is compared, to tell an append from a rewrite.
const ANCHOR: u64 = 4096;

#[derive(Default)]
pub(super) struct DmLog {
    stamp: Stamp,
    index: Index,
    /// The part of the file that the index covers. It ends after a newline.
    covered: Range<u64>,
    /// The bytes just before the end of that part.
    anchor: Vec<u8>,
    /// What follows it: a last line with no newline, perhaps still being written.
    tail: Vec<u8>,
}

impl DmLog {
    /// Returns `None` after a bounded amount of work if the answer lies further back.
    pub fn step(
        &mut self,
        file: &File,
        stamp: Stamp,
        agent: Option<&str>,
        limit: usize,
    ) -> io::Result<Option<Bytes>> {
        match self.try_step(file, stamp, agent, limit) {
            // The file was truncated or rewritten under us, so start over.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                *self = Self::default();
                Ok(None)
            }
            outcome => outcome,
        }
    }

    fn try_step(
        &mut self,
        file: &File,
        stamp: Stamp,
        agent: Option<&str>,
        limit: usize,
    ) -> io::Result<Option<Bytes>> {
        if !self.was_only_appended_to(file, stamp)? {
            let end = stamp.size.saturating_sub(STEP);
            *self = Self::default();
            self.covered = end..end;
        }
        self.extend_forwards(file, stamp)?;
        if self.index.lines_of(agent).count() < limit && self.covered.start > 0 {
            self.extend_backwards(file)?;
            return Ok(None);
        }
        self.render(file, agent, limit).map(Some)
    }

    fn was_only_appended_to(&self, file: &File, now: Stamp) -> io::Result<bool> {
        let (before, end) = (self.stamp, self.covered.end);
        let grew = now.inode == before.inode && now.size > before.size;
        Ok((grew || now == before)
            // After a longer absence it is cheaper to start again from the end.
            && now.size - before.size <= STEP
            && read(file, end - self.anchor.len() as u64..end)? == self.anchor)
    }

    fn extend_forwards(&mut self, file: &File, stamp: Stamp) -> io::Result<()> {
        let mut text = read(file, self.covered.end..stamp.size)?;
        if self.covered.is_empty() {
            self.covered.start += skip_partial_line(&mut text, self.covered.start);
            self.covered.end = self.covered.start;
        }
        let whole_lines = text.iter().rposition(|&b| b == b'\n').map_or(0, |n| n + 1);
        self.tail = text.split_off(whole_lines);
        self.index.append(Index::of(&text, self.covered.end));
        self.covered.end += text.len() as u64;
        let end = self.covered.end;
        self.anchor = read(file, end.saturating_sub(ANCHOR)..end)?;
        if end == 0 && stamp != self.stamp && stamp.size > 0 && Entry::parse(&self.tail).is_none() {
            tracing::warn!("dm-log.jsonl has no line yet that ends in LF or is a JSON object");
        }
        self.stamp = stamp;
        Ok(())
    }

    fn extend_backwards(&mut self, file: &File) -> io::Result<()> {
        let mut start = self.covered.start.saturating_sub(STEP);
        let mut text = read(file, start..self.covered.start)?;
        start += skip_partial_line(&mut text, start);
        self.index.prepend(Index::of(&text, start));
        self.covered.start = start;
        Ok(())
    }

    fn render(&self, file: &File, agent: Option<&str>, limit: usize) -> io::Result<Bytes> {
        let text_of = |line: &[u8]| {
            let entry = Entry::parse(line).filter(|entry| entry.concerns(agent));
            entry.map(|entry| entry.json.to_owned())
        };
        let mut entries = Vec::from_iter(text_of(&self.tail));
        let mut size = 0;
        for line in self.index.lines_of(agent).rev().take(limit - entries.len()) {
            // Judged again as it is read: a stale index must not leak another agent's line.
            let json = text_of(&read(file, line.clone())?).ok_or(io::ErrorKind::UnexpectedEof)?;
            size += json.len();
            if size > MAX_OUTPUT {
                return Err(io::Error::other("the entries asked for are over 4 MiB"));
            }
            entries.push(json);
        }
        entries.reverse();
        let list = entries.join(",");
        Ok(format!(r#"{{"ok":true,"entries":[{list}],"dms":[{list}]}}"#).into())
    }
}

/// Text that was read from the middle of the file starts with the end of a line. That is left for
/// the next step backwards, unless nothing else remains: a step must make progress.
fn skip_partial_line(text: &mut Vec<u8>, offset: u64) -> u64 {
    let next_line = text.iter().position(|&byte| byte == b'\n').map(|n| n + 1);
    let skipped = next_line.filter(|&next| offset > 0 && next < text.len());
    text.drain(..skipped.unwrap_or(0)).len() as u64
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut text = vec![0; usize::try_from(range.end - range.start).map_err(io::Error::other)?];
    file.read_exact_at(&mut text, range.start)?;
    Ok(text)
}
