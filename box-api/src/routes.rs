//! From a request to its response. Faults are met in the order 405, 401, 400, 403.

use std::net::IpAddr;

use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, header};
use serde_json::json;

use crate::audit::Audit;
use crate::auth::{self, Caller, Credentials, Message};
use crate::backend::Backend;
use crate::body::{self, Call};
use crate::error::Error;
use crate::live::Rules;
use crate::nonces::Nonces;
use crate::ops::{Arguments, BuiltIn};
use crate::scope::Lookup;
use crate::service::Service;
use crate::settings::{NO_BACKEND, NO_NONCE_STORE};

const JSON: &str = "application/json";
const SHELL_CLIENT: &str = include_str!("box.sh");

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Rest(BuiltIn),
    UnknownRest,
    Exec,
    Ops,
    ShellClient,
}

impl Route {
    pub fn of(path: &str) -> Option<Self> {
        match path {
            "/exec" => Some(Self::Exec),
            "/ops" => Some(Self::Ops),
            "/box" => Some(Self::ShellClient),
            _ if path == "/api/box" || path.starts_with("/api/box/") => {
                let built_in = BuiltIn::ALL.into_iter().find(|op| op.route() == path);
                Some(built_in.map_or(Self::UnknownRest, Self::Rest))
            }
            _ => None,
        }
    }

    fn check_method(self, method: &Method) -> Result<(), Error> {
        match (self, method) {
            (Self::Exec, &Method::POST) | (Self::Ops | Self::ShellClient, &Method::HEAD) => Ok(()),
            (Self::Exec, _) => Err(Error::Method("POST")),
            (_, &Method::GET) => Ok(()),
            _ => Err(Error::Method("GET")),
        }
    }
}

pub(crate) async fn respond(
    service: &Service,
    request: Request<Body>,
    client: IpAddr,
) -> Response<Body> {
    let served = serve(service, request, client).await;
    served.unwrap_or_else(|error| refusal(&error))
}

async fn serve(
    service: &Service,
    request: Request<Body>,
    client: IpAddr,
) -> Result<Response<Body>, Error> {
    let (head, body) = request.into_parts();
    let (route, rules) = (Route::of(head.uri.path()), service.live.rules());
    let (route, rules) = route.zip(rules).ok_or(Error::NotFound)?;
    route.check_method(&head.method)?;

    let begin = |route| Exchange {
        service,
        rules: &rules,
        head: &head,
        client,
        audit: Audit::begin(client, route),
    };
    let (answer, exchange) = match route {
        Route::Rest(built_in) => {
            let mut exchange = begin(built_in.route());
            (exchange.rest(built_in).await, exchange)
        }
        Route::Exec => {
            let mut exchange = begin("/exec");
            (exchange.exec(body).await, exchange)
        }
        Route::UnknownRest => return Err(Error::NotFound),
        Route::Ops => return Ok(response(JSON, rules.ops.describe().to_string())),
        Route::ShellClient => return Ok(response("text/plain; charset=utf-8", SHELL_CLIENT)),
    };
    exchange.audit.finish(answer.as_ref().err());
    Ok(response(JSON, answer?))
}

/// One lookup on its way.
struct Exchange<'a> {
    service: &'a Service,
    rules: &'a Rules,
    head: &'a Parts,
    client: IpAddr,
    audit: Audit,
}

impl<'a> Exchange<'a> {
    async fn rest(&mut self, built_in: BuiltIn) -> Result<Bytes, Error> {
        let (nonces, backend) = self.configured()?;
        let (path, query) = (self.head.uri.path(), self.head.uri.query().unwrap_or(""));
        let caller = if let Some(credentials) = Credentials::from_headers(&self.head.headers)? {
            let message = Message::Rest { path, query };
            self.signer(credentials, message, nonces).await?
        } else {
            let sessions = self.service.sessions.as_ref();
            let sessions = sessions.ok_or_else(auth::no_credentials)?;
            sessions.check(&self.head.headers).await?;
            self.audit.identity = Some("ops_session".into());
            Caller::Human
        };
        let arguments = Arguments::from_query(self.rules.ops.built_in(built_in), query)?;
        self.look_up(&caller, arguments, backend).await
    }

    async fn exec(&mut self, body: Body) -> Result<Bytes, Error> {
        let (nonces, backend) = self.configured()?;
        let credentials = Credentials::from_headers(&self.head.headers)?;
        let credentials = credentials.ok_or_else(auth::no_credentials)?;
        let body = body::read(body).await?;
        let message = Message::Exec { body: &body };
        let caller = self.signer(credentials, message, nonces).await?;
        if self.head.uri.query().is_some_and(|query| !query.is_empty()) {
            let reason = "/exec takes no query; put arguments in args";
            return Err(Error::BadRequest(reason.into()));
        }
        let Call { op, args } = Call::parse(&body)?;
        let args = args.into_iter().flat_map(|pairs| pairs.0);
        let arguments = Arguments::from_json(self.rules.ops.named(&op)?, args)?;
        self.look_up(&caller, arguments, backend).await
    }

    fn configured(&self) -> Result<(&'a Nonces, &'a Backend), Error> {
        let (nonces, backend) = (self.service.nonces.as_ref(), self.service.backend.as_ref());
        Ok((
            nonces.ok_or(Error::NotConfigured(NO_NONCE_STORE))?,
            backend.ok_or(Error::NotConfigured(NO_BACKEND))?,
        ))
    }

    /// Clock, signature, then nonce: only a proven signer can use up a nonce or room in the store.
    async fn signer(
        &mut self,
        credentials: Credentials<'a>,
        message: Message<'_>,
        nonces: &Nonces,
    ) -> Result<Caller<'a>, Error> {
        let now = jiff::Timestamp::now();
        self.audit.identity = Some(credentials.identity.into());
        credentials.check_clock(now)?;
        let proof = credentials.proof(message)?;
        let fingerprint = *self.audit.fingerprint.insert(proof.fingerprint());
        let (verifier, signers) = (&self.service.verifier, &self.rules.signers);
        verifier.verify(proof, signers, self.client, now).await?;
        nonces.claim(&credentials, &fingerprint).await?;
        Ok(Caller::Signer(credentials.identity))
    }

    async fn look_up(
        &mut self,
        caller: &Caller<'_>,
        arguments: Arguments<'_>,
        backend: &Backend,
    ) -> Result<Bytes, Error> {
        self.audit.op = Some(arguments.op.spec.name.clone());
        let agents = self.service.agents.as_deref();
        let lookup = Lookup::scoped(caller, arguments, &self.rules.fleet_readers, agents)?;
        self.audit.agent = Some(lookup.agent().unwrap_or("*").into());
        backend.answer(&lookup).await
    }
}

fn refusal(error: &Error) -> Response<Body> {
    let (status, code) = error.status_and_code();
    let text = json!(error.to_string());
    let body = format!(r#"{{"ok":false,"code":"{code}","error":{text}}}"#);
    let mut response = response(JSON, body);
    *response.status_mut() = status;
    if let Some((name, value)) = error.header()
        && let Ok(value) = value.try_into()
    {
        response.headers_mut().insert(name, value);
    }
    response
}

fn response(content_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
