//! Ten minutes of churn under a memory cap. `tests/soak` makes the cap and runs this.

mod guest;

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use boxgate_devstack::{LocalServer, Sandbox, preview_host};
use futures_util::future::join_all;
use tokio::time::{Instant, interval};

use crate::support::*;

const SECONDS: usize = 600;
const SOCKETS: usize = 8000;
const SOCKET_BOXES: usize = 40;
const SOCKETS_REPLACED_A_SECOND: usize = 20;
const HOSTS: usize = 100_000;
const UPLOAD_BYTES: usize = 2 << 30;
const CLIENTS_THAT_NEVER_READ: usize = 8;
const SAMPLE_SECONDS: usize = 15;
const PORT: u16 = 3000;

#[tokio::test]
#[ignore = "run by tests/soak"]
async fn soak() {
    raise_descriptor_limit();
    let usage = PathBuf::from(std::env::var_os("SOAK_CGROUP_USAGE").unwrap());
    let (stack, runner) = (Stack::start(), guest::runner());
    stack.platform.records().runner_url = runner.url();
    let proxy = start_in_cgroup(&stack, &usage.with_file_name("cgroup.procs")).await;
    let fresh = Sample::take(&proxy, &usage);

    let hosts: Vec<_> =
        (0..SOCKET_BOXES).map(|serial| add_box(&stack, &format!("Socket{serial:06}"))).collect();
    let mut sockets = VecDeque::new();
    while sockets.len() < SOCKETS {
        sockets.extend(join_all(hosts.iter().map(|host| open_socket(&proxy, host))).await);
    }
    let mut deaf = Vec::new();
    for host in &hosts[..CLIENTS_THAT_NEVER_READ] {
        deaf.push(proxy.get(host, "/endless").stream().await);
    }

    let (samples, (), (), ()) = tokio::join!(
        observe(&stack, &proxy, &usage),
        churn_sockets(&proxy, &hosts, &mut sockets),
        visit_hosts(&stack, &proxy),
        upload(&proxy, &hosts[0]),
    );
    for socket in &mut sockets {
        ping(socket).await;
    }

    // Caches and pools are full after three minutes.
    let minute = 60 / SAMPLE_SECONDS;
    let settled = Sample::peak(&samples[3 * minute..5 * minute]);
    let last = Sample::peak(&samples[samples.len() - 2 * minute..]);
    println!("minutes 4 and 5: {settled:?}\nlast two minutes: {last:?}");
    assert!(last.resident_mib <= settled.resident_mib * 11 / 10);
    assert!(last.descriptors <= settled.descriptors * 51 / 50);

    drop((sockets, deaf));
    runner.down().await;
    stack.api.down().await;
    eventually(async || Sample::take(&proxy, &usage).descriptors <= fresh.descriptors + 16).await;
    println!("at first: {fresh:?}");
    println!("with all closed: {:?}", Sample::take(&proxy, &usage));
    proxy.signal(Signal::TERM);
    assert_eq!(proxy.exit_code().await, Some(0));
}

async fn start_in_cgroup(stack: &Stack, members: &Path) -> Proxy {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"echo $$ > "$0" && exec "$1""#])
        .arg(members)
        .arg(std::env::var_os("SOAK_PROGRAM").unwrap());
    let launch = stack.configure(Program::through(shell));
    let launch = launch.env("BOXGATE_CONFIG", "live.yaml");
    launch.file("live.yaml", "revision: first").start().await
}

/// Returns the host of its public tunnel.
fn add_box(stack: &Stack, id: &str) -> String {
    // The machine is never dialled, since the runner is its own guest.
    let mut sandbox = Sandbox::new(Arc::new(LocalServer(stack.runner.port())));
    sandbox.declare(PORT, None);
    stack.platform.records().boxes.insert(id.into(), sandbox);
    preview_host(id, PORT, DOMAIN)
}

async fn open_socket(proxy: &Proxy, host: &str) -> Raw {
    let mut socket = proxy.raw().await;
    let headers = "Connection: Upgrade\r\nUpgrade: websocket";
    let request = format!("GET /ws HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n\r\n");
    socket.send(request).await;
    let head = socket.read_head().await;
    assert!(head.starts_with("HTTP/1.1 101"), "{head}");
    socket
}

async fn ping(socket: &mut Raw) {
    socket.send(b"\x81\x84\0\0\0\0ping").await;
    socket.read_until("ping").await;
}

