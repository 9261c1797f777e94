//! A whole-fleet JSON answer, from which one agent's slice can be cut.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::not_json;
use crate::pairs::Pairs;

/// Where an answer keeps its rows, and which field of a row names its agent.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    rows: &'static str,
    owner: &'static str,
}

pub(super) const FLEET: Shape = Shape { rows: "fleet", owner: "node" };
pub(super) const UNREAD: Shape = Shape { rows: "nodes", owner: "node" };
pub(super) const THREADS: Shape = Shape { rows: "threads", owner: "agent" };

/// Values are kept as text, so large numbers and the order of fields survive.
pub(super) struct Document {
    shape: Shape,
    fields: Vec<(String, Field)>,
}

enum Field {
    List(Vec<Row>),
    Other(Box<RawValue>),
}

struct Row {
    owner: Option<String>,
    json: Box<RawValue>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SlicedField<'a> {
    List(Vec<&'a RawValue>),
    Other(&'a RawValue),
}

impl Document {
    pub fn parse(json: &[u8], shape: Shape) -> Result<Self, String> {
        let row = |json: Box<RawValue>| {
            let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get());
            let owner = fields.ok().and_then(|f| name_in(f.get(shape.owner)?));
            Row { owner, json }
        };
        let field = |json: Box<RawValue>| match serde_json::from_str::<Vec<_>>(json.get()) {
            Ok(rows) => Field::List(rows.into_iter().map(row).collect()),
            Err(_) => Field::Other(json),
        };
        let Pairs(fields) = serde_json::from_slice(json).map_err(|error| not_json(&error))?;
        let fields = fields.into_iter().map(|(k, v)| (k, field(v))).collect();
        Ok(Self { shape, fields })
    }

    /// Keeps only the agent's rows. Other lists lose the rows of other agents too, since a
    /// backend may repeat its rows under an older name.
    pub fn slice(&self, agent: &str) -> Result<Bytes, String> {
        let main = self.shape.rows;
        let is_main_list = |(name, field): &(_, _)| name == main && matches!(field, Field::List(_));
        if !self.fields.iter().any(is_main_list) {
            return Err(format!("no \"{main}\" list to take the agent's rows from"));
        }
        let mut sliced = Vec::new();
        for (name, field) in &self.fields {
            let is_kept = |row: &&Row| row.owner.as_ref().map_or(name != main, |o| o == agent);
            let field = match field {
                Field::Other(json) => SlicedField::Other(json),
                Field::List(rows) => {
                    SlicedField::List(rows.iter().filter(is_kept).map(|r| &*r.json).collect())
                }
            };
            sliced.push((name, field));
        }
        let json = serde_json::to_vec(&Pairs(sliced)).map_err(|error| error.to_string())?;
        Ok(json.into())
    }
}

/// The agent that a JSON value names. One called `646` is easily written as a number.
pub(super) fn name_in(value: &RawValue) -> Option<String> {
    let text = value.get();
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(text.into());
    }
    serde_json::from_str(text).ok()
}
