//! What the proxy and the controller share.

pub mod live;
pub mod ops;
pub mod signers;