async fn churn_sockets(proxy: &Proxy, hosts: &[String], sockets: &mut VecDeque<Raw>) {
    let mut hosts = hosts.iter().cycle();
    let mut ticks = interval(Duration::from_secs(1));
    for _ in 0..SECONDS {
        ticks.tick().await;
        sockets.drain(..SOCKETS_REPLACED_A_SECOND);
        let next = hosts.by_ref().take(SOCKETS_REPLACED_A_SECOND);
        sockets.extend(join_all(next.map(|host| open_socket(proxy, host))).await);
        join_all(sockets.iter_mut().step_by(100).map(ping)).await;
    }
}

/// Every other host is a real box. The rest are what a scanner would try.
async fn visit_hosts(stack: &Stack, proxy: &Proxy) {
    const VISITORS: usize = 10;
    const HOSTS_A_CONNECTION: usize = 10;
    let visit = async |first: usize| {
        let mut connection = proxy.connection().await;
        for serial in first..first + HOSTS_A_CONNECTION {
            let id = format!("Host{serial:08}");
            let (host, status) = match serial % 2 {
                0 => (add_box(stack, &id), 200),
                _ => (preview_host(&id, PORT, DOMAIN), 403),
            };
            let reply = connection.send(proxy.get(host, "/")).await;
            reply.assert_status(status);
        }
    };
    let round = VISITORS * HOSTS_A_CONNECTION;
    let mut ticks = interval(spread_over_the_run(HOSTS / round));
    for first in (0..HOSTS).step_by(round) {
        ticks.tick().await;
        let firsts = (first..first + round).step_by(HOSTS_A_CONNECTION);
        join_all(firsts.map(visit)).await;
    }
}

async fn upload(proxy: &Proxy, host: &str) {
    const BURSTS: usize = 512;
    let mut client = proxy.raw().await;
    let head =
        format!("POST /upload HTTP/1.1\r\nHost: {host}\r\nContent-Length: {UPLOAD_BYTES}\r\n\r\n");
    client.send(head).await;
    let burst = vec![b'x'; UPLOAD_BYTES / BURSTS];
    let mut ticks = interval(spread_over_the_run(BURSTS));
    for _ in 0..BURSTS {
        ticks.tick().await;
        client.send(&burst).await;
    }
    assert!(client.read_head().await.starts_with("HTTP/1.1 200"));
    client.read_until(&UPLOAD_BYTES.to_string()).await;
}

fn spread_over_the_run(steps: usize) -> Duration {
    Duration::from_secs(SECONDS as u64) / u32::try_from(steps).unwrap()
}

/// Also changes the live settings at every sample.
async fn observe(stack: &Stack, proxy: &Proxy, usage: &Path) -> Vec<Sample> {
    let started = Instant::now();
    let mut samples = Vec::new();
    let mut ticks = interval(Duration::from_secs(SAMPLE_SECONDS as u64));
    for revision in 0..=SECONDS / SAMPLE_SECONDS {
        ticks.tick().await;
        stack.forget_calls();
        fs::write(proxy.path("live.yaml"), format!("revision: r{revision}")).unwrap();
        let sample = Sample::take(proxy, usage);
        println!("{:4} s  {sample:?}", started.elapsed().as_secs());
        samples.push(sample);
    }
    samples
}

#[derive(Debug)]
struct Sample {
    resident_mib: usize,
    /// What the cap applies to. It includes what the kernel holds for the process.
    cgroup_mib: usize,
    descriptors: usize,
}

impl Sample {
    fn take(proxy: &Proxy, usage: &Path) -> Self {
        assert!(proxy.is_running(), "the proxy was killed");
        let number = |text: &str| -> usize {
            let word = text.split_whitespace().next();
            word.unwrap().parse().unwrap()
        };
        let process = PathBuf::from(format!("/proc/{}", proxy.pid()));
        let status = fs::read_to_string(process.join("status")).unwrap();
        Self {
            resident_mib: number(status.split_once("VmRSS:").unwrap().1) >> 10,
            cgroup_mib: number(&fs::read_to_string(usage).unwrap()) >> 20,
            descriptors: fs::read_dir(process.join("fd")).unwrap().count(),
        }
    }

    fn peak(samples: &[Self]) -> Self {
        let most = |of: fn(&Self) -> usize| samples.iter().map(of).max().unwrap();
        Self {
            resident_mib: most(|sample| sample.resident_mib),
            cgroup_mib: most(|sample| sample.cgroup_mib),
            descriptors: most(|sample| sample.descriptors),
        }
    }
}
