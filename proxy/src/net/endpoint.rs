//! The address of the control plane or of a runner, and connecting to it.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::HeaderValue;
use rustls::pki_types::ServerName;
use socket2::SockRef;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use url::Url;

use super::link::Protocol;
use super::socket::{KEEPALIVE, Socket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Endpoint {
    host: String,
    port: u16,
    pub uses_tls: bool,
    /// The value for `Host`.
    pub authority: HeaderValue,
}

impl Endpoint {
    /// `None` unless the URL is `http` or `https`. Its path is ignored.
    pub fn of(url: &Url) -> Option<Self> {
        let uses_tls = match url.scheme() {
            "http" => false,
            "https" => true,
            _ => return None,
        };
        Some(Self {
            host: url.host_str()?.trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default()?,
            uses_tls,
            authority: url[url::Position::BeforeHost..url::Position::AfterPort].parse().ok()?,
        })
    }

    /// Returns the socket, and the protocol that the TLS handshake chose.
    pub async fn connect(&self, tls: &TlsConnector) -> io::Result<(Socket, Protocol)> {
        let connect = async {
            let stream = self.dial().await?;
            if !self.uses_tls {
                return Ok((Socket::tcp(stream), Protocol::Http1));
            }
            let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
            let stream = Box::pin(tls.connect(name, stream)).await?;
            let protocol = match stream.get_ref().1.alpn_protocol() {
                Some(b"h2") => Protocol::Http2,
                _ => Protocol::Http1,
            };
            Ok((Socket::layered(stream), protocol))
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
    }

    /// Tries each of the host's addresses in turn.
    async fn dial(&self) -> io::Result<TcpStream> {
        let mut dialled = Err(io::Error::other("the host has no address"));
        for address in lookup_host((self.host.as_str(), self.port)).await? {
            dialled = async { socket_for(address)?.connect(address).await }.await;
            if dialled.is_ok() {
                break;
            }
        }
        dialled
    }
}

fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    let options = SockRef::from(&socket);
    options.set_tcp_nodelay(true)?;
    options.set_tcp_keepalive(&KEEPALIVE)?;
    // We speak first, so our first bytes can end the handshake, which saves a packet.
    #[cfg(target_os = "linux")]
    options.set_tcp_quickack(false)?;
    Ok(socket)
}
