//! Settings for the services that the proxy calls.

use std::collections::HashMap;

use boxgate_crds::live::Oidc;
use http::{HeaderName, HeaderValue};
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, TlsCertificates};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tracing::level_filters::LevelFilter;

use super::vars::Vars;
use super::{PORT, WEB_URL, web_url};
use crate::net::endpoint::Endpoint;

pub struct ApiAddress {
    pub endpoint: Endpoint,
    /// Without a trailing slash.
    pub base_path: String,
    /// Speak HTTP/2 without asking. Over TLS the handshake decides instead.
    pub cleartext_http2: bool,
}

pub struct Telemetry {
    pub log_level: LevelFilter,
    pub access_log: bool,
    pub exports_logs: bool,
    pub exports_traces: bool,
    /// Without a trailing slash.
    pub otlp_endpoint: String,
    pub otlp_headers: HashMap<String, String>,
    pub environment: Option<String>,
}

pub fn api(vars: &mut Vars) -> Option<ApiAddress> {
    let cleartext_http2 = vars.flag("BOXLITE_API_H2C");
    vars.required(
        "BOXLITE_API_URL",
        "the control plane's http or https URL, ending in /api",
        |text| {
            let url =
                web_url(text).filter(|url| url.query().is_none() && url.password().is_none())?;
            Some(ApiAddress {
                endpoint: Endpoint::of(&url)?,
                base_path: url.path().trim_end_matches('/').to_owned(),
                cleartext_http2,
            })
        },
    )
}

pub fn oidc(vars: &mut Vars) -> Oidc {
    let mut url =
        |name| vars.optional(name, WEB_URL, |text| web_url(text).map(|_| text.to_owned()));
    Oidc {
        issuer: url("OIDC_DOMAIN"),
        public_issuer: url("OIDC_PUBLIC_DOMAIN"),
        client_id: vars.text("OIDC_CLIENT_ID"),
        client_secret: vars.text("OIDC_CLIENT_SECRET"),
        audience: vars.text("OIDC_AUDIENCE"),
    }
}

pub fn redis(vars: &mut Vars) -> Option<redis::Client> {
    let port = vars
        .optional("REDIS_PORT", PORT, |text| text.parse().ok().filter(|port| *port != 0))
        .unwrap_or(6379);
    let uses_tls = vars.flag("REDIS_TLS");
    let root_cert =
        vars.optional("REDIS_TLS_CA_FILE", "a readable PEM file of certificates", |path| {
            crate::server::certificate::read_pem(path.as_ref())
                .ok()
                .filter(|pem| CertificateDer::from_pem_slice(pem).is_ok())
        });
    if root_cert.is_some() && !uses_tls {
        vars.fault("REDIS_TLS_CA_FILE", "needs REDIS_TLS=true");
    }
    let host =
        vars.optional("REDIS_HOST", "a host name or IP address, without a port", |text| {
            let bare = text.trim_matches(['[', ']']);
            (bare.parse::<std::net::IpAddr>().is_ok() || url::Host::parse(text).is_ok())
                .then(|| bare.to_owned())
        })?;

    let mut login = RedisConnectionInfo::default();
    if let Some(username) = vars.text("REDIS_USERNAME") {
        login = login.set_username(username);
    }
    if let Some(password) = vars.text("REDIS_PASSWORD") {
        login = login.set_password(password);
    }
    let address = if uses_tls {
        ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
    } else {
        ConnectionAddr::Tcp(host, port)
    };
    let client = address.into_connection_info().and_then(|info| {
        let info = info.set_redis_settings(login);
        if uses_tls {
            redis::Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
        } else {
            redis::Client::open(info)
        }
    });
    client.map_err(|error| vars.fault("REDIS_HOST", &format!("cannot be used: {error}"))).ok()
}

pub fn telemetry(vars: &mut Vars) -> Telemetry {
    let endpoint = vars.optional("OTEL_EXPORTER_OTLP_ENDPOINT", WEB_URL, |text| {
        web_url(text).map(|_| text.trim_end_matches('/').to_owned())
    });
    let headers = vars.optional(
        "OTEL_EXPORTER_OTLP_HEADERS",
        "HTTP headers, as name=value,name=value",
        |text| {
            let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
            pairs
                .map(|(name, value)| {
                    let (name, value) = (name.trim(), value.trim());
                    let is_valid =
                        name.parse::<HeaderName>().is_ok() && value.parse::<HeaderValue>().is_ok();
                    is_valid.then(|| (name.to_owned(), value.to_owned()))
                })
                .collect()
        },
    );
    let log_level =
        vars.optional("LOG_LEVEL", "error, warn, info or debug", |text| text.parse().ok());
    Telemetry {
        log_level: log_level.unwrap_or(LevelFilter::INFO),
        access_log: vars.flag("ACCESS_LOG"),
        exports_logs: vars.flag("OTEL_LOGGING_ENABLED") && endpoint.is_some(),
        exports_traces: vars.flag("OTEL_TRACING_ENABLED") && endpoint.is_some(),
        otlp_endpoint: endpoint.unwrap_or_default(),
        otlp_headers: headers.unwrap_or_default(),
        environment: vars.text("ENVIRONMENT"),
    }
}
