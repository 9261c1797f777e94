//! `boxgate dev`, as a developer uses it.

use std::fs;
use std::net::Ipv6Addr;

use axum::Router;
use http_body_util::BodyExt;
use rstest::rstest;
use rustix::process::{Pid, test_kill_process};
use tokio::net::TcpListener;
use url::Url;

use crate::support::*;

struct Dev {
    proxy: Proxy,
    public: String,
    private: String,
    sign_in: String,
}

fn dev(arguments: &[&str]) -> Launch {
    Program::boxgate().args(["dev"]).args(arguments)
}

async fn start(launch: Launch) -> Dev {
    let proxy = launch.start().await;
    let output = proxy.stdout();
    let mut urls = output.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned());
    let [public, private, sign_in] = [(); 3].map(|()| urls.next().unwrap());
    Dev { proxy, public, private, sign_in }
}

/// The box is `script`, in which `serve` runs a server that answers `/api/config` on `port`.
async fn start_script(port: &ReservedPort, script: &str) -> Dev {
    let serve = r#"PROXY_API_KEY=key "$0" demo-stack --port "$PORT" --advertise http://localhost"#;
    let script = format!("echo $$ >> starts; serve() {{ {serve}; }}; {script}");
    let port = port.number().to_string();
    start(dev(&["--port", &port, "--", "sh", "-c", &script, env!("CARGO_BIN_EXE_boxgate")])).await
}

fn pids(dev: &Dev, file: &str) -> Vec<Pid> {
    let text = fs::read_to_string(dev.proxy.path(file)).unwrap_or_default();
    text.lines().map(|line| Pid::from_raw(line.parse().unwrap()).unwrap()).collect()
}

#[tokio::test]
async fn the_printed_urls_serve_the_sample_app() {
    let Dev { proxy, public, private, sign_in } = start(dev(&[])).await;
    let host = format!("3000-d-{}.dev.localhost:{}", hex::encode("DevPublic001"), proxy.port);
    assert_eq!(public, format!("http://{host}/"));
    for url in [&public, &private] {
        assert!(proxy.visit(url).await.assert_status(200).text().contains("<form"));
    }
    proxy.visit(&sign_in).await.assert_error(401, DENIED);
    proxy.get(host.replacen("3000", "3001", 1), "/").await.assert_error(404, DENIED);

    let posted = proxy.post(&host, "/").form(&[("message", "<b>marked")]).await;
    assert!(posted.text().contains("marked") && !posted.text().contains("<b>"));
    assert_echoes(&mut proxy.get(&host, "/ws").websocket().await).await;
    let mut events = proxy.get(&host, "/events").stream().await.into_body();
    let first = patiently(events.frame()).await.unwrap().unwrap();
    assert_eq!(first.into_data().unwrap(), "data: tick 1\n\n");
}

#[tokio::test]
async fn one_click_signs_in_and_a_real_deployments_settings_are_ignored() {
    let real = Server::echo();
    let launch = dev(&[])
        .env("BOXLITE_API_URL", real.url() + "/api")
        .env("OIDC_DOMAIN", real.url())
        .env("OIDC_PUBLIC_DOMAIN", real.url())
        .env("REDIS_HOST", "127.0.0.1")
        .env("REDIS_PORT", real.port().to_string())
        .env("PROXY_PROTOCOL", "https")
        .env("PROXY_DOMAIN", "previews.test")
        .env("ENABLE_TLS", "true")
        .env("BOXGATE_CONFIG", "live.yaml")
        .file("live.yaml", "apiKey: real")
        .env("SESSION_LIFETIME_SEC", "77");
    let Dev { proxy, sign_in, .. } = start(launch).await;

    let jar = Jar::default();
    let go = |url: &str| proxy.visit(url).navigation().jar(&jar);
    let authorize = Url::parse(go(go(&sign_in).await.location()).await.location()).unwrap();
    let target = &authorize[url::Position::BeforePath..];
    let idp = |method| Request::new(authorize.port().unwrap(), method, "127.0.0.1", target);
    assert!(idp("GET").await.assert_status(200).text().contains("<button"));
    let done = go(go(idp("POST").form(&[]).await.location()).await.location()).await;
    assert_eq!(done.cookie(SESSION_COOKIE).unwrap().max_age().unwrap().whole_seconds(), 77);
    go(done.location()).await.assert_status(200);
    assert!(real.seen().is_empty());
}

#[tokio::test]
async fn a_port_alone_fronts_a_running_server_of_either_family() {
    let server = Server::echo();
    let mut ports = vec![server.port()];
    let other = ReservedPort::new();
    // Many containers have no IPv6 at all.
    if let Ok(listener) = TcpListener::bind((Ipv6Addr::LOCALHOST, other.number())).await {
        tokio::spawn(boxgate_devstack::serve(listener, Router::new().fallback(async || ())));
        ports.push(other.number());
    }
    for port in ports {
        let Dev { proxy, public, private, .. } = start(dev(&["--port", &port.to_string()])).await;
        assert!(public.starts_with(&format!("http://{port}-d-")));
        for url in [&public, &private] {
            proxy.visit(url).await.assert_status(200);
        }
    }
    assert_eq!(server.seen().len(), 2);
}

