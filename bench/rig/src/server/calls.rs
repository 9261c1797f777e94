//! Carries calls to the control plane, over HTTP/1.1 or HTTP/2 with prior knowledge.

use std::error::Error;
use std::fmt::Write;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response};
use tokio::net::TcpStream;

use super::control::{Call, ControlPlane};
use crate::wire::{Wire, header};

pub async fn serve(control: &'static ControlPlane, stream: TcpStream) -> io::Result<()> {
    control.counters.connections.fetch_add(1, Relaxed);
    let mut start = [0; 3];
    stream.peek(&mut start).await?;
    if &start == b"PRI" {
        serve_http2(control, stream).await.map_err(io::Error::other)
    } else {
        serve_http1(control, Wire::new(Box::new(stream))).await
    }
}

async fn serve_http1(control: &ControlPlane, mut wire: Wire) -> io::Result<()> {
    let timer = control.timer()?;
    let (mut json, mut response) = (String::new(), String::new());
    loop {
        json.clear();
        response.clear();
        let (answer, head_only) = wire
            .whole_request(|request, body| {
                let call = Call {
                    target: request.path.unwrap_or_default(),
                    authorization: header(request.headers, "authorization"),
                    body,
                };
                (control.answer(&call, &mut json), request.method == Some("HEAD"))
            })
            .await?;
        control.delay(&answer, timer.as_ref()).await?;
        let _ = write!(
            response,
            "HTTP/1.1 {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
            answer.status,
            json.len(),
            if head_only { "" } else { &json },
        );
        wire.send(response.as_bytes()).await?;
    }
}

async fn serve_http2(control: &'static ControlPlane, stream: TcpStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some(accepted) = connection.accept().await {
        let (request, responder) = accepted?;
        control.counters.http2_calls.fetch_add(1, Relaxed);
        // A call that fails is reset when its responder drops, which the proxy sees.
        tokio::spawn(answer_stream(control, request, responder));
    }
    Ok(())
}

async fn answer_stream(
    control: &ControlPlane,
    request: Request<RecvStream>,
    mut responder: SendResponse<Bytes>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (head, mut stream) = request.into_parts();
    let mut body = Vec::new();
    while let Some(data) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(data.len())?;
        body.extend(data);
    }
    let call = Call {
        target: head.uri.path(),
        authorization: head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()),
        body: &body,
    };
    let mut json = String::with_capacity(128);
    let answer = control.answer(&call, &mut json);
    control.delay(&answer, control.timer()?.as_ref()).await?;
    let response = Response::builder()
        .status(answer.status)
        .header(CONTENT_TYPE, "application/json")
        .header(CONTENT_LENGTH, json.len())
        .body(())?;
    Ok(responder.send_response(response, false)?.send_data(json.into(), true)?)
}
