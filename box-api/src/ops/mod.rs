//! The table of ops, which the REST routes and `POST /exec` share.

mod arguments;

use boxgate_crds::ops::{self, ArgKind, ArgSpec, OpSpec};
use serde_json::{Value, json};

use crate::error::Error;
pub(crate) use arguments::{Argument, Arguments, Given};

/// The most entries that one `dm.log` returns.
pub(crate) const MAX_LIMIT: u8 = 100;

/// In the order of [`ops::BUILT_IN`], which holds their names and verbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    Fleet,
    Threads,
    Unread,
    DmLog,
}

impl BuiltIn {
    pub const ALL: [Self; 4] = [Self::Fleet, Self::Threads, Self::Unread, Self::DmLog];

    pub fn route(self) -> &'static str {
        match self {
            Self::Fleet => "/api/box/fleet",
            Self::Threads => "/api/box/threads",
            Self::Unread => "/api/box/unread",
            Self::DmLog => "/api/box/dm/log",
        }
    }

    fn op(self) -> Op {
        let limit = ArgSpec {
            name: "limit".into(),
            kind: ArgKind::Integer,
            required: false,
            positional: true,
            min: Some(1),
            max: Some(MAX_LIMIT.into()),
            default: Some(20),
        };
        let (description, args) = match self {
            Self::Fleet => ("Fleet status", vec![]),
            Self::Threads => ("One agent's threads", vec![]),
            Self::Unread => ("Unread and activity counts", vec![]),
            Self::DmLog => ("The latest messages from or to an agent", vec![limit]),
        };
        let (name, verb) = ops::BUILT_IN[self as usize];
        Op {
            built_in: Some(self),
            spec: OpSpec {
                name: name.into(),
                verb: verb.into(),
                description: Some(description.into()),
                args,
            },
        }
    }
}

pub(crate) struct Op {
    pub spec: OpSpec,
    pub built_in: Option<BuiltIn>,
}

/// The built-in ops, then the declared ones.
pub(crate) struct Table(Vec<Op>);

impl Default for Table {
    fn default() -> Self {
        Self(BuiltIn::ALL.map(BuiltIn::op).into())
    }
}

impl Table {
    pub fn with_declared(declared: &[OpSpec]) -> Result<Self, String> {
        ops::validate(declared)?;
        let mut table = Self::default();
        table.0.extend(declared.iter().map(|spec| Op { spec: spec.clone(), built_in: None }));
        Ok(table)
    }

    pub fn has_declared(&self) -> bool {
        self.0.len() > BuiltIn::ALL.len()
    }

    pub fn built_in(&self, built_in: BuiltIn) -> &Op {
        &self.0[built_in as usize]
    }

    pub fn named(&self, name: &str) -> Result<&Op, Error> {
        let op = self.0.iter().find(|op| op.spec.name == name);
        op.ok_or_else(|| Error::BadRequest(format!("unknown op {name:.64}; see GET /ops")))
    }

    /// The body of `GET /ops`. It is public, so it says nothing of the backend.
    pub fn describe(&self) -> Value {
        let describe_arg = |arg: &ArgSpec| {
            let mut described = json!(arg);
            if let Some(fields) = described.as_object_mut() {
                fields.remove("positional");
            }
            described
        };
        let describe_op = |op: &Op| {
            let agent = json!({"name": "agent", "type": "string", "required": false});
            let args = op.spec.args.iter().map(describe_arg).chain([agent]);
            json!({
                "name": op.spec.name,
                "description": op.spec.description.as_deref().unwrap_or_default(),
                "side_effecting": false,
                "args": args.collect::<Value>(),
            })
        };
        json!({"ok": true, "ops": self.0.iter().map(describe_op).collect::<Value>()})
    }
}
