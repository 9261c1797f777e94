//! Named ops that operators declare, beside the built-in ones.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 64;

/// The name and backend verb of each built-in op.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("health.check", "fleet"),
    ("thread.list", "thread-list"),
    ("fleet.unread", "unread"),
    ("dm.log", "dm-log"),
];

/// A read-only lookup that any signer may call through `POST /exec`. The backend gets the
/// caller's agent with it, and must keep its answer to that agent's slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpSpec {
    /// What callers send as `op`, such as `thread.view`.
    pub name: String,
    /// The backend command's first argument, or the upstream's path, such as `thread-view`.
    pub verb: String,
    /// Shown by `GET /ops`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The arguments besides `agent`, which every op has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<ArgSpec>,
}

/// One argument of a declared op.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArgSpec {
    /// The key in `args`. A command gets `--name value`, an upstream `name=value`.
    pub name: String,
    /// `string` (one word of letters, digits and `_.:@+-`), `integer` (zero or more) or `boolean`.
    #[serde(rename = "type")]
    pub kind: ArgKind,
    /// Refuse calls that leave this argument out.
    #[serde(default)]
    pub required: bool,
    /// Give a command the bare value, without `--name`.
    #[serde(default)]
    pub positional: bool,
    /// An integer's lowest value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<i64>,
    /// An integer's highest value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<i64>,
    /// An integer's value when the caller gives none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ArgKind {
    String,
    Integer,
    Boolean,
}

impl ArgSpec {
    /// The values that an integer may take. None is negative, which would read as an option.
    pub fn range(&self) -> std::ops::RangeInclusive<i64> {
        self.min.unwrap_or(0)..=self.max.unwrap_or(i64::MAX)
    }

    fn validate(&self) -> Result<(), &'static str> {
        let has_bounds = self.min.or(self.max).or(self.default).is_some();
        let range = self.range();
        if !is_word(&self.name, "_-", MAX_NAME) {
            Err("the name must be letters, digits, _ and -")
        } else if "agent".starts_with(&self.name) {
            // Option parsers such as Python's accept any prefix of `--agent`.
            Err("every op already takes agent; choose a name that does not abbreviate it")
        } else if has_bounds && self.kind != ArgKind::Integer {
            Err("min, max and default are for integers")
        } else if *range.start() < 0 || range.is_empty() {
            Err("min must be from 0 to max")
        } else if self.default.is_some_and(|value| !range.contains(&value)) {
            Err("default must be from min to max")
        } else if self.positional && self.kind == ArgKind::Boolean {
            Err("a boolean cannot be positional")
        } else {
            Ok(())
        }
    }
}

impl OpSpec {
    fn validate(&self) -> Result<(), String> {
        if !is_word(&self.name, "._-", MAX_NAME) || !is_word(&self.verb, "_-", MAX_NAME) {
            return Err("name and verb must be letters, digits, _ and - (and . in a name)".into());
        }
        // Some built-in answers are narrowed here, not by the backend: an alias would skip that.
        let reaches_built_in = |&(name, verb): &(&str, &str)| {
            name == self.name || verb.eq_ignore_ascii_case(&self.verb)
        };
        if BUILT_IN.iter().any(reaches_built_in) {
            return Err("the name or the verb belongs to a built-in op".into());
        }
        let mut names = HashSet::new();
        let mut gap_possible = false;
        for arg in &self.args {
            let fault = |reason| format!("argument {:?}: {reason}", arg.name);
            arg.validate().map_err(fault)?;
            if !names.insert(&arg.name) {
                return Err(fault("declared twice"));
            }
            if arg.positional && gap_possible {
                return Err(fault("follows a positional argument that may be absent"));
            }
            gap_possible |= arg.positional && !arg.required && arg.default.is_none();
        }
        Ok(())
    }
}

/// Names the first op that cannot be served, and why.
pub fn validate(ops: &[OpSpec]) -> Result<(), String> {
    let mut names = HashSet::new();
    for op in ops {
        let fault = |reason| format!("op {:?}: {reason}", op.name);
        op.validate().map_err(fault)?;
        if !names.insert(&op.name) {
            return Err(fault("declared twice".into()));
        }
    }
    Ok(())
}

/// Whether `text` is made of letters, digits and `punctuation`, and starts with a letter or digit.
pub fn is_word(text: &str, punctuation: &str, max_len: usize) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    text.len() <= max_len
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    fn validate(yaml: &str) -> Result<(), String> {
        super::validate(&serde_saphyr::from_str::<Vec<_>>(yaml).unwrap())
    }

    #[rstest]
    #[case("[{name: a b, verb: v}]", "must be letters")]
    #[case("[{name: o, verb: --help}]", "must be letters")]
    #[case("[{name: dm.log, verb: v}]", "built-in")]
    #[case("[{name: o, verb: fleet}]", "built-in")]
    #[case("[{name: o, verb: v}, {name: o, verb: w}]", "twice")]
    fn a_bad_op_is_named(#[case] ops: &str, #[case] reason: &str) {
        let error = validate(ops).unwrap_err();
        assert!(error.starts_with("op \"") && error.contains(reason), "{error}");
    }

    #[rstest]
    #[case("{name: id, type: string, required: true, positional: true}", None)]
    #[case("{name: k, type: integer, min: 1, max: 9, default: 5}", None)]
    #[case("{name: age, type: string}", Some("agent"))]
    #[case("{name: k, type: string, max: 3}", Some("for integers"))]
    #[case("{name: k, type: integer, min: -1}", Some("min must"))]
    #[case("{name: k, type: integer, max: 1, default: 2}", Some("default must"))]
    #[case("{name: k, type: boolean, positional: true}", Some("boolean"))]
    #[case("{name: k, type: string}, {name: k, type: string}", Some("twice"))]
    #[case(
        "{name: j, type: string, positional: true}, {name: k, type: string, positional: true}",
        Some("may be absent")
    )]
    fn arguments_are_checked(#[case] args: &str, #[case] reason: Option<&str>) {
        let result = validate(&format!("[{{name: o, verb: v, args: [{args}]}}]"));
        match reason {
            None => result.unwrap(),
            Some(reason) => assert!(result.unwrap_err().contains(reason)),
        }
    }
}
