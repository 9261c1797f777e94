//! What the proxy and the controller share.

pub mod live;
