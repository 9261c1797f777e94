use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Runs a program at the repository's root, and gives its output or, if it fails, its complaint.
pub async fn run(words: &[&str], input: &str) -> Result<String, String> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(ROOT).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{}: {error}", words[0]));
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(format!("{}{}", text(&output.stdout), text(&output.stderr)))
    }
}

/// The same for a line whose words hold no spaces.
pub async fn try_line(line: &str, input: &str) -> Result<String, String> {
    run(&line.split_whitespace().collect::<Vec<_>>(), input).await
}

pub async fn line(line: &str, input: &str) -> String {
    try_line(line, input).await.unwrap_or_else(|complaint| panic!("{line}\n{complaint}"))
}
