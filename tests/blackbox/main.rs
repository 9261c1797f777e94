//! Black-box tests of the built `boxgate` program, over real sockets.

#![allow(clippy::unwrap_used, reason = "a panic is how a test and its helpers fail")]

mod activity;
mod apps;
mod batching;
mod box_api;
mod browsers;
mod caches;
mod credentials;
mod demo;
mod dev;
mod devstack;
mod failures;
mod hosts;
mod needs_chromium;
mod operations;
mod pooling;
mod sessions;
mod settings;
mod soak;
mod stripping;
mod support;
mod tunnels;
mod wake;
