//! The two commands behind the chart's demo mode and its test.

use boxgate_devstack::{preview_host, secret};

use crate::support::*;

#[tokio::test]
async fn the_demo_stack_serves_the_sample_app_and_nothing_else() {
    let port = ReservedPort::new();
    let url = format!("http://127.0.0.1:{}", port.number());
    let launch = || {
        let arguments = ["demo-stack", "--port", &port.number().to_string(), "--advertise", &url];
        Program::boxgate().args(arguments)
    };
    assert_eq!(launch().spawn().exit_code().await, Some(2));
    let demo = launch().env("PROXY_API_KEY", format!("{PROXY_KEY}\n")).spawn();
    let token = format!("blt_{}", secret::hash(&format!("boxgate-demo-token:{PROXY_KEY}")));
    demo.wait_for_output(&token).await;
    Request::new(port.number(), "GET", "demo", "/api/config").await.assert_status(200);

    let proxy = Stack::start().proxy().env("BOXLITE_API_URL", format!("{url}/api")).start().await;
    let host = |port| preview_host("DemoBox00001", port, "localhost");
    assert!(demo.stdout().contains(&host(3000)) && demo.stdout().contains(&host(3001)));
    proxy.get(host(3000), "/").await.assert_status(200);
    proxy.get(host(3001), "/").header(TOKEN_HEADER, &token).await.assert_status(200);
    proxy.get(host(3001), "/").navigation().await.assert_status(401);
    proxy.get(host(port.number()), "/").await.assert_status(404);

    demo.signal(Signal::TERM);
    assert_eq!(demo.exit_code().await, Some(0));
}

#[tokio::test]
async fn the_probe_retries_until_it_gets_a_200_and_needs_no_ca_roots() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    let proxy = stack.proxy().start().await;
    app.guest.down().await;

    let probe = Program::boxgate()
        .args(["probe", &proxy.url("127.0.0.1", "/page"), "--host", &app.host])
        .env("SSL_CERT_FILE", "absent")
        .env("SSL_CERT_DIR", "absent")
        .spawn();
    eventually(async || stack.count(Call::Dial) >= 2).await;
    assert!(probe.is_running());
    app.guest.up();
    assert_eq!(probe.exit_code().await, Some(0));
    assert_eq!(app.guest.last().target, "/page");
}
