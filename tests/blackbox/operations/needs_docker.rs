//! Redis and a runner in containers, each paused, killed and cut off under traffic to two replicas.

use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use testcontainers::core::WaitFor;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::time::timeout;

use super::fixture::*;

type Container = ContainerAsync<GenericImage>;

const BOXGATE: &str = env!("CARGO_BIN_EXE_boxgate");
/// What `boxgate demo-stack` runs.
const DEMO_BOX: &str = "DemoBox00001";

/// Packs the two programs and their libraries, so that nothing has to be pulled.
const ASSEMBLE: &str = r#"
    redis=$(command -v redis-server)
    root=$(mktemp -d) && trap 'rm -r "$root"' EXIT
    cp "$redis" "$root/redis-server" && cp "$0" "$root/boxgate"
    ldd "$redis" "$0" | grep -o '/[^ ]* (' | tr -d '(' | sort -u | xargs cp --parents -t "$root"
    tar -cC "$root" . | docker import - "$1""#;

/// The name of both the image and the network.
struct Name(String);

impl Name {
    fn assemble() -> Self {
        let name = format!("boxgate-faults-{}", std::process::id());
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", ASSEMBLE, BOXGATE, &name]).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
        Self(name)
    }

    async fn run(&self, command: &str, ready: &str) -> Container {
        GenericImage::new(self.0.as_str(), "latest")
            .with_wait_for(WaitFor::message_on_stdout(ready))
            .with_network(&self.0)
            .with_env_var("PROXY_API_KEY", PROXY_KEY)
            .with_cmd(command.split(' '))
            .start()
            .await
            .unwrap()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        Command::new("docker").args(["rmi", &self.0]).output().ok();
    }
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Pause,
    Kill,
    CutOff,
}

impl Fault {
    const ALL: [Self; 3] = [Self::Pause, Self::Kill, Self::CutOff];

    async fn begin(self, container: &Container, network: &str) {
        match self {
            Self::Pause => container.pause().await.unwrap(),
            Self::Kill => docker(&["kill", container.id()]).await,
            Self::CutOff => docker(&["network", "disconnect", network, container.id()]).await,
        }
    }

    /// The container gets its address back, since that is the lowest free one.
    async fn end(self, container: &Container, network: &str) {
        match self {
            Self::Pause => container.unpause().await.unwrap(),
            Self::Kill => container.start().await.unwrap(),
            Self::CutOff => docker(&["network", "connect", network, container.id()]).await,
        }
    }
}

async fn docker(arguments: &[&str]) {
    let mut command = tokio::process::Command::new("docker");
    let output = command.args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Waits for the runner, and gives the API its address and key.
async fn register(stack: &Stack, runner: &Container) {
    let url = format!("http://{}:8080", runner.get_bridge_ip_address().await.unwrap());
    let client = boxgate::tls::http_client();
    eventually(async || {
        let lookup = client.get(format!("{url}/api/runners/by-box/{DEMO_BOX}"));
        let Ok(answer) = lookup.bearer_auth(PROXY_KEY).send().await else {
            return false;
        };
        let answer: serde_json::Value = answer.json().await.unwrap();
        let mut records = stack.platform.records();
        records.runner_key = answer["apiKey"].as_str().unwrap().into();
        records.runner_url.clone_from(&url);
        true
    })
    .await;
}

struct Replica {
    proxy: Proxy,
    served: AtomicUsize,
    failed: AtomicUsize,
    /// Requests that were unanswered after a second, and may yet be.
    slow: AtomicUsize,
}

impl Replica {
    /// Each round looks for a rejected bearer in Redis, and opens a new tunnel through the runner.
    async fn visit_for_ever(&self, app: &Preview) {
        let bearer = format!("Bearer {API_KEY}");
        for round in 0_u64.. {
            let stranger = self.proxy.get(app, "/");
            let stranger = stranger.header(BEARER_HEADER, format!("Bearer wrong-{round}"));
            stranger.await.assert_status(401);
            let member = self.proxy.get(app, "/ws").upgrade();
            let mut visit = member.header(BEARER_HEADER, &bearer).spawn();
            let prompt = timeout(Duration::from_secs(1), &mut visit).await;
            let reply = if let Ok(reply) = prompt {
                reply
            } else {
                self.slow.fetch_add(1, Relaxed);
                visit.await
            };
            match reply.unwrap().status.as_u16() {
                101 => self.served.fetch_add(1, Relaxed),
                502 => self.failed.fetch_add(1, Relaxed),
                other => panic!("a member got {other}"),
            };
            pause(0.03).await;
        }
    }

    async fn keeps_serving(&self) {
        let before = self.served.load(Relaxed);
        eventually(async || self.served.load(Relaxed) >= before + 10).await;
    }

    fn setbacks(&self) -> usize {
        self.failed.load(Relaxed) + self.slow.load(Relaxed)
    }

    async fn redis_reads(&self) -> u64 {
        metric(&self.proxy, r#"hop_duration_seconds_count{hop="redis"}"#).await
    }

    async fn uses_redis(&self) {
        let before = self.redis_reads().await;
        eventually(async || self.redis_reads().await > before).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Docker and Redis"]
async fn two_replicas_ride_out_each_fault_of_redis_and_the_runner() {
    let name = Name::assemble();
    let redis = name.run("/redis-server --protected-mode no", "Ready to accept").await;
    let demo = "/boxgate demo-stack --advertise http://localhost:8080";
    let runner = name.run(demo, "Public host").await;
    let stack = Stack::start();
    let app = stack.add_box_named(DEMO_BOX).private(3001, Server::echo());
    register(&stack, &runner).await;
    let redis_host = redis.get_bridge_ip_address().await.unwrap().to_string();
    let start = async || Replica {
        proxy: observed(&stack).env("REDIS_HOST", &redis_host).start().await,
        served: 0.into(),
        failed: 0.into(),
        slow: 0.into(),
    };
    let replicas = [start().await, start().await];

    let faults = async {
        let mut socket =
            replicas[0].proxy.get(&app, "/ws").header(TOKEN_HEADER, &app.token).websocket().await;
        for fault in Fault::ALL {
            for replica in &replicas {
                replica.uses_redis().await;
            }
            fault.begin(&redis, &name.0).await;
            for replica in &replicas {
                let before = failures(&replica.proxy, "redis").await;
                eventually(async || failures(&replica.proxy, "redis").await > before).await;
                replica.keeps_serving().await;
            }
            fault.end(&redis, &name.0).await;
        }
        for replica in &replicas {
            replica.uses_redis().await;
            assert_eq!(replica.failed.load(Relaxed), 0);
        }
        assert_echoes(&mut socket).await;

        for fault in Fault::ALL {
            let before = replicas.each_ref().map(Replica::setbacks);
            fault.begin(&runner, &name.0).await;
            for (replica, before) in replicas.iter().zip(before) {
                eventually(async || replica.setbacks() > before).await;
                replica.proxy.admin("/readyz").await.assert_status(200);
                let stranger = replica.proxy.every_kind(&app, &[]).await;
                stranger.assert_refused(401, DENIED);
            }
            fault.end(&runner, &name.0).await;
            register(&stack, &runner).await;
            for replica in &replicas {
                replica.keeps_serving().await;
            }
            if let Fault::Pause = fault {
                assert_echoes(&mut socket).await;
            }
        }
    };
    tokio::select! {
        () = faults => {}
        () = replicas[0].visit_for_ever(&app) => unreachable!(),
        () = replicas[1].visit_for_ever(&app) => unreachable!(),
    }
    assert_eq!(stack.count(Call::EnsureReady), 0);
}
