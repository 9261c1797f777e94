//! A tonic client and a tonic server, with the proxy between them.

use axum::Router;
use axum::routing::post;
use futures_util::future::{Ready, join_all, ready};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use http::uri::PathAndQuery;
use tokio::sync::mpsc;
use tonic::codegen::Service;
use tonic::transport::Endpoint;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

use super::{OK, Wire, assert_starts};
use crate::support::*;

const METHOD: &str = "/test.Chat/Shout";

#[derive(Clone, PartialEq, prost::Message)]
struct Line {
    #[prost(string, tag = "1")]
    text: String,
}

/// Answers each line in capitals, and ends the call with an error at an empty one.
struct Shout;

impl Service<tonic::Request<Streaming<Line>>> for Shout {
    type Response = tonic::Response<BoxStream<'static, Result<Line, Status>>>;
    type Error = Status;
    type Future = Ready<Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut std::task::Context) -> std::task::Poll<Result<(), Status>> {
        Ok(()).into()
    }

    fn call(&mut self, request: tonic::Request<Streaming<Line>>) -> Self::Future {
        assert!(!request.metadata().contains_key(TOKEN_HEADER));
        assert_eq!(request.metadata().get("te").unwrap(), "trailers");
        if request.metadata().contains_key("x-refuse") {
            return ready(Err(Status::permission_denied("refused at once")));
        }
        let lines = request.into_inner().map(|line| match line?.text {
            text if text.is_empty() => Err(Status::invalid_argument("say something")),
            text => Ok(Line { text: text.to_uppercase() }),
        });
        ready(Ok(tonic::Response::new(lines.boxed())))
    }
}

fn server() -> Server {
    let shout = async |request: axum::extract::Request| {
        let mut grpc = tonic::server::Grpc::new(ProstCodec::<Line, Line>::default());
        grpc.streaming(Shout, request).await
    };
    Server::router(Router::new().route(METHOD, post(shout)))
}

struct Chat {
    said: mpsc::UnboundedSender<Line>,
    heard: Streaming<Line>,
}

impl Chat {
    async fn open(
        proxy: &Proxy,
        app: &Preview,
        metadata: &[(&'static str, &str)],
    ) -> Result<Self, Status> {
        let endpoint = Endpoint::from_shared(format!("http://127.0.0.1:{}", proxy.port)).unwrap();
        let endpoint = endpoint.origin(app.origin().parse().unwrap());
        let mut client = tonic::client::Grpc::new(endpoint.connect().await.unwrap());
        let (said, mut lines) = mpsc::unbounded_channel();
        let mut request = tonic::Request::new(stream::poll_fn(move |cx| lines.poll_recv(cx)));
        for (name, value) in metadata {
            request.metadata_mut().insert(*name, value.parse().unwrap());
        }
        client.ready().await.unwrap();
        let method = PathAndQuery::from_static(METHOD);
        let call = client.streaming(request, method, ProstCodec::default());
        let heard = patiently(call).await?.into_inner();
        Ok(Self { said, heard })
    }

    async fn say(&mut self, text: &str) -> Result<String, Status> {
        self.said.send(Line { text: text.into() }).unwrap();
        Ok(patiently(self.heard.message()).await?.unwrap().text)
    }
}

#[tokio::test]
async fn calls_stream_both_ways_and_end_with_their_status() {
    let stack = Stack::start();
    let app = stack.private(server());
    let proxy = stack.proxy().start().await;
    let token = (TOKEN_HEADER, &*app.token);
    let large = "x".repeat(3 << 20);

    join_all((0..4).map(async |_| {
        let mut chat = Chat::open(&proxy, &app, &[token]).await.unwrap();
        for text in ["one", &large, "three"] {
            assert!(chat.say(text).await.unwrap() == text.to_uppercase());
        }
        drop(chat.said);
        let trailers = patiently(chat.heard.trailers()).await.unwrap().unwrap();
        assert_eq!(trailers.get("grpc-status").unwrap(), "0");
    }))
    .await;

    let mut chat = Chat::open(&proxy, &app, &[token]).await.unwrap();
    chat.say("fine").await.unwrap();
    let status = chat.say("").await.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument);
    assert_eq!(status.message(), "say something");

    for (metadata, code) in
        [(&[token, ("x-refuse", "1")][..], Code::PermissionDenied), (&[], Code::Unauthenticated)]
    {
        let status = Chat::open(&proxy, &app, metadata).await.err().unwrap();
        assert_eq!(status.code(), code, "{status}");
    }
}

#[tokio::test]
async fn a_server_that_dies_fails_its_calls_and_no_later_one() {
    let (_stack, app, proxy) = super::serve(server()).await;
    let mut cut = Chat::open(&proxy, &app, &[]).await.unwrap();
    let mut done = Chat::open(&proxy, &app, &[]).await.unwrap();
    drop(done.said);
    assert_eq!(patiently(done.heard.message()).await.unwrap(), None);

    app.guest.down().await;
    patiently(cut.heard.message()).await.unwrap_err();
    let refused = Chat::open(&proxy, &app, &[]).await.err().unwrap();
    assert_eq!(refused.code(), Code::Unavailable);
    assert!(refused.message().contains("nothing answers"), "{refused}");
    app.guest.up();
    let mut chat = Chat::open(&proxy, &app, &[]).await.unwrap();
    assert_eq!(chat.say("back").await.unwrap(), "BACK");
}

#[tokio::test]
async fn grpc_web_stays_http_1_1() {
    let mut wire = Wire::start().await;
    let request = wire.request("POST");
    let reply = (request.header("content-type", "application/grpc-web+proto")).spawn();
    let (mut guest, head) = wire.guest().await;
    assert_starts(&head, "POST / HTTP/1.1\r\n");
    guest.send(OK).await;
    reply.await.unwrap().assert_status(200);
}
