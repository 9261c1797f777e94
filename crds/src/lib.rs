//! What the proxy and the controller share.

pub mod live;
pub mod ops;
#[cfg(feature = "kube")]
pub mod resource;
pub mod signers;
