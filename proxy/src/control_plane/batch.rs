//! Fresh batching: requests that ask the same question share the next call, never one in flight.
//!
//! A sender task first takes a question's waiting list and only then makes the call. So every
//! answer comes from a call that was sent after its request arrived, and no request can be
//! admitted on an answer from before a revocation.

use std::hash::Hash;
use std::time::Duration;

use foldhash::HashMap;
use opentelemetry::context::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{ControlPlane, Fault};
use crate::limits::MAX_CHECKS_IN_FLIGHT;

/// With one call in flight a browser's six connections would each wait for two round trips.
const MAX_CALLS_PER_QUESTION: usize = 8;
/// Past this many calls in all, more calls for one question only queue up at the API.
const BUSY_CALLS: usize = 16;
/// The longest that hung calls can delay the next one.
const MAX_HOLD: Duration = Duration::from_millis(100);

pub trait Question: Hash + Eq + Clone + Send + Sync + 'static {
    type Answer: Clone + Send;

    fn ask(
        &self,
        api: &'static ControlPlane,
    ) -> impl Future<Output = Result<Self::Answer, Fault>> + Send;
}

type Waiter<Q> = oneshot::Sender<Result<<Q as Question>::Answer, Fault>>;

pub struct Batcher<Q: Question>(Mutex<State<Q>>);

struct State<Q: Question> {
    lanes: HashMap<Q, Lane<Q>>,
    senders: usize,
    is_patrolled: bool,
}

struct Lane<Q: Question> {
    waiting: Vec<Waiter<Q>>,
    senders: usize,
    /// A sender has been spawned and has not taken the waiting list yet.
    is_boarding: bool,
}

impl<Q: Question> Batcher<Q> {
    pub fn new() -> Self {
        Self(Mutex::new(State { lanes: HashMap::default(), senders: 0, is_patrolled: false }))
    }

    pub fn ask(
        &'static self,
        api: &'static ControlPlane,
        question: Q,
    ) -> impl Future<Output = Result<Q::Answer, Fault>> {
        let (waiter, answer) = oneshot::channel();
        self.enqueue(api, question, waiter);
        async { answer.await.unwrap_or(Err(Fault::Unanswered)) }
    }

    fn enqueue(&'static self, api: &'static ControlPlane, question: Q, waiter: Waiter<Q>) {
        let state = &mut *self.0.lock();
        let Some(lane) = state.lanes.get_mut(&question) else {
            if state.senders >= MAX_CHECKS_IN_FLIGHT {
                let _ = waiter.send(Err(Fault::Overloaded));
                return;
            }
            let mut lane = Lane { waiting: vec![waiter], senders: 0, is_boarding: false };
            self.add_sender(api, question.clone(), &mut lane, &mut state.senders);
            state.lanes.insert(question, lane);
            return;
        };
        lane.waiting.push(waiter);
        if lane.is_boarding {
            return;
        }
        if lane.senders < MAX_CALLS_PER_QUESTION && state.senders < BUSY_CALLS {
            self.add_sender(api, question, lane, &mut state.senders);
        } else if !std::mem::replace(&mut state.is_patrolled, true) {
            tokio::spawn(self.release_held(api));
        }
    }

    /// The task runs after the requests that are ready now, which lets them board too. It also
    /// outlives any one of them.
    fn add_sender(
        &'static self,
        api: &'static ControlPlane,
        question: Q,
        lane: &mut Lane<Q>,
        total: &mut usize,
    ) {
        lane.is_boarding = true;
        lane.senders += 1;
        *total += 1;
        let send = async move {
            let mut batch = self.next_batch(&question, true);
            while let Some(waiters) = batch {
                if waiters.iter().any(|waiter| !waiter.is_closed()) {
                    // Boxed, or spawning would copy its kilobytes several times.
                    let answer = Box::pin(question.ask(api)).await;
                    for waiter in waiters {
                        // A request that has gone needs no answer.
                        let _ = waiter.send(answer.clone());
                    }
                }
                batch = self.next_batch(&question, false);
            }
        };
        tokio::spawn(send.with_current_context());
    }

    /// Takes the waiting list, or retires the sender if there is nobody for it to serve.
    fn next_batch(&self, question: &Q, is_first: bool) -> Option<Vec<Waiter<Q>>> {
        let state = &mut *self.0.lock();
        let lane = state.lanes.get_mut(question)?;
        if is_first || !(lane.is_boarding || lane.waiting.is_empty()) {
            lane.is_boarding = false;
            return Some(std::mem::take(&mut lane.waiting));
        }
        state.senders -= 1;
        lane.senders -= 1;
        if lane.senders == 0 {
            state.lanes.remove(question);
        }
        None
    }

    /// Gives a call of their own to the requests that are still held back after `MAX_HOLD`.
    async fn release_held(&'static self, api: &'static ControlPlane) {
        tokio::time::sleep(MAX_HOLD).await;
        let state = &mut *self.0.lock();
        state.is_patrolled = false;
        for (question, lane) in &mut state.lanes {
            if !lane.is_boarding && !lane.waiting.is_empty() && state.senders < MAX_CHECKS_IN_FLIGHT
            {
                self.add_sender(api, question.clone(), lane, &mut state.senders);
            }
        }
    }
}
