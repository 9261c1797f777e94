//! The used nonces, on disk: a file of fixed-size records for each generation.
//!
//! A record reaches the kernel before its request is served, so it outlives `kill -9`. Records
//! are not synced, which would cost a hundred times the lookup. Instead, the state file is synced
//! before a generation is used, and a reboot of the machine counts as the loss of its nonces.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::ledger::{Ledger, has_ended};
use super::state::{self, State, Stored};
use super::{Claim, SPAN, Verdict};
use crate::auth::CLOCK_WINDOW;

/// Nonce, signer and timestamp, each in eight little-endian bytes.
const RECORD: usize = 24;
const RECORDS_PER_READ: usize = 128;

pub(super) struct Journal {
    folder: PathBuf,
    boot: String,
    capacity: usize,
    ledger: Ledger,
    segments: BTreeMap<i64, Segment>,
    /// As of the last upkeep that went through.
    state: Option<State>,
}

struct Segment {
    file: File,
    /// The end of the last whole record. A torn one after it was never served, and is overwritten.
    length: u64,
}

impl Journal {
    pub fn new(folder: PathBuf, boot: String, capacity: usize) -> Self {
        Self {
            folder,
            boot,
            capacity,
            ledger: Ledger::default(),
            segments: BTreeMap::new(),
            state: None,
        }
    }

    /// The common case, in a few microseconds. `None` means that [`Self::claim`] is needed.
    pub fn claim_without_waiting(&mut self, claim: Claim, now: i64) -> Option<Verdict> {
        let known = self.state.as_ref().filter(|s| now < s.newest + SPAN)?;
        let lock = File::open(self.folder.join("state")).ok()?;
        lock.try_lock().ok()?;
        match State::read(&lock) {
            Ok(Stored::Whole(stored)) if stored == *known => self.append(claim, &stored).ok(),
            _ => None,
        }
    }

    /// May wait for another process, read every segment, and sync.
    pub fn claim(&mut self, claim: Claim, now: i64) -> io::Result<Verdict> {
        let (_lock, state) = self.upkeep(now)?;
        self.append(claim, &state)
    }

    pub fn load(&mut self, now: i64) -> io::Result<()> {
        self.upkeep(now).map(drop)
    }

    fn append(&mut self, claim: Claim, state: &State) -> io::Result<Verdict> {
        let segment = self.segments.get_mut(&state.newest);
        let segment = segment.ok_or(io::ErrorKind::NotFound)?;
        segment.catch_up(state.newest, &mut self.ledger)?;
        let verdict = self.ledger.judge(claim, state.floor, self.capacity);
        if verdict == Verdict::Claimed {
            let record = [claim.nonce, claim.signer, claim.timestamp.cast_unsigned()];
            let record = record.map(u64::to_le_bytes);
            (segment.file).write_all_at(record.as_flattened(), segment.length)?;
            segment.length += RECORD as u64;
            self.ledger.record(state.newest, claim);
        }
        Ok(verdict)
    }

    /// Brings memory and disk up to date with each other, and returns with the lock held.
    fn upkeep(&mut self, now: i64) -> io::Result<(File, State)> {
        fs::create_dir_all(&self.folder)?;
        let lock = state::open(&self.folder.join("state"))?;
        lock.lock()?;
        let (stored, on_disk) = (State::read(&lock)?, self.read_segments()?);
        let mut state = self.account_for_losses(&stored, &on_disk, now);

        state.floor = state.floor.max(self.ledger.floor_at(now));
        if state.newest + SPAN <= now || !on_disk.contains(&state.newest) {
            // If the clock went back, the newest generation must still sort last.
            state.newest = now.max(state.newest + 1);
        }
        self.segment(state.newest)?;
        if !matches!(&stored, Stored::Whole(stored) if *stored == state) {
            state.write(&lock)?;
            File::open(&self.folder)?.sync_all()?;
        }
        self.state = Some(state.clone());

        // Only now that the floor is on disk may anything be forgotten.
        self.ledger.expire(now);
        self.segments.retain(|&start, _| !has_ended(start, now));
        for start in on_disk.into_iter().filter(|&start| has_ended(start, now)) {
            fs::remove_file(self.segment_path(start))?;
        }
        Ok((lock, state))
    }

    fn account_for_losses(&self, stored: &Stored, on_disk: &[i64], now: i64) -> State {
        let known = self.state.clone().unwrap_or_default();
        let (found, lost_until) = match stored {
            Stored::Nothing if self.state.is_none() => (&known, None),
            Stored::Nothing | Stored::Damaged => (&known, Some(now)),
            Stored::Whole(found) if found.newest < known.newest => (found, Some(now)),
            Stored::Whole(found) => {
                let intact = found.boot == self.boot && on_disk.contains(&found.newest);
                (found, (!intact).then_some(now.min(found.newest + SPAN)))
            }
        };
        let floor = lost_until.map_or(0, |moment| moment + CLOCK_WINDOW);
        if floor >= now {
            tracing::warn!(
                refusing_for_sec = floor - now,
                "used nonces may be lost: the machine restarted, or STATE_DIR was damaged"
            );
        }
        State {
            newest: found.newest.max(known.newest),
            floor: floor.max(found.floor).max(known.floor),
            boot: self.boot.clone(),
        }
    }

    /// Returns the starts of the generations that have a file.
    fn read_segments(&mut self) -> io::Result<Vec<i64>> {
        let mut on_disk = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            on_disk.extend(name.to_str().and_then(|name| name.parse::<i64>().ok()));
        }
        self.segments.retain(|start, _| on_disk.contains(start));
        for &start in &on_disk {
            self.segment(start)?;
        }
        Ok(on_disk)
    }

    /// Opens or creates a generation's file, and reads what is new in it.
    fn segment(&mut self, start: i64) -> io::Result<()> {
        let file = state::open(&self.segment_path(start))?;
        let segment = self.segments.entry(start);
        let segment = segment.or_insert(Segment { file, length: 0 });
        segment.catch_up(start, &mut self.ledger)
    }

    fn segment_path(&self, start: i64) -> PathBuf {
        self.folder.join(start.to_string())
    }
}

impl Segment {
    /// Reads the records that other processes, or earlier ones, have appended.
    fn catch_up(&mut self, start: i64, ledger: &mut Ledger) -> io::Result<()> {
        let mut buffer = [[[0; 8]; 3]; RECORDS_PER_READ];
        loop {
            let bytes = buffer.as_flattened_mut().as_flattened_mut();
            let records = self.file.read_at(bytes, self.length)? / RECORD;
            if records == 0 {
                return Ok(());
            }
            for &[nonce, signer, timestamp] in &buffer[..records] {
                let claim = Claim {
                    nonce: u64::from_le_bytes(nonce),
                    signer: u64::from_le_bytes(signer),
                    timestamp: i64::from_le_bytes(timestamp),
                };
                ledger.record(start, claim);
            }
            self.length += (records * RECORD) as u64;
        }
    }
}
