//! The scope rule: whose slice a caller may read.

use crate::auth::Caller;
use crate::error::Error;
use crate::ops::{Argument, Arguments, BuiltIn, Op};

pub(crate) fn is_agent_name(text: &str) -> bool {
    boxgate_crds::ops::is_word(text, "_-", 64)
}

/// A lookup that its caller may make. The field is private so that there is no other kind.
pub(crate) struct Lookup<'a>(Arguments<'a>);

impl<'a> Lookup<'a> {
    /// `agents` is `None` when any well-formed name is an agent.
    pub fn scoped(
        caller: &Caller<'_>,
        mut arguments: Arguments<'a>,
        fleet_readers: &[String],
        agents: Option<&[String]>,
    ) -> Result<Self, Error> {
        if let Caller::Signer(identity) = *caller
            && !fleet_readers.iter().any(|reader| reader == identity)
        {
            let own = identity.strip_prefix("operator-").unwrap_or(identity);
            if !is_agent_name(own) || agents.is_some_and(|all| !all.iter().any(|a| a == own)) {
                return Err(Error::Forbidden("this identity is not one of the agents"));
            }
            if arguments.agent.get_or_insert_with(|| own.into()) != own {
                return Err(Error::Forbidden("an agent may read only its own slice"));
            }
        }
        if arguments.agent.is_none() && arguments.op.built_in == Some(BuiltIn::Threads) {
            return Err(Error::BadRequest("parameter 'agent' is required".into()));
        }
        Ok(Self(arguments))
    }

    pub fn op(&self) -> &'a Op {
        self.0.op
    }

    /// `None` is the whole fleet.
    pub fn agent(&self) -> Option<&str> {
        self.0.agent.as_deref()
    }

    pub fn arguments(&self) -> &[Argument<'a>] {
        &self.0.others
    }
}
