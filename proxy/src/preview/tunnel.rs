//! WebSocket upgrades and raw CONNECT: after one exchange, bytes are relayed unread.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use axum::body::Body;
use http::{StatusCode, Version};
use hyper::ext::ReasonPhrase;
use hyper::upgrade::OnUpgrade;

use super::caller::Caller;
use super::{Visit, forward, scrub};
use crate::Response;
use crate::error::Error;
use crate::guest::Stay;
use crate::net::relay::Relay;
use crate::net::socket::Socket;
use crate::server::client_io;
use crate::server::peer::Exchange;

pub async fn upgrade(
    mut stay: Stay,
    visit: &Visit,
    caller: &Caller,
    body: Body,
    exchange: &Exchange,
) -> Result<Response, Error> {
    let answer = forward::exchange(&mut stay, visit, caller, body).await?;
    if answer.response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return forward::respond(stay, visit, answer);
    }
    let guest = answer.link.into_socket().await.map_err(|error| forward::fail(&stay, &error))?;
    let mut response = answer.response.map(|_| Body::empty());
    *response.version_mut() = Version::HTTP_11;
    scrub::guest_response(response.headers_mut(), visit, true)?;
    relay(stay, visit, guest, exchange.clone())?;
    Ok(response)
}

pub async fn connect(stay: Stay, visit: &Visit, exchange: &Exchange) -> Result<Response, Error> {
    let guest = stay.connect().await?;
    relay(stay, visit, guest, exchange.clone())?;
    let mut response = Response::default();
    response.extensions_mut().insert(ReasonPhrase::from_static(b"Connection Established"));
    Ok(response)
}

/// Relays in a task of its own, so that the HTTP connection and its buffers can go.
fn relay(stay: Stay, visit: &Visit, guest: Socket, exchange: Exchange) -> Result<(), Error> {
    let upgrade = visit.head.extensions.get::<OnUpgrade>().cloned();
    let upgrade = upgrade.ok_or(Error::MalformedRequest("This request cannot open a tunnel."))?;
    tokio::spawn(async move {
        let Ok(upgraded) = upgrade.await else { return };
        let mut relay = Relay::new(client_io::into_socket(upgraded), guest);
        let (presence, mut revoked) = stay.into_stream();
        // A second task is only as large as the relay, with no room for what came before it.
        tokio::spawn(poll_fn(move |cx| {
            let _held = (&presence, &exchange);
            if revoked.as_mut().poll(cx).is_ready() {
                return Poll::Ready(());
            }
            Pin::new(&mut relay).poll(cx).map(drop)
        }));
    });
    Ok(())
}
