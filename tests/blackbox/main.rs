//! Black-box tests of the built `boxgate` program, over real sockets.

#![allow(
    clippy::unwrap_used,
    reason = "a panic is how a test and its helpers fail"
)]

mod devstack;
mod support;
