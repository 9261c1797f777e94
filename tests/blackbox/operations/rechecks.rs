//! Open streams are closed when their access ends, and only then.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::body::Body;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use boxgate_devstack::Principal;
use futures_util::StreamExt;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use super::fixture::*;

/// A WebSocket, a `CONNECT` tunnel and a long response, opened with the same credential.
struct Streams {
    socket: WebSocket,
    tunnel: Raw,
    events: Incoming,
}

impl Streams {
    async fn open(proxy: &Proxy, app: &Preview, headers: &[(&str, &str)]) -> Self {
        let events = proxy.get(app, "/events").headers(headers).stream().await;
        assert_eq!(events.status(), 200);
        Self {
            socket: proxy.get(app, "/ws").headers(headers).websocket().await,
            tunnel: proxy.connect(app).headers(headers).tunnel().await,
            events: events.into_body(),
        }
    }

    async fn assert_open(&mut self) {
        assert_echoes(&mut self.socket).await;
        self.tunnel.send(open_head("guest", "/") + "\r\n").await;
        self.tunnel.read_until("</html>").await;
        while !still_pending(async { self.events.frame().await.unwrap().unwrap() }).await {}
    }

    async fn assert_closed(mut self) {
        assert!(!matches!(patiently(self.socket.next()).await, Some(Ok(_))));
        self.tunnel.read_to_end().await;
        let end = patiently(self.events.collect()).await;
        assert!(end.is_err(), "a cut response must not look whole");
    }
}

fn rechecking(stack: &Stack) -> Launch {
    with_live_file(stack, &ring(&["k1"])).env("STREAM_RECHECK_SEC", "1")
}

/// Waits for this many more access calls.
async fn rechecked(stack: &Stack, calls: usize) {
    let before = stack.count(Call::Access);
    eventually(async || stack.count(Call::Access) >= before + calls).await;
}

#[tokio::test]
async fn each_way_of_ending_access_closes_the_streams_that_rest_on_it() {
    const CREDENTIALS: [&str; 5] = ["token", "cookie", "user", "key", "fallback"];
    type Change = fn(&Stack, &Preview);
    let changes: [(Change, &[&str]); 7] = [
        (|_, app| app.revoke(), &CREDENTIALS),
        (|_, app| app.sandbox.set_inbound(false), &CREDENTIALS),
        (|_, app| app.sandbox.destroy(), &CREDENTIALS),
        (|_, app| drop(app.sandbox.private(app.port, app.guest.clone())), &CREDENTIALS),
        (|_, app| app.sandbox.remove_member(USER), &["user", "fallback"]),
        (|stack, _| stack.remove_bearer(API_KEY), &["key"]),
        (|_, _| (), &[]),
    ];
    let run = async |(change, ended): (Change, &[&str])| {
        let stack = Stack::start();
        let app = stack.private(streaming_guest());
        let proxy = rechecking(&stack).start().await;
        let jar = Jar::default();
        sign_in(&stack, &proxy, &app, &jar).await;
        let mut open = Vec::new();
        for (name, value) in [
            (TOKEN_HEADER, app.token.clone()),
            ("cookie", proxy.session(&app).await),
            ("cookie", jar.header(&app).unwrap()),
            (BEARER_HEADER, format!("Bearer {API_KEY}")),
            ("authorization", format!("Bearer {USER_TOKEN}")),
        ] {
            open.push(Streams::open(&proxy, &app, &[(name, &value)]).await);
        }
        change(&stack, &app);
        if ended.len() < CREDENTIALS.len() {
            rechecked(&stack, 10).await;
        }
        let verdict = async |(name, streams): (&str, &mut Option<Streams>)| match streams {
            Some(streams) if !ended.contains(&name) => streams.assert_open().await,
            _ => streams.take().unwrap().assert_closed().await,
        };
        let mut open: Vec<_> = open.into_iter().map(Some).collect();
        join_all(CREDENTIALS.into_iter().zip(&mut open).map(verdict)).await;
        let closed = metric(&proxy, "streams_revoked_total").await;
        assert_eq!(closed, 3 * ended.len() as u64);
    };
    join_all(changes.map(run)).await;
}

#[tokio::test]
async fn streams_share_one_check_which_ends_with_the_last_of_them() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let proxy = rechecking(&stack).start().await;
    let open = join_all((0..20).map(|_| Streams::open(&proxy, &app, &[]))).await;
    let (before, started) = (stack.count(Call::Access), std::time::Instant::now());
    pause(2.5).await;
    let calls = (stack.count(Call::Access) - before) as u64;
    assert!(calls <= started.elapsed().as_secs() + 2, "{calls}");

    drop(open);
    eventually(async || {
        let before = stack.count(Call::Access);
        pause(1.5).await;
        stack.count(Call::Access) == before
    })
    .await;
}

#[tokio::test]
async fn a_response_that_has_not_begun_or_is_not_being_read_is_cut_too() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let proxy = rechecking(&stack).start().await;
    let waiting = proxy.get(&app, "/silent").spawn();
    let unread = proxy.get(&app, "/flood").stream().await;
    let http2 = Http2::to(&proxy).await;
    let mut events = http2.get(&app, "/events").await.unwrap().into_body();
    eventually(async || status(&proxy).await["openStreams"] == 3).await;
    app.revoke();
    waiting.await.unwrap().assert_error(403, DENIED);
    while patiently(events.data()).await.unwrap().is_ok() {}
    assert!(patiently(unread.into_body().collect()).await.is_err());
}

