//! Watching and disturbing the proxy's calls to the API, the runner and the IdP.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{only_header, patiently};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    /// `POST .../tunnels/{port}/access`
    Access,
    /// `GET .../access`, with a visitor's bearer
    Bearer,
    Inbound,
    Session,
    Handoff,
    EnsureReady,
    /// `GET /runners/by-box/{box}`
    ByBox,
    Activity,
    Config,
    /// A `CONNECT` to the runner
    Dial,
    Discovery,
    Keys,
    Authorize,
    Token,
    Unknown,
}

impl Call {
    fn of(path: &str) -> Self {
        match path.split('/').collect::<Vec<_>>()[..] {
            [.., "by-box", _] => Self::ByBox,
            [.., "tunnels", _, "access"] => Self::Access,
            [.., "access"] => Self::Bearer,
            [.., "inbound"] => Self::Inbound,
            [.., "session"] => Self::Session,
            [.., "tunnel-handoff"] => Self::Handoff,
            [.., "ensure-ready"] => Self::EnsureReady,
            [.., "last-activity"] => Self::Activity,
            [.., "config"] => Self::Config,
            [.., "tunnel"] => Self::Dial,
            [.., "openid-configuration"] => Self::Discovery,
            [.., "keys"] => Self::Keys,
            [.., "authorize"] => Self::Authorize,
            [.., "token"] => Self::Token,
            _ => Self::Unknown,
        }
    }
}

/// A request as a server received it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// Path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    /// Copies a request, and gives it back.
    pub async fn read(request: Request) -> (Self, Request) {
        let (head, body) = request.into_parts();
        let seen = Self {
            method: head.method.clone(),
            target: head.uri.to_string(),
            headers: head.headers.clone(),
            body: to_bytes(body, usize::MAX).await.unwrap(),
        };
        let request = Request::from_parts(head, seen.body.clone().into());
        (seen, request)
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        only_header(&self.headers, name)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// An answer to give in place of the real one.
#[derive(Clone, Debug)]
pub enum Answer {
    Body(u16, String),
    /// Closes the connection without a word.
    HangUp,
    /// Never answers.
    Silence,
}

impl Answer {
    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self::Body(status, body.into())
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::Body(status, body.to_string())
    }

    /// The message of [`Answer::error`], which no visitor may see.
    pub const INTERNAL_TEXT: &str = "internal-detail-of-the-api";

    /// An error in the API's own shape.
    pub fn error(status: u16) -> Self {
        let body =
            json!({ "statusCode": status, "error": "Error", "message": Self::INTERNAL_TEXT });
        Self::json(status, &body)
    }

    async fn give(self) -> Response {
        match self {
            Self::Body(status, body) => {
                let status = StatusCode::from_u16(status).unwrap();
                (status, [("content-type", "application/json")], body).into_response()
            }
            // hyper drops the unsent head along with a body that fails at once.
            Self::HangUp => {
                let failure = async { Err::<Bytes, _>("hang up") };
                let body = Body::from_stream(futures_util::stream::once(failure));
                (StatusCode::BAD_GATEWAY, body).into_response()
            }
            Self::Silence => std::future::pending().await,
        }
    }
}

/// Keeps answers back until it is released or dropped.
pub struct Hold {
    held: watch::Receiver<usize>,
    _release: DropGuard,
}

impl Hold {
    /// Waits until this many calls have been decided and are being held.
    pub async fn reached(&mut self, calls: usize) {
        patiently(self.held.wait_for(|held| *held >= calls)).await.unwrap();
    }

    pub fn release(self) {
        drop(self);
    }
}

#[derive(Clone)]
struct Gate {
    limit: usize,
    held: watch::Sender<usize>,
    released: CancellationToken,
}

#[derive(Default)]
struct Script {
    seen: Vec<Seen>,
    once: VecDeque<Answer>,
    always: Option<Answer>,
    delay: Option<Duration>,
    gates: Vec<Gate>,
}

/// A [`Stack`](super::Stack) derefs to this: `stack.count(Call::Access)`.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<HashMap<Call, Script>>>);

impl Calls {
    /// The calls of this kind that have arrived, oldest first.
    pub fn calls(&self, call: Call) -> Vec<Seen> {
        self.script(call, |script| script.seen.clone())
    }

    pub fn count(&self, call: Call) -> usize {
        self.script(call, |script| script.seen.len())
    }

    /// Empties the record of calls.
    pub fn forget_calls(&self) {
        self.0.lock().values_mut().for_each(|script| script.seen.clear());
    }

    /// Gives this answer until [`Self::restore`].
    pub fn answer(&self, call: Call, answer: Answer) {
        self.script(call, |script| script.always = Some(answer));
    }

    /// Gives this answer once, after any that were queued before.
    pub fn answer_once(&self, call: Call, answer: Answer) {
        self.script(call, |script| script.once.push_back(answer));
    }

    pub fn delay(&self, call: Call, delay: Duration) {
        self.script(call, |script| script.delay = Some(delay));
    }

    /// Goes back to real, prompt answers.
    pub fn restore(&self, call: Call) {
        self.script(call, |script| {
            (script.once, script.always, script.delay) = Default::default();
        });
    }

    /// Lets each call of this kind be decided as usual, then keeps its answer back.
    pub fn hold(&self, call: Call) -> Hold {
        self.hold_up_to(call, usize::MAX)
    }

    /// The same for the next call alone. Later ones overtake it.
    pub fn hold_once(&self, call: Call) -> Hold {
        self.hold_up_to(call, 1)
    }

    fn hold_up_to(&self, call: Call, limit: usize) -> Hold {
        let (sender, receiver) = watch::channel(0);
        let released = CancellationToken::new();
        let hold = Hold { held: receiver, _release: released.clone().drop_guard() };
        self.script(call, |script| {
            script.gates.push(Gate { limit, held: sender, released });
        });
        hold
    }

    fn script<T>(&self, call: Call, with: impl FnOnce(&mut Script) -> T) -> T {
        with(self.0.lock().entry(call).or_default())
    }

    /// Puts a router's calls under this control.
    pub fn watch(&self, router: Router) -> Router {
        router.layer(from_fn_with_state(self.clone(), intercept))
    }
}

async fn intercept(State(calls): State<Calls>, request: Request, next: Next) -> Response {
    let call = Call::of(request.uri().path());
    let (seen, request) = Seen::read(request).await;
    let (answer, delay, gate) = calls.script(call, |script| {
        script.seen.push(seen);
        script.gates.retain(|gate| gate.limit > 0 && !gate.released.is_cancelled());
        let gate = script.gates.first_mut().map(|gate| {
            gate.limit -= 1;
            gate.clone()
        });
        (script.once.pop_front().or_else(|| script.always.clone()), script.delay, gate)
    });
    let response = match answer {
        Some(answer) => answer.give().await,
        None => next.run(request).await,
    };
    if let Some(gate) = gate {
        gate.held.send_modify(|held| *held += 1);
        gate.released.cancelled().await;
    }
    if let Some(delay) = delay {
        tokio::time::sleep(delay).await;
    }
    response
}