#[rstest]
#[tokio::test]
async fn the_first_request_starts_the_command_and_a_signal_stops_all_of_it(
    #[values(Signal::INT, Signal::TERM, Signal::HUP)] signal: Signal,
) {
    let port = ReservedPort::new();
    let dev = start_script(&port, "serve & wait").await;
    assert_eq!(pids(&dev, "starts"), []);

    let config = |url: &str| {
        Url::parse(url)
            .map(|mut url| {
                url.set_path("/api/config");
                url
            })
            .unwrap()
    };
    let visit = |url| dev.proxy.visit(config(url).as_str());
    let (public, private) = tokio::join!(visit(&dev.public), visit(&dev.private));
    assert_eq!([public.status, private.status], [200; 2]);
    assert_eq!(pids(&dev, "starts").len(), 1);

    let _open = dev.proxy.connect(config(&dev.public).authority()).tunnel().await;
    dev.proxy.signal(signal);
    assert_eq!(dev.proxy.exit_code().await, Some(0));
    assert!(boxgate_devstack::dial_loopback(port.number()).await.is_err());
}

#[tokio::test]
async fn either_url_waits_for_a_command_that_the_other_started() {
    let port = ReservedPort::new();
    let dev = start_script(&port, "until test -e built; do sleep 0.05; done; serve").await;
    let visit = |url: &str| dev.proxy.visit(&url.replacen("/?", "/api/config?", 1)).spawn();

    let first = visit(&format!("{}?", dev.public));
    dev.proxy.wait_for_output("Started `sh`").await;
    let mut second = visit(&dev.private);
    assert!(still_pending(&mut second).await);
    fs::write(dev.proxy.path("built"), "").unwrap();
    for request in [first, second] {
        request.await.unwrap().assert_status(200);
    }
}

#[tokio::test]
async fn a_command_that_ignores_sigterm_is_killed() {
    let port = ReservedPort::new();
    let dev = start_script(&port, "trap '' TERM; serve; exec sleep 60").await;
    dev.proxy.visit(&format!("{}api/config", dev.public)).await.assert_status(200);
    dev.proxy.signal(Signal::TERM);
    assert_eq!(dev.proxy.exit_code().await, Some(0));
    assert!(test_kill_process(pids(&dev, "starts")[0]).is_err());
}

#[tokio::test]
async fn a_command_that_exits_is_reported_and_started_again_by_the_next_request() {
    let port = ReservedPort::new();
    let dev = start_script(&port, "test -e mended || exit 7; serve").await;
    let visit = || dev.proxy.visit(&format!("{}api/config", dev.public));

    visit().await.assert_error(409, "BOX_UNAVAILABLE");
    dev.proxy.wait_for_output("exit status: 7").await;
    fs::write(dev.proxy.path("mended"), "").unwrap();
    visit().await.assert_status(200);

    rustix::process::kill_process(pids(&dev, "starts")[1], Signal::KILL).unwrap();
    dev.proxy.wait_for_output("SIGKILL").await;
    eventually(async || boxgate_devstack::dial_loopback(port.number()).await.is_err()).await;
    visit().await.assert_status(200);
    assert_eq!(pids(&dev, "starts").len(), 3);
}

#[tokio::test]
async fn a_command_that_cannot_start_is_named() {
    let port = ReservedPort::new();
    let dev = start(dev(&["--port", &port.number().to_string(), "--", "./absent"])).await;
    dev.proxy.visit(&dev.public).await.assert_error(409, "BOX_UNAVAILABLE");
    dev.proxy.wait_for_output("Cannot start `./absent`: No such file").await;
}

#[tokio::test]
async fn mistakes_are_explained_and_print_no_url() {
    let (taken, free) = (Server::echo(), ReservedPort::new());
    let (taken_port, free_port) = (taken.port().to_string(), free.number().to_string());
    for (launch, code, mention) in [
        (dev(&["--", "true"]), 2, "--port"),
        (dev(&["--port", "0"]), 2, "--port"),
        (dev(&["--port", &free_port, "--idle", "5", "--", "true"]), 2, "--idle"),
        (dev(&[]).env("PROXY_PORT", "http"), 2, "PROXY_PORT"),
        (dev(&[]).env("PROXY_PORT", &taken_port), 1, "in use"),
        (dev(&["--port", &taken_port, "--", "true"]), 1, "in use"),
        (dev(&["--port", &free_port]).env("PROXY_PORT", &free_port), 2, "own port"),
    ] {
        let program = launch.spawn();
        assert_eq!(program.exit_code().await, Some(code), "{mention}");
        assert!(program.stderr().contains(mention) && program.stdout().is_empty(), "{mention}");
    }
}
