//! A caller's arguments, checked against the op's declaration.
//!
//! Whatever passes is one word that starts with a letter or digit and holds nothing that a shell
//! acts on. That matters even though we run no shell: the command may be `ssh host box-ctl.py`.

use std::borrow::Cow;
use std::fmt;

use boxgate_crds::ops::{ArgKind, ArgSpec};
use serde_json::Value;

use super::Op;
use crate::error::Error;
use crate::scope::is_agent_name;

const MAX_STRING: usize = 256;

pub(crate) struct Arguments<'a> {
    pub op: &'a Op,
    pub agent: Option<String>,
    /// In the order of declaration, with defaults filled in.
    pub others: Vec<Argument<'a>>,
}

pub(crate) struct Argument<'a> {
    pub spec: &'a ArgSpec,
    pub value: Given,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Given {
    Word(String),
    Integer(i64),
    Boolean(bool),
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => word.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Boolean(flag) => flag.fmt(f),
        }
    }
}

impl<'a> Arguments<'a> {
    pub fn from_query(op: &'a Op, query: &str) -> Result<Self, Error> {
        let typed = |(key, text): (Cow<str>, Cow<str>)| {
            let is_number = key != "agent" && text.bytes().all(|b| b.is_ascii_digit());
            let number = text.parse::<i64>().ok().filter(|_| is_number);
            (key.into(), number.map_or_else(|| text.into(), Value::from))
        };
        Self::from_json(op, form_urlencoded::parse(query.as_bytes()).map(typed))
    }

    /// `null` counts as absent.
    pub fn from_json(
        op: &'a Op,
        pairs: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Self, Error> {
        let specs = &op.spec.args;
        let mut agent = None;
        let mut values = vec![None; specs.len()];
        for (key, value) in pairs {
            let slot = match specs.iter().position(|spec| spec.name == key) {
                Some(index) => &mut values[index],
                None if key == "agent" => &mut agent,
                None => return Err(refuse(&key, "is not a parameter of this lookup")),
            };
            if slot.replace(value).is_some() {
                return Err(refuse(&key, "is repeated"));
            }
        }
        let agent = match agent.unwrap_or_default() {
            Value::Null => None,
            Value::String(name) if is_agent_name(&name) => Some(name),
            _ => return Err(refuse("agent", "must match [A-Za-z0-9][A-Za-z0-9_-]{0,63}")),
        };
        let mut others = Vec::new();
        for (spec, value) in specs.iter().zip(values) {
            let value = check(spec, value.unwrap_or_default())?;
            others.extend(value.map(|value| Argument { spec, value }));
        }
        Ok(Self { op, agent, others })
    }
}

fn check(spec: &ArgSpec, value: Value) -> Result<Option<Given>, Error> {
    let fault = |reason: &str| Err(refuse(&spec.name, reason));
    match (spec.kind, value) {
        (_, Value::Null) if spec.required => fault("is required"),
        (_, Value::Null) => Ok(spec.default.map(Given::Integer)),
        (ArgKind::String, Value::String(text)) if is_safe_word(&text) => {
            Ok(Some(Given::Word(text)))
        }
        (ArgKind::String, _) => fault("must match [A-Za-z0-9][A-Za-z0-9_.:@+-]{0,255}"),
        (ArgKind::Boolean, Value::Bool(flag)) => Ok(Some(Given::Boolean(flag))),
        (ArgKind::Boolean, _) => fault("must be true or false"),
        (ArgKind::Integer, value) => {
            let range = spec.range();
            let (min, max) = (range.start(), range.end());
            match value.as_i64().filter(|number| range.contains(number)) {
                Some(number) => Ok(Some(Given::Integer(number))),
                None => fault(&format!("must be a whole number from {min} to {max}")),
            }
        }
    }
}

fn is_safe_word(text: &str) -> bool {
    boxgate_crds::ops::is_word(text, "_.:@+-", MAX_STRING)
}

fn refuse(name: &str, reason: &str) -> Error {
    Error::BadRequest(format!("parameter '{name:.64}' {reason}"))
}
