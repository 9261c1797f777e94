//! Replay protection across replicas, with a real Redis.

use std::process::Stdio;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::fixture::*;

const DURABLE: &str = "--appendonly yes --appendfsync always";

/// Redis listens on a Unix socket behind a relay, so it keeps its address through a restart and
/// another server can take that address over.
struct Redis {
    folder: TempDir,
    process: Child,
}

impl Redis {
    async fn start(options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let process = Self::spawn(&folder, options);
        let redis = Self { folder, process };
        redis.ready().await;
        redis
    }

    fn spawn(folder: &TempDir, options: &str) -> Child {
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--unixsocket", "socket", "--save", ""]);
        command.args(options.split_whitespace()).current_dir(folder);
        let child = command.stdout(Stdio::null()).kill_on_drop(true).spawn();
        child.expect("redis-server is installed")
    }

    async fn ready(&self) {
        eventually(async || self.try_run::<usize>("DBSIZE").await.is_ok()).await;
    }

    async fn kill_and_restart(&mut self, options: &str) {
        self.process.kill().await.unwrap();
        self.process = Self::spawn(&self.folder, options);
        self.ready().await;
    }

    async fn try_run<T: FromRedisValue>(&self, line: &str) -> RedisResult<T> {
        let url = format!("unix://{}/socket", self.folder.path().display());
        let client = redis::Client::open(url)?;
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let connecting = client.get_multiplexed_async_connection_with_config(&patient);
        let mut connection = connecting.await?;
        let mut command = redis::Cmd::new();
        command.arg(line.split(' ').collect::<Vec<_>>());
        command.query_async(&mut connection).await
    }

    async fn run<T: FromRedisValue>(&self, line: &str) -> T {
        self.try_run(line).await.unwrap()
    }

    async fn generation_key(&self) -> String {
        let keys: Vec<String> = self.run("KEYS boxgate:{nonces}:v1:*").await;
        keys[0].clone()
    }

    /// Relays to the server that `link` points to at the time, at first this one.
    fn address(&self, fleet: &Fleet) -> Server {
        self.take_over(fleet);
        let link = fleet.path("redis");
        Server::raw(move |mut peer| {
            let link = link.clone();
            async move {
                if let Ok(mut redis) = tokio::net::UnixStream::connect(link).await {
                    drop(tokio::io::copy_bidirectional(&mut peer.stream, &mut redis).await);
                }
            }
        })
    }

    fn take_over(&self, fleet: &Fleet) {
        std::os::unix::fs::symlink(self.folder.path().join("socket"), fleet.path("next")).unwrap();
        std::fs::rename(fleet.path("next"), fleet.path("redis")).unwrap();
    }
}

struct Cluster {
    fleet: Fleet,
    redis: Redis,
    address: Server,
}

impl Cluster {
    async fn start(options: &str) -> Self {
        let (fleet, redis) = (Fleet::new(), Redis::start(options).await);
        let address = redis.address(&fleet);
        Self { fleet, redis, address }
    }

    fn replica(&self) -> Launch {
        (self.fleet.proxy().env("STATE_DIR", "none"))
            .env("REDIS_HOST", "127.0.0.1")
            .env("REDIS_PORT", self.address.port().to_string())
    }
}

async fn serve_one(proxy: &Proxy) -> Signed {
    let signed = pip().sign(UNREAD);
    signed.to(proxy).await.assert_status(200);
    signed
}

