//! Reads variables from the environment and `.env` files, and gathers every fault in them.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::env_file;

const ENV_FILES: [&str; 3] = [".env", ".env.local", ".env.production"];

/// The environment, overridden by each `.env` file up to the first that is missing.
pub fn environment() -> Result<HashMap<String, String>, String> {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let mut vars: HashMap<_, _> =
        std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect();
    for file in ENV_FILES {
        let text = match std::fs::read_to_string(file) {
            Ok(text) => text,
            // A Python virtual environment is often a folder named `.env`.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
                break;
            }
            Err(error) => return Err(format!("{file} cannot be read: {error}")),
        };
        vars.extend(env_file::parse(&text).map_err(|fault| format!("{file}, {fault}"))?);
    }
    Ok(vars)
}

/// Faults name the variable and never quote its value, in case a secret went to the wrong one.
pub struct Vars<'a> {
    source: &'a dyn Fn(&str) -> Option<String>,
    pub faults: Vec<String>,
}

impl<'a> Vars<'a> {
    pub fn new(source: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { source, faults: Vec::new() }
    }

    /// The trimmed value. An empty one counts as unset.
    pub fn text(&self, name: &str) -> Option<String> {
        let value = (self.source)(name)?;
        let value = value.trim_start_matches('\u{feff}').trim();
        (!value.is_empty()).then(|| value.to_owned())
    }

    pub fn fault(&mut self, name: &str, what: &str) {
        self.faults.push(format!("{name} {what}"));
    }

    pub fn optional<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let parsed = parse(&self.text(name)?);
        if parsed.is_none() {
            self.fault(name, &format!("must be {expected}"));
        }
        parsed
    }

    pub fn required<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        if self.text(name).is_none() {
            self.fault(name, &format!("is required: {expected}"));
        }
        self.optional(name, expected, parse)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        let parse = |text: &str| match text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
            _ => None,
        };
        self.optional(name, "true or false", parse).unwrap_or(false)
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<usize>) -> Option<usize> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.optional(name, &expected, |text| {
            text.parse().ok().filter(|number| range.contains(number))
        })
    }

    pub fn seconds(&mut self, name: &str, least: usize, default: usize) -> Duration {
        const A_YEAR: usize = 365 * 24 * 3600;
        Duration::from_secs(self.number(name, least..=A_YEAR).unwrap_or(default) as u64)
    }

    pub fn list<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Vec<T> {
        let items = |text: &str| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
        };
        self.optional(name, &format!("a comma-separated list of {expected}"), items)
            .unwrap_or_default()
    }
}