#[tokio::test]
async fn a_grpc_upload_ends_even_if_its_client_holds_the_response_back() {
    let stack = Stack::start();
    let ended = CancellationToken::new();
    let told = ended.clone();
    let app = stack.public(Server::router(Router::new().fallback(async move |body: Body| {
        tokio::spawn(async move {
            body.collect().await.ok();
            told.cancel();
        });
        endless_body()
    })));
    let proxy = rechecking(&stack).start().await;
    let mut client = Http2::to(&proxy).await.0.ready().await.unwrap();
    let request = http::Request::post(app.origin()).header("content-type", "application/grpc");
    let (response, mut upload) = client.send_request(request.body(()).unwrap(), false).unwrap();
    let _unread = patiently(response).await.unwrap();
    rechecked(&stack, 1).await;
    assert!(!ended.is_cancelled());
    app.revoke();
    eventually(async || {
        upload.send_data("more".into(), false).ok();
        ended.is_cancelled()
    })
    .await;
}

#[tokio::test]
async fn a_response_that_nobody_reads_is_closed_too() {
    let stack = Stack::start();
    let closed = CancellationToken::new();
    let told = closed.clone();
    let app = stack.public(Server::raw(move |mut peer| {
        let told = told.clone();
        async move {
            peer.read_head().await;
            peer.send(
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n2\r\ncd\r\n",
            )
            .await;
            peer.read_to_end().await;
            told.cancel();
        }
    }));
    let proxy = rechecking(&stack).start().await;
    let mut narrow = h2::client::Builder::new();
    narrow.initial_window_size(1);
    let handshake = narrow.handshake::<_, &[u8]>(proxy.raw().await.stream);
    let (client, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::get(app.origin()).body(()).unwrap();
    let mut client = client.ready().await.unwrap();
    let (response, _) = client.send_request(request, true).unwrap();
    let _unread = patiently(response).await.unwrap();
    rechecked(&stack, 1).await;
    assert!(!closed.is_cancelled());
    app.revoke();
    patiently(closed.cancelled()).await;
}

#[tokio::test]
async fn an_api_outage_closes_nothing() {
    let run = async |(call, answer): (Call, Answer)| {
        let stack = Stack::start();
        let app = stack.private(streaming_guest());
        let proxy = rechecking(&stack).start().await;
        let bearer = format!("Bearer {API_KEY}");
        let mut streams = Streams::open(&proxy, &app, &[(BEARER_HEADER, &bearer)]).await;
        stack.answer(call, answer);
        rechecked(&stack, 3).await;
        streams.assert_open().await;
        stack.restore(call);
        app.revoke();
        streams.assert_closed().await;
    };
    let outages = [
        (Call::Access, Answer::HangUp),
        (Call::Access, Answer::error(500)),
        (Call::Access, Answer::error(401)),
        (Call::Access, Answer::text(200, "<html>")),
        (Call::Bearer, Answer::error(429)),
        (Call::Bearer, Answer::error(503)),
    ];
    join_all(outages.map(run)).await;
}

#[tokio::test]
async fn an_expired_cookie_survives_a_rotation_but_not_a_new_epoch() {
    let stack = Stack::start();
    let app = stack.private(streaming_guest());
    let launch = rechecking(&stack).env("SESSION_LIFETIME_SEC", "4");
    let proxy = launch.start().await;
    let cookie = proxy.session(&app).await;
    let mut streams = Streams::open(&proxy, &app, &[("cookie", &cookie)]).await;
    roll_out(&proxy, "promoted", &ring(&["k2", "k1"])).await;
    eventually(async || proxy.get(&app, "/").header("cookie", &cookie).await.status == 401).await;
    roll_out(&proxy, "retired", &ring(&["k2"])).await;
    rechecked(&stack, 2).await;
    streams.assert_open().await;

    // That needs no word from the API.
    stack.api.down().await;
    roll_out(&proxy, "epoch", &ring(&["k3"])).await;
    streams.assert_closed().await;
}

#[tokio::test]
async fn a_key_removed_before_its_time_closes_its_sessions_streams() {
    let stack = Stack::start();
    let app = stack.private(streaming_guest());
    let proxy = rechecking(&stack).start().await;
    let old = Streams::open(&proxy, &app, &[("cookie", &proxy.session(&app).await)]).await;
    roll_out(&proxy, "promoted", &ring(&["k2", "k1"])).await;
    let mut new = Streams::open(&proxy, &app, &[("cookie", &proxy.session(&app).await)]).await;
    roll_out(&proxy, "removed", &ring(&["k2"])).await;
    old.assert_closed().await;
    new.assert_open().await;
}

#[tokio::test]
async fn an_expired_jwt_is_no_longer_sent_and_its_tunnel_is_still_checked() {
    let stack = Stack::start();
    let app = stack.private(streaming_guest());
    let proxy = rechecking(&stack).start().await;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let claims = format!(r#"{{"sub":"someone","exp":{}}}"#, now.as_secs() + 2);
    let jwt = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
    stack.add_bearer(&jwt, Principal::User(USER.into()));
    let bearer = format!("Bearer {jwt}");
    let mut streams = Streams::open(&proxy, &app, &[(BEARER_HEADER, &bearer)]).await;
    rechecked(&stack, 2).await;

    stack.remove_bearer(&jwt);
    let sent = stack.count(Call::Bearer);
    rechecked(&stack, 2).await;
    assert_eq!(stack.count(Call::Bearer), sent);
    streams.assert_open().await;
    app.revoke();
    streams.assert_closed().await;
}

#[tokio::test]
async fn zero_leaves_open_streams_alone() {
    let stack = Stack::start();
    let app = stack.public(streaming_guest());
    let proxy = stack.proxy().env("STREAM_RECHECK_SEC", "0").start().await;
    let mut streams = Streams::open(&proxy, &app, &[]).await;
    app.revoke();
    pause(1.5).await;
    streams.assert_open().await;
    assert_eq!(stack.count(Call::Access), 3);
}