/// Whatever may have been served is refused, and timestamps beyond that work at once.
async fn assert_loss_is_noticed(proxy: &Proxy, served: &Signed) {
    let replay = served.to(proxy).await;
    assert!(matches!(replay.status.as_u16(), 401 | 503), "{replay:?}");
    let fresh = pip().at(now() + 250).get(proxy, UNREAD).await;
    assert!(fresh.refused(503).contains("lost"));
    eventually(async || pip().at(now() + 300).get(proxy, UNREAD).await.status == 200).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn fifty_copies_over_two_replicas_give_one_200() {
    let cluster = Cluster::start("").await;
    let (one, other) = tokio::join!(cluster.replica().start(), cluster.replica().start());
    assert_served_exactly_once(&[&one, &other]).await;
    let key = cluster.redis.generation_key().await;
    assert!(cluster.redis.run::<i64>(&format!("TTL {key}")).await > 600);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_fresh_install_and_a_killed_replica_accept_the_whole_window() {
    let cluster = Cluster::start("").await;
    let early = || pip().at(now() - 280).sign(UNREAD);
    let (killed, served) = (cluster.replica().start().await, early());
    served.to(&killed).await.assert_status(200);
    killed.signal(Signal::KILL);

    let proxy = cluster.replica().start().await;
    served.to(&proxy).await.refused(401);
    early().to(&proxy).await.assert_status(200);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_idle_replica_notices_a_flush_and_tells_later_ones() {
    let cluster = Cluster::start("").await;
    let witness = cluster.replica().start().await;
    let served = serve_one(&witness).await;
    cluster.redis.run::<()>("FLUSHALL").await;
    witness.wait_for_output("used nonces may be lost").await;
    drop(witness);

    assert_loss_is_noticed(&cluster.replica().start().await, &served).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_flush_or_the_eviction_of_either_key_is_noticed_by_the_next_request() {
    for line in ["FLUSHALL", "DEL boxgate:{nonces}:v1", "DEL GENERATION"] {
        let cluster = Cluster::start("").await;
        let proxy = cluster.replica().start().await;
        let served = serve_one(&proxy).await;
        let line = line.replace("GENERATION", &cluster.redis.generation_key().await);
        cluster.redis.run::<()>(&line).await;
        assert_loss_is_noticed(&proxy, &served).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_restart_from_an_old_snapshot_is_noticed_even_by_a_new_replica() {
    let mut cluster = Cluster::start("").await;
    let proxy = cluster.replica().start().await;
    serve_one(&proxy).await;
    cluster.redis.run::<()>("SAVE").await;
    let served = serve_one(&proxy).await;
    drop(proxy);
    cluster.redis.kill_and_restart("").await;
    assert_loss_is_noticed(&cluster.replica().start().await, &served).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_snapshot_loaded_into_the_same_server_is_noticed() {
    let cluster = Cluster::start("--enable-debug-command yes").await;
    let proxy = cluster.replica().start().await;
    serve_one(&proxy).await;
    cluster.redis.run::<()>("SAVE").await;
    let served = serve_one(&proxy).await;
    cluster.redis.run::<()>("DEBUG RELOAD NOSAVE").await;
    assert_loss_is_noticed(&proxy, &served).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_restart_with_appendfsync_always_costs_no_wait() {
    let mut cluster = Cluster::start(DURABLE).await;
    let proxy = cluster.replica().start().await;
    let served = serve_one(&proxy).await;
    cluster.redis.kill_and_restart(DURABLE).await;
    serve_one(&proxy).await;
    served.to(&proxy).await.refused(401);

    let lax = "--appendonly yes --appendfsync everysec";
    cluster.redis.kill_and_restart(lax).await;
    assert_loss_is_noticed(&proxy, &served).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_failover_is_noticed_however_durable_the_servers_are() {
    let cluster = Cluster::start(&format!("{DURABLE} --repl-diskless-sync-delay 0")).await;
    let proxy = cluster.replica().start().await;
    serve_one(&proxy).await;
    let standby = Redis::start(DURABLE).await;
    let follow = format!("REPLICAOF 127.0.0.1 {}", cluster.address.port());
    standby.run::<()>(&follow).await;
    eventually(async || standby.try_run("DBSIZE").await.is_ok_and(|n: usize| n >= 2)).await;
    standby.run::<()>("REPLICAOF NO ONE").await;
    let served = serve_one(&proxy).await;
    drop(proxy);

    standby.take_over(&cluster.fleet);
    assert_loss_is_noticed(&cluster.replica().start().await, &served).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_that_loses_nothing_gives_503_only_while_it_lasts() {
    let cluster = Cluster::start("").await;
    let proxy = cluster.replica().start().await;
    let served = serve_one(&proxy).await;
    cluster.address.down().await;
    pip().get(&proxy, UNREAD).await.refused(503);
    cluster.address.up();
    cluster.redis.run::<()>("CONFIG SET maxmemory 1").await;
    pip().get(&proxy, UNREAD).await.refused(503);
    cluster.redis.run::<()>("CONFIG SET maxmemory 0").await;
    serve_one(&proxy).await;
    served.to(&proxy).await.refused(401);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn old_nonces_are_dropped_and_their_timestamps_stay_refused() {
    let cluster = Cluster::start("").await;
    let proxy = cluster.replica().start().await;
    let (timestamp, redis) = (now() - 100, &cluster.redis);
    let served = pip().at(timestamp).sign(UNREAD);
    served.to(&proxy).await.assert_status(200);

    // Backdating the generation is what a replica with a clock far ahead would see.
    let key = redis.generation_key().await;
    let (books_key, start) = key.rsplit_once(':').unwrap();
    let books: String = redis.run(&format!("GET {books_key}")).await;
    let books = books.replace(&format!("\"start\":{start}"), "\"start\":1");
    redis.run::<()>(&format!("COPY {key} {books_key}:1")).await;
    redis.run::<()>(&format!("SET {books_key} {books}")).await;

    served.to(&proxy).await.refused(503);
    assert!(!redis.run::<bool>(&format!("EXISTS {books_key}:1")).await);
    let later = pip().at(timestamp + 1).get(&proxy, UNREAD).await;
    later.assert_status(200);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_store_refuses_that_signer_alone_and_forgets_nothing() {
    let cluster = Cluster::start("").await;
    let launch = cluster.replica().env("BOX_API_MAX_NONCES", "20");
    assert_one_signer_cannot_fill_the_store(&launch.start().await).await;
}
