//! Where a request is bound for, once its head has been found sound.

use http::header::COOKIE;
use http::request::Parts;

use crate::error::Error;
use crate::limits::{MAX_HEADER_BYTES, MAX_HEADER_LINES};
use crate::preview;
use crate::preview::caller::Kind;
use crate::preview::host::{self, Host, Target};
use crate::settings::Site;

pub enum Destination {
    Preview(Host, Target),
    /// The proxy itself. Outside `PROXY_DOMAIN` there is no host, and only `/health` answers.
    Own(Option<Host>),
}

pub fn of(request: &Parts, kind: Kind, site: &Site) -> Result<Destination, Error> {
    let header_bytes =
        request.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    // hyper counts only HTTP/1's lines. HTTP/2 gives each cookie a line of its own.
    let has_too_many = request.headers.len() > MAX_HEADER_LINES
        && request.headers.len() - request.headers.get_all(COOKIE).iter().count()
            > MAX_HEADER_LINES;
    if has_too_many || header_bytes.sum::<usize>() > MAX_HEADER_BYTES as usize {
        return Err(Error::HeadersTooLarge);
    }
    if !preview::has_plain_framing(&request.headers) {
        return Err(Error::MalformedRequest("The only transfer coding is chunked."));
    }
    let host = Host::of(request)?;
    let is_connect = kind == Kind::Connect;
    let (is_base, is_under_base) = site.domain.as_ref().map_or((true, true), |domain| {
        let is_domain =
            |host| host::name_of(host).is_some_and(|name| name.eq_ignore_ascii_case(domain));
        (is_domain(host.as_str()), is_domain(host.base()))
    });
    if is_under_base && let Some(target) = Target::parse(host.value(), is_connect)? {
        Ok(Destination::Preview(host, target))
    } else if !is_connect {
        Ok(Destination::Own(is_base.then_some(host)))
    } else if is_base || is_under_base {
        Err(Error::MalformedRequest("CONNECT needs a host of the form <port>-<box>.<domain>."))
    } else {
        Err(Error::NoSuchRoute)
    }
}
