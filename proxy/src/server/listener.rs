//! Accepts client connections and deals them out to the worker threads.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use super::connection::{self, Arrival};
use crate::app::{App, Worker};
use crate::net::socket::KEEPALIVE;
use crate::telemetry::throttle::Throttle;

const BACKLOG: i32 = 4096;
/// How many connections past the limit are kept for long enough to be told so.
const REFUSAL_ROOM: usize = 128;
pub const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);

/// Without an address, listens on all interfaces: IPv4, and IPv6 where the kernel has it.
///
/// The port is not shared with `SO_REUSEPORT`, under which a second proxy would silently take half
/// of the connections.
pub fn bind(address: Option<IpAddr>, port: u16) -> io::Result<std::net::TcpListener> {
    let open = |address: IpAddr| {
        let address = SocketAddr::new(address, port);
        Socket::new(Domain::for_address(address), Type::STREAM, None)
            .map(|socket| (socket, address))
    };
    let (socket, address) = match address {
        Some(address) => open(address)?,
        None => {
            open(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| open(Ipv4Addr::UNSPECIFIED.into()))?
        }
    };
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit these, which saves their system calls.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(crate::limits::STALLED_CLIENT_TIMEOUT))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Runs on the first worker's thread until the drain begins.
pub async fn accept(
    app: &'static App,
    listener: TcpListener,
    workers: Vec<(&'static Worker, Handle)>,
) {
    let log = Throttle::new();
    for (index, (worker, runtime)) in workers.iter().enumerate().cycle() {
        let accepted = tokio::select! {
            // What is already in the backlog is served, not reset.
            biased;
            accepted = listener.accept() => accepted,
            () = app.draining.cancelled() => return,
        };
        let is_out =
            accepted.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::ConnectionAborted);
        app.is_out_of_descriptors.store(is_out, Relaxed);
        match accepted {
            Ok((stream, address)) => admit(worker, (index > 0).then_some(runtime), stream, address),
            Err(_) if app.draining.is_cancelled() => return,
            Err(error) if is_out => {
                if log.admits() {
                    tracing::error!(%error, "connections cannot be accepted");
                }
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            Err(_) => {}
        }
    }
}

fn admit(
    worker: &'static Worker,
    elsewhere: Option<&Handle>,
    stream: TcpStream,
    address: SocketAddr,
) {
    let app = worker.app;
    let (open, limit) = (app.connections.len(), app.connection_limit());
    if open >= app.settings.max_connections + REFUSAL_ROOM {
        return;
    }
    let arrival = Arrival {
        address: address.ip().to_canonical(),
        is_over_limit: open >= limit,
        slot: app.connections.token(),
    };
    let Some(runtime) = elsewhere else {
        tokio::spawn(connection::serve(worker, stream, arrival));
        return;
    };
    let stream = stream.into_std();
    runtime.spawn(async move {
        if let Ok(stream) = stream.and_then(TcpStream::from_std) {
            connection::serve(worker, stream, arrival).await;
        }
    });
}
