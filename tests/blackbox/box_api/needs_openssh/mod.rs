//! With the real `ssh-keygen` and `curl`.

mod client;
mod differential;
mod flood;
mod keyring;

use std::process::{Output, Stdio};

use tokio::process::Command;

use super::fixture::*;

/// Runs a script in the fleet's folder, which is also its home.
async fn shell(fleet: &Fleet, script: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(fleet.path(""));
    command.env_clear().env("HOME", fleet.path(""));
    command.env("PATH", std::env::var_os("PATH").unwrap());
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    patiently(output).await.unwrap()
}

/// What a script prints; it must succeed.
async fn output_of(fleet: &Fleet, script: &str) -> String {
    let output = shell(fleet, script).await;
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
