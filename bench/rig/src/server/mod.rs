//! The servers behind the proxy.

mod calls;
mod control;
pub mod guest;
mod otlp;
mod sleepers;

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::options::Options;
use crate::wire::Wire;

pub async fn serve(mut options: Options) -> io::Result<()> {
    let api_port = options.required("api-port")?;
    let guest_port = options.required("guest-port")?;
    let latency = Duration::from_micros(options.or("access-latency-us", 0)?);
    let capacity = options.or("access-capacity", 0)?;
    options.finish()?;

    let runner = listen(guest_port)?;
    let api = listen(api_port)?;
    // Both live as long as the process does.
    let guest = &*Box::leak(Box::new(guest::Guest::new()));
    let control = control::ControlPlane::new(guest, guest_port, latency, capacity);
    let control = &*Box::leak(Box::new(control));

    println!(r#"{{"ready":true}}"#);
    let mut servers = tokio::task::JoinSet::new();
    servers.spawn(accept(api, |stream| calls::serve(control, stream)));
    servers.spawn(accept(runner, |stream| guest.serve(Wire::new(Box::new(stream)))));
    servers.join_next().await.expect("two servers were started")?
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(4096)
}

/// Serves each connection in its own task. A peer that hangs up is not news;
/// one that sends what the rig cannot read is reported.
async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let connection = serve(stream);
        tokio::spawn(async move {
            match connection.await {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    eprintln!("rig: {error}");
                }
                _ => {}
            }
        });
    }
}
