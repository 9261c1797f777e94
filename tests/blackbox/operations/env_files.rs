//! `.env` files in the working folder.

use super::fixture::*;

#[tokio::test]
async fn each_file_overrides_the_last_up_to_the_first_that_is_missing() {
    let stack = Stack::start();
    for (files, expected) in [
        (&[][..], 1),
        (&[(".env", 2)], 2),
        (&[(".env", 2), (".env.local", 3), (".env.production", 4)], 4),
        (&[(".env", 2), (".env.production", 4)], 2),
        (&[(".env.local", 3)], 1),
    ] {
        let mut launch = observed(&stack).env("SESSION_LIFETIME_SEC", "1");
        for (name, seconds) in files {
            launch = launch.file(name, format!("SESSION_LIFETIME_SEC={seconds}"));
        }
        let status = status(&launch.start().await).await;
        assert_eq!(status["sessionLifetimeSec"], expected, "{files:?}");
    }
}

#[tokio::test]
async fn a_file_as_people_write_it_is_all_that_the_proxy_needs() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    stack.platform.records().proxy_keys = vec!["it's pa$sword#1".into()];
    let lines = [
        "\u{feff}# The proxy",
        "",
        "export PROXY_PROTOCOL = http # behind nothing",
        "PROXY_API_KEY=it's pa$sword#1",
        &format!("API='{}'", stack.api.url()),
        "BOXLITE_API_URL=\"${API}/api\"",
        "GUEST_LOCALHOST_PORTS=5173, 3000",
    ];
    let launch = Program::boxgate().file(".env", lines.join("\r\n"));
    launch.start().await.get(&app, "/").await.assert_status(200);
    assert_eq!(app.guest.last().header("host"), Some("localhost:3000"));
}

#[tokio::test]
async fn a_bad_line_is_named_and_not_quoted() {
    let launch = Stack::start().proxy();
    let program = launch.file(".env", "A=1\nPROXY_API_KEY MARKED").spawn();
    assert_eq!(program.exit_code().await, Some(2));
    let message = program.stderr();
    assert!(message.contains(".env, line 2") && !message.contains("MARKED"));
}
