//! Settings from the environment, and what a bad one does.

use crate::support::*;

async fn faults(launch: Launch) -> String {
    let program = launch.spawn();
    assert_eq!(program.exit_code().await, Some(2));
    program.stderr()
}

#[tokio::test]
async fn every_missing_setting_is_named() {
    let message = faults(Program::boxgate().without_env("PROXY_PORT")).await;
    for name in ["PROXY_PORT", "PROXY_PROTOCOL", "PROXY_API_KEY", "BOXLITE_API_URL"] {
        assert!(message.contains(name), "{name} is not in {message}");
    }
}

#[tokio::test]
async fn every_bad_setting_is_named_alone_and_together() {
    let stack = Stack::start();
    let bad = [
        ("PROXY_PORT", "65536"),
        ("PROXY_PROTOCOL", "gopher"),
        ("PROXY_API_KEY", ""),
        ("BOXLITE_API_URL", "not a url"),
        ("PROXY_BIND", "not an address"),
        ("ADMIN_PORT", "-1"),
        ("WORKER_THREADS", "many"),
        ("TRUSTED_PROXIES", "10.0.0.0/33"),
        ("WAKE_TIMEOUT_SEC", "soon"),
        ("SESSION_LIFETIME_SEC", "1h"),
        ("SHUTDOWN_TIMEOUT_SEC", "-5"),
        ("GUEST_LOCALHOST_PORTS", "5173,vite"),
        ("PREVIEW_WARNING_ENABLED", "yes"),
        ("ENABLE_TLS", "on"),
    ];
    let all = bad.iter().fold(stack.proxy(), |launch, (name, value)| launch.env(name, value));
    let together = faults(all).await;
    for (name, value) in bad {
        assert!(together.contains(name), "{name} is not in {together}");
        let alone = faults(stack.proxy().env(name, value)).await;
        assert!(alone.contains(name) && !alone.contains(PROXY_KEY), "{name}: {alone}");
    }
}

#[tokio::test]
async fn a_duration_that_would_overflow_a_clock_is_refused() {
    let stack = Stack::start();
    for name in ["WAKE_TIMEOUT_SEC", "SESSION_LIFETIME_SEC", "STREAM_RECHECK_SEC"] {
        let message = faults(stack.proxy().env(name, u64::MAX.to_string())).await;
        assert!(message.contains(name), "{message}");
    }
}

#[tokio::test]
async fn values_as_people_write_them_are_accepted() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    for (name, value) in [
        ("PROXY_API_KEY", format!("{PROXY_KEY}\n")),
        ("BOXLITE_API_URL", format!("{}/api/", stack.api.url())),
        ("GUEST_LOCALHOST_PORTS", " 5173 , 8080".into()),
        ("PREVIEW_WARNING_ENABLED", "F".into()),
        ("SHUTDOWN_TIMEOUT_SEC", "0".into()),
        ("COOKIE_DOMAIN", "ignored.test".into()),
        ("REDIS_HOST", String::new()),
    ] {
        let proxy = stack.proxy().env(name, value).start().await;
        assert_eq!(proxy.get(&app, "/").await.status, 200, "{name}");
    }
}

#[tokio::test]
async fn a_taken_port_is_a_runtime_failure() {
    let stack = Stack::start();
    let port = stack.api.port().to_string();
    let program = stack.proxy().env("PROXY_PORT", &port).spawn();
    assert_eq!(program.exit_code().await, Some(1));
    assert!(program.stderr().contains(&port));
}

#[tokio::test]
async fn serve_is_the_default_command_and_either_signal_ends_it_cleanly() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    for (arguments, signal) in [(&[][..], Signal::TERM), (&["serve"], Signal::INT)] {
        let proxy = stack.proxy().args(arguments).start().await;
        proxy.get(&app, "/").await.assert_status(200);
        proxy.signal(signal);
        assert_eq!(proxy.exit_code().await, Some(0));
    }
}

#[tokio::test]
async fn previews_are_served_while_config_and_the_idp_are_down() {
    let stack = Stack::start();
    let app = stack.public(Server::echo());
    stack.idp.down().await;
    for answer in [Answer::Silence, Answer::error(500), Answer::text(200, "<html>")] {
        stack.answer(Call::Config, answer);
        stack.proxy().start().await.every_kind(&app, &[]).await.assert_admitted();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn proxy_bind_keeps_both_ports_off_other_addresses() {
    let stack = Stack::start();
    let launch = stack.proxy().env("PROXY_BIND", "127.0.0.1");
    let proxy = launch.env("ADMIN_PORT", "0").start().await;
    for port in [proxy.port, proxy.admin_port.unwrap()] {
        let is_free = |address| std::net::TcpListener::bind((address, port)).is_ok();
        assert!(!is_free("127.0.0.1"));
        assert!(is_free("127.0.0.2"));
    }
}
