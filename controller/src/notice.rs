//! Something to tell the resource's owner, in an Event or a condition.

/// The API server refuses an Event with a longer note.
const MAX_MESSAGE_BYTES: usize = 1024;

/// Names Secrets, keys and Pods, and never holds a Secret's value.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Notice {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { warning: false, reason, message }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}
