//! A browser that is signed in to the demo's private port.

use std::time::Duration;

use base64::prelude::*;
use futures_util::{SinkExt, StreamExt};
use ring::digest::{SHA256, digest};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::http;
use super::release::Release;

pub const PUBLIC_HOST: &str = "3000-d-44656d6f426f783030303031.dev.localhost";
pub const PRIVATE_HOST: &str = "3001-d-44656d6f426f783030303031.dev.localhost";

#[derive(Clone)]
pub struct Visitor {
    cookie: String,
    token: String,
}

pub struct Socket(WebSocketStream<TcpStream>);

pub struct Traffic {
    stop: oneshot::Sender<()>,
    outcomes: JoinHandle<Vec<Result<u16, String>>>,
}

pub fn get(address: &str, host: &str, target: &str) -> reqwest::RequestBuilder {
    http().get(format!("http://{address}{target}")).header("host", host)
}

pub async fn status(request: reqwest::RequestBuilder) -> Result<u16, String> {
    let response = request.send().await.map_err(|error| format!("{error:?}"))?;
    let status = response.status().as_u16();
    response.bytes().await.map(|_| status).map_err(|error| format!("{error:?}"))
}

impl Visitor {
    pub async fn sign_in(release: &Release, address: &str) -> Self {
        let key = release.secret("boxgate-demo", "api-key").await;
        let hash = digest(&SHA256, format!("boxgate-demo-token:{key}").as_bytes());
        let token = format!("blt_{}", BASE64_URL_SAFE_NO_PAD.encode(hash));
        Self { cookie: String::new(), token }.again(address).await.unwrap()
    }

    /// A new session, from this replica.
    async fn again(&self, address: &str) -> Result<Self, String> {
        let request = get(address, PRIVATE_HOST, "/").header("x-boxlite-access-token", &self.token);
        let response = request.send().await.map_err(|error| format!("{error:?}"))?;
        let cookie = response.headers().get("set-cookie").ok_or(format!("{response:?}"))?;
        let cookie = cookie.to_str().unwrap().split(';').next().unwrap().to_owned();
        Ok(Self { cookie, token: self.token.clone() })
    }

    pub async fn visit(&self, address: &str) -> Result<u16, String> {
        status(get(address, PRIVATE_HOST, "/").header("cookie", &self.cookie)).await
    }

    pub async fn open_socket(&self, address: &str) -> Socket {
        let mut request = format!("ws://{PRIVATE_HOST}/ws").into_client_request().unwrap();
        request.headers_mut().insert("cookie", self.cookie.parse().unwrap());
        let stream = TcpStream::connect(address).await.unwrap();
        Socket(tokio_tungstenite::client_async(request, stream).await.unwrap().0)
    }

    /// Takes this cookie to each address in turn, and with it one just issued by the address before.
    pub fn keep_visiting(&self, addresses: Vec<String>) -> Traffic {
        let (stop, mut stopped) = oneshot::channel();
        let original = self.clone();
        let outcomes = tokio::spawn(async move {
            let (mut newest, mut outcomes) = (original.clone(), Vec::new());
            for address in addresses.iter().cycle() {
                outcomes.extend([newest.visit(address).await, original.visit(address).await]);
                match original.again(address).await {
                    Ok(visitor) => newest = visitor,
                    Err(fault) => outcomes.push(Err(fault)),
                }
                if tokio::time::timeout(Duration::from_millis(20), &mut stopped).await.is_ok() {
                    break;
                }
            }
            outcomes
        });
        Traffic { stop, outcomes }
    }
}

impl Socket {
    pub async fn echoes(&mut self) -> bool {
        self.0.send("hello".into()).await.is_ok()
            && matches!(self.0.next().await, Some(Ok(answer)) if answer == "hello".into())
    }

    pub async fn await_close(mut self) {
        let next = tokio::time::timeout(super::PATIENCE, self.0.next())
            .await
            .expect("the socket is still open");
        assert!(!next.is_some_and(|message| message.is_ok_and(|message| !message.is_close())));
    }
}

impl Traffic {
    pub async fn assert_unbroken(self) {
        self.stop.send(()).unwrap();
        let outcomes = self.outcomes.await.unwrap();
        let failures: Vec<_> = outcomes.iter().filter(|&outcome| *outcome != Ok(200)).collect();
        assert!(failures.is_empty() && outcomes.len() > 10, "of {}: {failures:?}", outcomes.len());
    }
}
