//! The PROXY protocol preamble, in which a layer-4 load balancer names the client.

use std::io;
use std::net::IpAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};
use tokio::io::AsyncReadExt;

use crate::net::socket::Socket;

const MAX_PREAMBLE_BYTES: usize = 4096;

/// Returns the socket at the first byte after the preamble. A health check names no client.
pub async fn read(mut socket: Socket) -> io::Result<(Socket, Option<IpAddr>)> {
    let mut bytes = Vec::with_capacity(MAX_PREAMBLE_BYTES);
    loop {
        if bytes.len() >= MAX_PREAMBLE_BYTES || socket.read_buf(&mut bytes).await? == 0 {
            return Err(io::Error::other("the PROXY preamble is incomplete or too long"));
        }
        if let Some((length, source)) = parse(&bytes)? {
            return Ok((
                socket.put_back(&bytes[length..]),
                source.map(|address| address.to_canonical()),
            ));
        }
    }
}

/// The preamble's length and source, or `None` if more bytes are needed.
fn parse(bytes: &[u8]) -> io::Result<Option<(usize, Option<IpAddr>)>> {
    // The library takes some unfinished lines for bad ones.
    let is_unfinished_line =
        b"PROXY ".starts_with(&bytes[..bytes.len().min(6)]) && !bytes.contains(&b'\n');
    match HeaderResult::parse(bytes) {
        _ if is_unfinished_line => Ok(None),
        HeaderResult::V1(Ok(header)) => {
            let source = match header.addresses {
                v1::Addresses::Tcp4(addresses) => Some(addresses.source_address.into()),
                v1::Addresses::Tcp6(addresses) => Some(addresses.source_address.into()),
                v1::Addresses::Unknown => None,
            };
            Ok(Some((header.header.len(), source)))
        }
        HeaderResult::V2(Ok(header)) => {
            let source = match (header.command, header.addresses) {
                (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => {
                    Some(addresses.source_address.into())
                }
                (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => {
                    Some(addresses.source_address.into())
                }
                _ => None,
            };
            Ok(Some((header.len(), source)))
        }
        result if result.is_incomplete() => Ok(None),
        _ => Err(io::Error::other("a trusted proxy sent no valid PROXY preamble")),
    }
}
