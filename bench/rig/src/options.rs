//! `--name value` command-line options.

use std::collections::BTreeMap;
use std::io;
use std::str::FromStr;

pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>) -> io::Result<Self> {
        let mut values = BTreeMap::new();
        while let Some(arg) = args.next() {
            let (Some(name), Some(value)) = (arg.strip_prefix("--"), args.next()) else {
                return Err(io::Error::other(format!("expected --name value at {arg}")));
            };
            values.insert(name.to_owned(), value);
        }
        Ok(Self(values))
    }

    pub fn required<T: FromStr>(&mut self, name: &str) -> io::Result<T> {
        self.optional(name)?.ok_or_else(|| io::Error::other(format!("--{name} is required")))
    }

    pub fn or<T: FromStr>(&mut self, name: &str, default: T) -> io::Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// Refuses leftovers, so that a misspelt option cannot change a measurement unseen.
    pub fn finish(self) -> io::Result<()> {
        match self.0.keys().next() {
            Some(name) => Err(io::Error::other(format!("unknown option --{name}"))),
            None => Ok(()),
        }
    }

    pub fn optional<T: FromStr>(&mut self, name: &str) -> io::Result<Option<T>> {
        let bad = |_| io::Error::other(format!("bad value for --{name}"));
        self.0.remove(name).map(|text| text.parse().map_err(bad)).transpose()
    }
}
