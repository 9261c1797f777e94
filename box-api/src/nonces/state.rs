//! The journal's `state` file: one line, `<newest generation> <floor> <boot ID>`.
//!
//! Its lock is what lets several processes share a journal.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

/// The line is padded to this, so that one write within one disk sector replaces all of it.
const WIDTH: usize = 96;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    pub newest: i64,
    pub floor: i64,
    /// The boot of the machine during which the newest generation was written.
    pub boot: String,
}

pub(super) enum Stored {
    Nothing,
    Damaged,
    Whole(State),
}

impl State {
    pub fn read(file: &File) -> io::Result<Stored> {
        let mut line = [0; WIDTH];
        let length = file.read_at(&mut line, 0)?;
        Ok(match length {
            0 => Stored::Nothing,
            _ => Self::parse(&line).map_or(Stored::Damaged, Stored::Whole),
        })
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?.strip_suffix('\n')?;
        let mut words = line.split(' ');
        Some(Self {
            newest: words.next()?.parse().ok()?,
            floor: words.next()?.parse().ok()?,
            boot: words.next()?.into(),
        })
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        let line = format!("{} {} {}", self.newest, self.floor, self.boot);
        file.write_all_at(format!("{line:0$}\n", WIDTH - 1).as_bytes(), 0)?;
        file.sync_data()
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options.open(path)
}
