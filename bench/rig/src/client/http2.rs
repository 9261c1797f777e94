//! HTTP/2 clients: request load, and a page of many files.

use std::io;
use std::time::Instant;

use bytes::Bytes;
use h2::client::SendRequest;
use http::Request;
use tokio::task::JoinSet;

use super::proxy::Proxy;
use super::{
    HEADERS, HTTP_PORT, PATIENCE, box_id, check, closed_loop, host, patiently, report, seconds,
};
use crate::options::Options;
use crate::server::guest::KIB;
use crate::wire::Reply;

/// Chromium's windows, and the number of streams that it opens before the server states its limit.
const STREAM_WINDOW: u32 = 6 << 20;
const CONNECTION_WINDOW: u32 = 15 << 20;
const INITIAL_STREAMS: usize = 100;

#[derive(Clone)]
struct Connection {
    sender: SendRequest<Bytes>,
    request: Request<()>,
}

impl Connection {
    async fn open(proxy: &Proxy) -> io::Result<Self> {
        let (sender, driver) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(INITIAL_STREAMS)
            .handshake(proxy.connect().await?)
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(driver);
        let mut request =
            Request::get(format!("{}://{}/1k", proxy.scheme(), host(&box_id("Box", 0), HTTP_PORT)));
        for (name, value) in HEADERS {
            request = request.header(name, value);
        }
        let request = request.body(()).map_err(io::Error::other)?;
        Ok(Self { sender, request })
    }

    async fn get(&mut self) -> io::Result<()> {
        check(&self.exchange().await.map_err(io::Error::other)?, 200, KIB)
    }

    async fn exchange(&mut self) -> Result<Reply, h2::Error> {
        std::future::poll_fn(|context| self.sender.poll_ready(context)).await?;
        let (response, _) = self.sender.send_request(self.request.clone(), true)?;
        let (head, mut body) = response.await?.into_parts();
        let mut length = 0;
        while let Some(data) = body.data().await.transpose()? {
            length += data.len();
            body.flow_control().release_capacity(data.len())?;
        }
        Ok(Reply { status: head.status.as_u16(), length })
    }
}

pub async fn streams(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::speaking("h2", &mut options)?;
    let connections = options.or("connections", 4)?;
    let streams = options.or("streams", 16)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let mut handles = Vec::new();
    for _ in 0..connections {
        handles.extend(vec![patiently(PATIENCE, Connection::open(&proxy)).await?; streams]);
    }
    closed_loop(handles, duration, |mut connection| async {
        connection.get().await.map(|()| connection)
    })
    .await
}

/// Each "request" that this reports is a whole page, from connecting to the last file.
pub async fn page(mut options: Options) -> io::Result<()> {
    let proxy = Proxy::speaking("h2", &mut options)?;
    let files = options.or("files", 1500)?;
    let duration = seconds(&mut options)?;
    options.finish()?;

    let (start, mut latencies) = (Instant::now(), Vec::new());
    while start.elapsed() < duration {
        let began = Instant::now();
        patiently(PATIENCE, load_page(&proxy, files)).await?;
        latencies.push(began.elapsed());
    }
    report(latencies, start.elapsed().as_secs_f64())
}

/// Fetches one file, as the document, and then asks for all the others at once.
async fn load_page(proxy: &Proxy, files: usize) -> io::Result<()> {
    let mut connection = Connection::open(proxy).await?;
    connection.get().await?;
    let mut fetches = JoinSet::new();
    for _ in 1..files {
        let mut connection = connection.clone();
        fetches.spawn(async move { connection.get().await });
    }
    fetches.join_all().await.into_iter().collect()
}
