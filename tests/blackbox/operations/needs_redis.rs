//! Caches shared through a real Redis.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::fixture::*;

const SHARING: &str = "caches are shared through Redis";

struct Redis {
    folder: TempDir,
    port: ReservedPort,
    options: String,
    process: Option<Child>,
}

impl Redis {
    /// `PORT` in the options stands for its port.
    fn new(options: &str) -> Self {
        let port = ReservedPort::new();
        Self {
            folder: TempDir::new().unwrap(),
            options: options.replace("PORT", &port.number().to_string()),
            port,
            process: None,
        }
    }

    async fn start(mut self) -> Self {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--unixsocket", "socket", "--save", ""]);
        command.args(self.options.split(' ')).current_dir(&self.folder);
        let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn();
        self.process = Some(child.expect("redis-server is installed"));
        eventually(async || !self.run("PING").await.is_empty()).await;
        self
    }

    async fn run(&self, line: &str) -> String {
        let mut command = Command::new("redis-cli");
        command.args(["-s", "socket"]).args(line.split(' '));
        let output = command.current_dir(&self.folder).output().await.unwrap();
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    fn signal(&self, signal: Signal) {
        let pid = self.process.as_ref().unwrap().id().unwrap();
        kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
    }

    fn proxy(&self, stack: &Stack) -> Launch {
        let launch = observed(stack).env("REDIS_HOST", "127.0.0.1");
        launch.env("REDIS_PORT", self.port.number().to_string())
    }
}

/// Waits until `second` finds a box's runner without asking the API, because `first` has. It may
/// take several boxes, since a replica leaves Redis out whenever the machine makes it slow.
async fn assert_shared(stack: &Stack, first: &Proxy, second: &Proxy) {
    eventually(async || {
        let (app, before) = (stack.public(Server::echo()), stack.count(Call::ByBox));
        for proxy in [first, second] {
            proxy.get(&app, "/").await.assert_status(200);
            pause(0.05).await;
        }
        stack.count(Call::ByBox) == before + 1
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn replicas_share_all_four_caches_and_no_secret() {
    let (stack, redis) = (Stack::start(), Redis::new("--port PORT").start().await);
    let first = redis.proxy(&stack).start().await;
    let second = redis.proxy(&stack).start().await;
    assert_shared(&stack, &first, &second).await;
    eventually(async || {
        let app = stack.private(Server::echo());
        redis.run("FLUSHALL").await;
        stack.forget_calls();
        for proxy in [&first, &second] {
            proxy.get(&app, &app.token_path()).await.assert_status(200);
            proxy.get(app.sandbox.host(1), "/").await.assert_status(404);
            let stranger = proxy.get(&app, "/").header(BEARER_HEADER, "Bearer MARKED");
            stranger.await.assert_status(401);
            pause(0.1).await;
        }
        let calls = [Call::ByBox, Call::Inbound, Call::Bearer, Call::Activity];
        calls.map(|call| stack.count(call)) == [1; 4]
    })
    .await;

    let runner_key = stack.platform.records().runner_key.clone();
    let keys = redis.run("KEYS proxy:*").await;
    assert!(keys.contains("box-runner-info"), "{keys}");
    for key in keys.lines() {
        let entry = key.to_owned() + &redis.run(&format!("GET {key}")).await;
        assert!(!entry.contains(&runner_key) && !entry.contains("MARKED"));
        let seconds: i64 = redis.run(&format!("TTL {key}")).await.parse().unwrap();
        assert!(seconds != -1 && seconds <= 120, "{key} lasts {seconds}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_user_a_password_and_a_private_authority_all_apply() {
    let (stack, authority) = (Stack::start(), Authority::new());
    let redis = Redis::new(
        "--port 0 --tls-port PORT --tls-cert-file cert.pem --tls-key-file key.pem \
         --tls-auth-clients no --requirepass p@ss/MARKED --user proxy on >MARKED:#? ~proxy:* +@all",
    );
    let (certificate, key) = authority.issue();
    fs::write(redis.folder.path().join("cert.pem"), certificate).unwrap();
    fs::write(redis.folder.path().join("key.pem"), key).unwrap();
    let redis = redis.start().await;
    let launch = |password: &str, roots: &Authority| {
        let launch = redis.proxy(&stack).env("REDIS_PASSWORD", password);
        let launch = launch.env("REDIS_TLS", "true").file("ca.pem", roots.pem());
        launch.env("REDIS_TLS_CA_FILE", "ca.pem")
    };
    let default = launch("p@ss/MARKED\n", &authority).start().await;
    let named = launch("MARKED:#?", &authority).env("REDIS_USERNAME", "proxy");
    assert_shared(&stack, &default, &named.start().await).await;

    let app = stack.public(Server::echo());
    for (launch, cause) in [
        (launch("MARKED", &authority), "WRONGPASS"),
        (launch("p@ss/MARKED", &Authority::new()), "certificate"),
    ] {
        let proxy = launch.start().await;
        proxy.wait_for_output(cause).await;
        proxy.get(&app, "/").await.assert_status(200);
        assert_eq!(times_logged(&proxy, SHARING), 0);
        assert_eq!(times_logged(&proxy, "MARKED"), 0);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn sharing_begins_when_redis_comes_and_resumes_after_a_kill() {
    let (stack, mut redis) = (Stack::start(), Redis::new("--port PORT"));
    let first = redis.proxy(&stack).start().await;
    let second = redis.proxy(&stack).start().await;
    for _ in 0..2 {
        let app = stack.public(Server::echo());
        first.every_kind(&app, &[]).await.assert_admitted();
        redis = redis.start().await;
        assert_shared(&stack, &first, &second).await;
        redis.process.take().unwrap().kill().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_stalled_redis_is_not_waited_for_again_until_it_answers() {
    let (stack, redis) = (Stack::start(), Redis::new("--port PORT").start().await);
    let first = redis.proxy(&stack).start().await;
    let second = redis.proxy(&stack).start().await;
    assert_shared(&stack, &first, &second).await;

    redis.signal(Signal::STOP);
    let (before, started) = (failures(&first, "redis").await, std::time::Instant::now());
    for _ in 0..50 {
        let app = stack.public(Server::echo());
        first.get(&app, "/").await.assert_status(200);
    }
    // Every wait that runs out counts as a failure, as does each of the pings meanwhile.
    let waits = failures(&first, "redis").await - before;
    assert!((1..=5 + started.elapsed().as_secs()).contains(&waits), "{waits}");
    redis.signal(Signal::CONT);
    assert_shared(&stack, &first, &second).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_server_that_takes_no_writes_is_dialled_anew() {
    let (stack, redis) = (Stack::start(), Redis::new("--port PORT").start().await);
    let proxy = redis.proxy(&stack).start().await;
    proxy.wait_for_log(SHARING).await;
    // After a failover the old primary lives on as a replica, and its name leads elsewhere.
    let primary = ReservedPort::new();
    let demotion = format!("REPLICAOF 127.0.0.1 {}", primary.number());
    assert_eq!(redis.run(&demotion).await, "OK");
    let newest = async || {
        let clients = redis.run("CLIENT LIST TYPE normal").await;
        let pinging = clients.lines().filter(|line| line.contains("127.0.0.1"));
        pinging.map(|line| line.split(' ').next().unwrap().to_owned()).collect::<String>()
    };
    let before = newest().await;
    eventually(async || {
        let app = stack.public(Server::echo());
        proxy.get(&app, "/").await.assert_status(200);
        newest().await != before
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn planted_entries_admit_nobody_and_divert_nothing() {
    let (stack, redis) = (Stack::start(), Redis::new("--port PORT").start().await);
    let proxy = redis.proxy(&stack).start().await;
    let decoy = Server::echo();
    let runner = format!(r#"{{"value":{{"proxyUrl":"{}","apiKey":"k"}}}}"#, decoy.url());
    proxy.wait_for_log(SHARING).await;
    for value in [r#"{"value":true}"#, "nonsense", &runner] {
        let app = stack.private(Server::echo());
        let id = &app.sandbox.id;
        let hash = |bearer: &str| {
            hex::encode(ring::digest::digest(&ring::digest::SHA256, bearer.as_bytes()))
        };
        for key in [
            format!("box-inbound:{id}"),
            format!("box-runner-info:sealed:{id}"),
            format!("box-auth-key-valid:{id}:{}", hash("wrong")),
            format!("box-auth-key-valid:{id}:{}", hash(API_KEY)),
        ] {
            assert_eq!(redis.run(&format!("SET proxy:{key} {value} EX 99")).await, "OK");
        }
        let enter = async |bearer| {
            let request = proxy.get(&app, "/");
            request.header(BEARER_HEADER, format!("Bearer {bearer}")).await.status
        };
        assert_eq!(enter("wrong").await, 401);
        assert_eq!(enter(API_KEY).await, 200, "{value}");
        app.sandbox.set_inbound(false);
        assert!(enter(API_KEY).await.is_client_error());
    }
    assert!(decoy.seen().is_empty());
}
