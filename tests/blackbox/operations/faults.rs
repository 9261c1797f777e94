//! The rows of the fault table in `docs/limits-and-faults.md`, but for those that need a real Redis.
//!
//! Each test gives one service its faults side by side, so that the timeouts pass together.

use futures_util::future::join_all;

use super::fixture::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Down,
    Silent,
    Nonsense,
}

const FAULTS: [Fault; 3] = [Fault::Down, Fault::Silent, Fault::Nonsense];

struct Scene {
    stack: Stack,
    public: Preview,
    private: Preview,
    proxy: Proxy,
}

impl Scene {
    async fn start(configure: impl FnOnce(Launch) -> Launch) -> Self {
        let stack = Stack::start();
        Self {
            public: stack.public(Server::echo()),
            private: stack.private(Server::echo()),
            proxy: configure(observed(&stack)).start().await,
            stack,
        }
    }

    async fn inflict(&self, fault: Fault, server: &Server, call: Call) {
        match fault {
            Fault::Down => server.down().await,
            Fault::Silent => self.stack.answer(call, Answer::Silence),
            Fault::Nonsense => self.stack.answer(call, Answer::text(202, "<html>")),
        }
    }

    fn heal(&self, server: &Server, call: Call) {
        server.up();
        self.stack.restore(call);
    }

    /// The replica stays in service, and no fault lets a stranger in.
    async fn assert_ready_and_shut(&self, refusal: u16) {
        let strangers =
            [&[][..], &[(TOKEN_HEADER, "blt_wrong")], &[(BEARER_HEADER, "Bearer wrong")]];
        let before = self.private.guest.seen().len();
        let tries = strangers.map(|headers| self.proxy.every_kind(&self.private, headers));
        for replies in join_all(tries).await {
            assert_eq!(replies.statuses(), [refusal; 3]);
        }
        assert_eq!(self.private.guest.seen().len(), before);
        self.proxy.admin("/readyz").await.assert_status(200);
    }

    async fn assert_serves(&self) {
        let token = [(TOKEN_HEADER, self.private.token.as_str())];
        for app in [&self.public, &self.private] {
            self.proxy.every_kind(app, &token).await.assert_admitted();
        }
        self.assert_ready_and_shut(401).await;
    }

    async fn sign_in(&self) -> Reply {
        let jar = Jar::default();
        sign_in(&self.stack, &self.proxy, &self.private, &jar).await.0
    }
}

fn faulty_server(fault: Fault) -> Server {
    Server::raw(move |mut peer| async move {
        while fault == Fault::Nonsense && peer.stream.try_write(b"\x01nonsense\r\n").is_ok() {
            pause(0.1).await;
        }
        drop(tokio::io::copy(&mut peer.stream, &mut tokio::io::sink()).await);
    })
}

async fn the_api(fault: Fault) {
    let scene = Scene::start(|launch| launch.env("STREAM_RECHECK_SEC", "1")).await;
    let (stack, proxy) = (&scene.stack, &scene.proxy);
    let mut socket = proxy.get(&scene.public, "/").websocket().await;
    scene.inflict(fault, &stack.api, Call::Access).await;
    let (replies, ()) =
        tokio::join!(proxy.every_kind(&scene.public, &[]), scene.assert_ready_and_shut(502));
    replies.assert_refused(502, DENIED);
    assert!(failures(proxy, "api").await > 0);
    assert_echoes(&mut socket).await;
    scene.heal(&stack.api, Call::Access);
    scene.assert_serves().await;
}

async fn the_runner(fault: Fault) {
    let scene = Scene::start(|launch| launch).await;
    let (stack, proxy) = (&scene.stack, &scene.proxy);
    scene.inflict(fault, &stack.runner, Call::Dial).await;
    let replies = proxy.every_kind(&scene.public, &[]).await;
    replies.assert_refused(502, "BAD_GATEWAY");
    scene.assert_ready_and_shut(401).await;
    assert_eq!(failures(proxy, "runner").await, 3);
    assert_eq!(stack.count(Call::EnsureReady), 0);
    scene.heal(&stack.runner, Call::Dial);
    scene.assert_serves().await;
}

async fn the_idp(fault: Fault, call: Call) {
    let scene = Scene::start(|launch| launch).await;
    let (idp, proxy) = (&scene.stack.idp, &scene.proxy);
    let cookie = proxy.session(&scene.private).await;
    scene.inflict(fault, idp, call).await;
    let (page, ()) = tokio::join!(scene.sign_in(), scene.assert_serves());
    assert!(page.assert_status(502).text().contains("Sign-in"));
    assert!(failures(proxy, "idp").await > 0);
    let replies = proxy.every_kind(&scene.private, &[("cookie", &cookie)]).await;
    replies.assert_admitted();
    scene.heal(idp, call);
    eventually(async || scene.sign_in().await.status == 200).await;
}

#[tokio::test]
async fn the_api_a_runner_or_the_idp_fails_only_what_needs_it_and_only_meanwhile() {
    tokio::join!(
        join_all(FAULTS.map(the_api)),
        join_all(FAULTS.map(the_runner)),
        join_all(FAULTS.map(|fault| the_idp(fault, Call::Discovery))),
        the_idp(Fault::Silent, Call::Token),
        the_idp(Fault::Nonsense, Call::Token),
    );
}

#[tokio::test]
async fn previews_do_not_need_redis() {
    let run = async |fault| {
        let redis = faulty_server(fault);
        if fault == Fault::Down {
            redis.down().await;
        }
        let scene = Scene::start(|launch| {
            let launch = launch.env("REDIS_HOST", "127.0.0.1");
            launch.env("REDIS_PORT", redis.port().to_string())
        })
        .await;
        scene.assert_serves().await;
        eventually(async || failures(&scene.proxy, "redis").await > 0).await;
        scene.assert_serves().await;
        assert_eq!(scene.stack.count(Call::ByBox), 2, "local caches work");
    };
    join_all(FAULTS.map(run)).await;
}

#[tokio::test]
async fn previews_and_a_clean_exit_do_not_need_the_collector() {
    let run = async |fault| {
        let collector = faulty_server(fault);
        if fault == Fault::Down {
            collector.down().await;
        }
        let scene = Scene::start(|launch| Collector::aim(launch, &collector)).await;
        scene.assert_serves().await;
        pause(0.3).await;
        scene.assert_serves().await;
        scene.proxy.signal(Signal::TERM);
        assert_eq!(scene.proxy.exit_code().await, Some(0));
        assert!(scene.proxy.stderr().to_lowercase().contains("export"));
    };
    join_all(FAULTS.map(run)).await;
}

#[tokio::test]
async fn exports_resume_when_the_collector_is_back() {
    let collector = Collector::start();
    collector.server.down().await;
    let scene = Scene::start(|launch| Collector::aim(launch, &collector.server)).await;
    scene.assert_serves().await;
    scene.proxy.wait_for_output("ExportError").await;
    collector.server.up();
    scene.assert_serves().await;
    eventually(async || !collector.spans().is_empty() && !collector.logs().is_empty()).await;
}
