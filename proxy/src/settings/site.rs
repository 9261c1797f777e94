//! The settings that decide how previews look from outside.

use std::time::Duration;

use http::HeaderValue;

use super::vars::Vars;
use super::web_url;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }
}

/// The only settings that the pure parts of the pipeline see.
pub struct Site {
    pub scheme: Scheme,
    /// In lower case, without a port.
    pub domain: Option<String>,
    pub shows_warning: bool,
    pub localhost_ports: Vec<u16>,
    /// The policy that lets `EMBED_ORIGINS` frame private previews, when there are any.
    pub frame_ancestors: Option<HeaderValue>,
    pub session_lifetime: Duration,
}

pub fn read(vars: &mut Vars) -> Option<Site> {
    let scheme = vars.required("PROXY_PROTOCOL", "http or https", |text| {
        [Scheme::Http, Scheme::Https]
            .into_iter()
            .find(|scheme| text.eq_ignore_ascii_case(scheme.as_str()))
    });
    let origins = vars.list("EMBED_ORIGINS", "origins, such as https://app.example.com", origin);
    let port = |text: &str| text.parse().ok().filter(|port| *port != 0);
    Some(Site {
        domain: vars.optional("PROXY_DOMAIN", "a host name, such as proxy.example.com", domain),
        shows_warning: vars.flag("PREVIEW_WARNING_ENABLED"),
        localhost_ports: vars.list("GUEST_LOCALHOST_PORTS", "port numbers", port),
        frame_ancestors: (!origins.is_empty())
            .then(|| format!("frame-ancestors 'self' {}", origins.join(" ")))
            .and_then(|policy| policy.parse().ok()),
        session_lifetime: vars.seconds("SESSION_LIFETIME_SEC", 1, 3600),
        scheme: scheme?,
    })
}

fn domain(text: &str) -> Option<String> {
    let name = crate::preview::host::name_of(text)?;
    (!name.is_empty() && !name.starts_with('.')).then(|| name.to_ascii_lowercase())
}

fn origin(text: &str) -> Option<String> {
    let url = web_url(text)?;
    let origin = url.origin().ascii_serialization();
    // Anything else could end the directive that the origin is written into.
    let is_plain =
        origin.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:/*[]".contains(&byte));
    (is_plain && url.as_str() == format!("{origin}/")).then_some(origin)
}
